"""What revision 0002 did not record, read from the files that its cases left."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from node.ledger.arrivals import issuer_of
from node.storage.spool import TRACE, Spool, object_file
from pipeline.ingest.header import stored_text, taken_at
from pipeline.ingest.sources import source_header
from pipeline.models.manifest import finding_key


@dataclass(frozen=True)
class Header:
    issuer: str
    taken_at: float | None
    view: str


def old_header(spool: Spool, case_id: str, attempt: int) -> Header | None:
    """From the image, or else from our report, which has a copy of its patient and study."""
    report = spool.results(case_id, attempt) / object_file("report")
    if not (header := source_header(spool.image(case_id)) or source_header(report)):
        return None
    taken = taken_at(header)
    view = stored_text(header, "ViewPosition").upper()
    return Header(issuer_of(header), taken.timestamp() if taken else None, view)


@dataclass
class OldTraces:
    """The finding and the bundle of each case. Cases of one calibration share both."""

    spool: Spool
    _keys: dict[str, str] = field(
        default_factory=lambda: {"pulmonary edema": "edema", "pleural effusion": "effusion"}
    )
    _by_calibration: dict[str, tuple[str, str | None]] = field(default_factory=dict)

    def learn(self, case_id: str, attempt: int, calibration: str | None) -> None:
        """A trace names its finding as a sentence would. Only some headlines give its label."""
        trace = self._read(case_id, attempt)
        label = re.fullmatch("AI (.+) (SUSPECTED|NOT FLAGGED)", trace.get("headline", ""))
        if label and "finding" in trace:
            self._keys.setdefault(trace["finding"], finding_key(label[1]))
            self.describe(case_id, attempt, calibration)

    def describe(
        self, case_id: str, attempt: int, calibration: str | None
    ) -> tuple[str, str | None]:
        """With no trace at all it is edema, the only finding that a release has shipped."""
        if calibration in self._by_calibration:
            return self._by_calibration[calibration]
        if not (name := (trace := self._read(case_id, attempt)).get("finding")):
            return "edema", None
        found = self._keys.get(name) or finding_key(name), trace.get("versions", {}).get("bundle")
        if calibration:
            self._by_calibration[calibration] = found
        return found

    def _read(self, case_id: str, attempt: int) -> dict[str, Any]:
        try:
            return dict(json.loads((self.spool.results(case_id, attempt) / TRACE).read_bytes()))
        except (OSError, TypeError, ValueError):
            return {}
