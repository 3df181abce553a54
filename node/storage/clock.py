"""The time that retention goes by, which does not follow a clock that has jumped.

A node cannot tell a wrong clock from a long stop. After either it waits before it believes the
clock: as long as the jump was, and a week at most.
"""

import logging
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

log = logging.getLogger(__name__)

_FILE = "clock.json"
_JUMP_SECONDS = 86400
_LONGEST_DOUBT_SECONDS = 7 * 86400


class _Readings(BaseModel, frozen=True):
    believed: float
    latest: float
    jumped_to: float | None = None
    """The first of the readings that are in doubt."""

    def after(self, now: float) -> Self:
        state = type(self)
        if abs(now - self.believed) <= _JUMP_SECONDS:
            return state(believed=now, latest=now)
        if self.jumped_to is None or now < self.jumped_to:
            return state(believed=self.believed, latest=now, jumped_to=now)
        if now < self.doubt_ends:
            return state(believed=self.believed, latest=now, jumped_to=self.jumped_to)
        if abs(now - self.latest) <= _JUMP_SECONDS:
            return state(believed=now, latest=now)
        # It has jumped again. A node that runs only now and then must still get on.
        plausible = (
            min(now - self.latest, abs(self.latest - self.believed)) <= _LONGEST_DOUBT_SECONDS
        )
        return state(
            believed=self.latest if plausible else self.believed, latest=now, jumped_to=now
        )

    @property
    def doubt_ends(self) -> float:
        start = self.believed if self.jumped_to is None else self.jumped_to
        return start + min(abs(start - self.believed), _LONGEST_DOUBT_SECONDS)

    @property
    def doubt(self) -> str | None:
        if self.jumped_to is None:
            return None
        days = round((self.jumped_to - self.believed) / 86400)
        return (
            f"the clock has jumped by {days:+} days, or the node was stopped for that long. Check "
            f"the date; retention pauses until {datetime.fromtimestamp(self.doubt_ends):%Y-%m-%d}"
        )


class CautiousClock:
    def __init__(
        self, data_dir: Path, last_known: float | None, wall: Callable[[], float] = time.time
    ) -> None:
        """`last_known` is a time at which the node ran, for a folder that has no readings yet."""
        self._file, self._wall = data_dir / _FILE, wall
        first = wall() if last_known is None else last_known
        self._readings = _stored(data_dir) or _Readings(believed=first, latest=first)
        if doubt := self._read().doubt:
            log.warning("%s", doubt)

    def __call__(self) -> float:
        readings = self._read()
        return min(readings.believed, readings.latest)

    def _read(self) -> _Readings:
        self._readings = self._readings.after(self._wall())
        partial = self._file.with_name(f".{uuid.uuid4().hex}.partial")
        with suppress(OSError):  # on a full disk, retention is needed most
            try:
                partial.touch(0o600)
                partial.write_text(self._readings.model_dump_json(), "utf-8")
                partial.replace(self._file)
            finally:
                partial.unlink(missing_ok=True)
        return self._readings


def clock_doubt(data_dir: Path, now: float) -> str | None:
    """Why this time is not believed, if it is not."""
    readings = _stored(data_dir)
    return readings.after(now).doubt if readings else None


def _stored(data_dir: Path) -> _Readings | None:
    try:
        return _Readings.model_validate_json((data_dir / _FILE).read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
