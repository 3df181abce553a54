"""The watched folder."""

import hashlib
import logging
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import watchfiles
from pydicom import uid
from pydicom.dataelem import RawDataElement

from node.config.sections import WatchSettings
from node.intake.admission import Admission
from pipeline.base.errors import ImageError, SettingsError, describe
from pipeline.ingest.faults import MachineFaultError
from pipeline.ingest.pictures import read_picture
from pipeline.ingest.sources import MAX_FILE_BYTES, find_files, open_source
from pipeline.ingest.structure import UNDEFINED_LENGTH

log = logging.getLogger(__name__)

# What copying tools call a file until it is whole, and what desktops leave beside images.
_NOT_IMAGES = (".part", ".partial", ".filepart", ".tmp", ".crdownload", "thumbs.db", "desktop.ini")
_RESCAN_SECONDS = 15  # network shares send no events


@dataclass(frozen=True)
class _Sighting:
    key: str
    since: float
    cut_off: bool = False


class FolderWatcher:
    def __init__(
        self,
        settings: WatchSettings,
        admission: Admission,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._settings, self._admission, self._clock = settings, admission, clock
        try:
            settings.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SettingsError(
                f"watch.path: {settings.path} cannot be made: {error.strerror}"
            ) from error
        self._pending: dict[Path, _Sighting] = {}
        self._taken: dict[Path, str] = {}

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                self._follow(stop)
            except Exception as error:
                log.error("the watched folder cannot be read: %s", describe(error))
                stop.wait(_RESCAN_SECONDS)

    def _follow(self, stop: threading.Event) -> None:
        folder, next_scan = self._settings.path, 0.0
        for changes in watchfiles.watch(
            folder, watch_filter=None, stop_event=stop, rust_timeout=250, yield_on_timeout=True
        ):
            if self._clock() >= next_scan:
                self.scan()
                next_scan = self._clock() + _RESCAN_SECONDS
            else:
                self._look(find_files(Path(path) for _, path in changes))

    def scan(self) -> None:
        os.scandir(self._settings.path).close()  # so that a lost mount is not taken for no files
        files = list(find_files([self._settings.path]))
        self._taken = {path: self._taken[path] for path in files if path in self._taken}
        self._look(files)

    def _look(self, files: Iterable[Path]) -> None:
        for path in sorted({*files, *self._pending}):
            hidden = any(part[0] == "." for part in path.relative_to(self._settings.path).parts)
            if hidden or path.name.lower().endswith(_NOT_IMAGES):
                continue
            try:
                self._consider(path)
            except (OSError, MachineFaultError) as error:  # the next scan tries again
                self._pending.pop(path, None)
                if not isinstance(error, FileNotFoundError):
                    log.warning("a watched file cannot be taken: %s", describe(error))

    def _consider(self, path: Path) -> None:
        key, now = _key(path), self._clock()
        if self._taken.get(path) == key or not path.is_file():
            return
        sighting = self._pending.get(path)
        if not sighting or sighting.key != key:
            self._pending[path] = _Sighting(key, now)
            return
        wait = (
            self._settings.patience_seconds if sighting.cut_off else self._settings.settle_seconds
        )
        if now - sighting.since < wait:
            return
        if not self._admission.cases.has_seen_file(key):
            if not sighting.cut_off and not _looks_whole(path):
                self._pending[path] = _Sighting(key, sighting.since, cut_off=True)
                return
            self._take(path, key)
        self._taken[path] = self._pending.pop(path).key

    def _take(self, path: Path, key: str) -> None:
        copy = self._admission.new_file()
        try:
            self._admission.require_room()
            copy.touch(0o600)
            if path.stat().st_size > MAX_FILE_BYTES:
                os.truncate(copy, MAX_FILE_BYTES + 1)  # a hole: enough for the worker to say why
            else:
                shutil.copyfile(path, copy)
            if _key(path) == key:
                origin = os.fsencode(path.relative_to(self._settings.path)).decode(errors="replace")
                self._admission.admit(copy, sender="", origin=origin, file_key=key)
        finally:
            copy.unlink(missing_ok=True)


def _key(path: Path) -> str:
    status = path.stat()
    return hashlib.sha256(
        ascii((str(path), status.st_size, status.st_mtime_ns)).encode()
    ).hexdigest()


def _looks_whole(path: Path) -> bool:
    """Whether the file is complete, since a stalled copy also stops changing. No pixels are decoded."""
    try:
        header = open_source(path, header_only=True).header
        if header is None:
            read_picture(path)
            return True
    except MachineFaultError:
        raise
    except ImageError:
        return path.stat().st_size > MAX_FILE_BYTES
    pixels = header.get_item("PixelData", keep_deferred=True)
    if not isinstance(pixels, RawDataElement):  # also when compressed data lacks its end mark
        return False
    deflated = header.file_meta.TransferSyntaxUID == uid.DeflatedExplicitVRLittleEndian
    ends_in_file = pixels.value_tell + pixels.length <= path.stat().st_size
    return pixels.length == UNDEFINED_LENGTH or deflated or ends_in_file
