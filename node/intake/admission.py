"""Taking responsibility for an image: first its file, then its ledger row."""

import hashlib
import logging
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset

from node.durable import move_into_place
from node.intake.spool import Spool
from node.ledger.cases import Arrival, Cases
from pipeline.errors import ImageError
from pipeline.ingest.header import header_text
from pipeline.ingest.sources import open_source

log = logging.getLogger(__name__)

_IDENTITY = ("PatientID", "IssuerOfPatientID", "PatientName", "StudyInstanceUID", "AccessionNumber")


@dataclass(frozen=True)
class Admission:
    spool: Spool
    cases: Cases
    on_waiting: Callable[[], None]

    def new_file(self) -> Path:
        return self.spool.incoming / uuid.uuid4().hex

    def admit(self, file: Path, sender: str, origin: str) -> str:
        """Move `file` into the spool and return its case. When this returns, both are on disk."""
        case_id = uuid.uuid4().hex
        arrival = _describe(file, sender, origin)
        image = self.spool.image(case_id)
        move_into_place(file, image)
        recorded = self.cases.add(case_id, arrival)
        if recorded == case_id:
            log.info("case %s: received", case_id)
            self.on_waiting()
        else:
            log.info("case %s: received again", recorded)
            image.unlink()
        return recorded


def _describe(file: Path, sender: str, origin: str) -> Arrival:
    """A file that cannot be parsed is admitted all the same, and the worker reports it."""
    try:
        header = open_source(file, header_only=True).header or Dataset()
    except ImageError:
        header = Dataset()
    return Arrival(
        sender=sender,
        origin=origin,
        fingerprint=_fingerprint(file, header),
        instance_uid=header_text(header, "SOPInstanceUID"),
        study_uid=header_text(header, "StudyInstanceUID"),
        patient_id=header_text(header, "PatientID"),
        accession=header_text(header, "AccessionNumber"),
    )


def _fingerprint(file: Path, header: Dataset) -> str:
    """Whose image it is, and its pixel data. A PACS that forwards a film edits other attributes."""
    identity = repr([header_text(header, keyword) for keyword in _IDENTITY]).encode()
    pixels = header.get_item("PixelData", keep_deferred=True)
    with file.open("rb") as content:
        content.seek(getattr(pixels, "value_tell", 0))
        return hashlib.file_digest(content, lambda: hashlib.sha256(identity)).hexdigest()
