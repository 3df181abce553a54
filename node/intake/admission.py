"""Taking responsibility for an image: first its file, then its ledger row."""

import errno
import hashlib
import logging
import shutil
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import xxhash
from pydicom import Dataset

from node.ledger.arrivals import Arrival
from node.ledger.cases import Cases
from node.logs import about
from node.storage.durable import move_into_place
from node.storage.spool import Spool
from pipeline.ingest.header import device_name, stored_text
from pipeline.ingest.sources import source_header

log = logging.getLogger(__name__)

# A correction to one of these needs a new result. A PACS that forwards a film edits others.
_SUBJECT = (
    *("PatientID", "IssuerOfPatientID", "PatientName", "StudyInstanceUID", "AccessionNumber"),
    *("BodyPartExamined", "ViewPosition", "PhotometricInterpretation"),
)


@dataclass(frozen=True)
class Admission:
    spool: Spool
    cases: Cases
    on_waiting: Callable[[], None]
    min_free_mb: int = 0
    is_shadowed: Callable[[str], bool] = lambda _sender: False
    guard: Callable[[], None] = lambda: None
    """Raises if no image must be taken."""
    past: bool = False
    on_admitted: Callable[[], None] = lambda: None
    """For a repeat too."""

    def new_file(self) -> Path:
        return self.spool.incoming / uuid.uuid4().hex

    def require_room(self) -> None:
        """What is left is for the results of the images that were already acknowledged."""
        self.guard()
        if shutil.disk_usage(self.spool.root).free < self.min_free_mb * 2**20:
            raise OSError(errno.ENOSPC, f"the disk has less than {self.min_free_mb} MB free")

    def admit(self, file: Path, sender: str, origin: str, file_key: str | None = None) -> str:
        """Move `file` into the spool and return its case. When this returns, both are on disk."""
        case_id = uuid.uuid4().hex
        arrival = self._describe(file, sender, origin)
        image = self.spool.image(case_id)
        move_into_place(file, image)
        recorded = self.cases.add(case_id, arrival, file_key)
        if recorded == case_id:
            self.on_waiting()
            log.info("received from %s", arrival.party, extra=about(case_id))
        else:
            log.info("received again from %s", arrival.party, extra=about(recorded))
            image.unlink()
        self.on_admitted()
        return recorded

    def _describe(self, file: Path, sender: str, origin: str) -> Arrival:
        """A file that cannot be parsed is admitted all the same, and the worker reports it."""
        header = source_header(file) or Dataset()
        value = partial(stored_text, header)
        return Arrival(
            sender=sender,
            origin=origin,
            fingerprint=_fingerprint(file, header),
            instance_uid=value("SOPInstanceUID"),
            study_uid=value("StudyInstanceUID"),
            patient_id=value("PatientID"),
            accession=value("AccessionNumber"),
            subject=hashlib.sha256(
                ascii([value(key).rstrip("^= ") for key in _SUBJECT]).encode()
            ).hexdigest(),
            syntax=stored_text(getattr(header, "file_meta", header), "TransferSyntaxUID"),
            device=device_name(header) or sender,
            shadow=self.past or self.is_shadowed(sender),
            past=self.past,
        )


def _fingerprint(file: Path, header: Dataset) -> str:
    pixels = header.get_item("PixelData", keep_deferred=True)
    deflated = pixels is not None and header.file_meta.TransferSyntaxUID.endswith(".1.99")
    left, digest = 2**32 if deflated else getattr(pixels, "length", 2**32), xxhash.xxh3_128()
    with file.open("rb") as content:
        content.seek(0 if deflated else getattr(pixels, "value_tell", 0))
        while piece := content.read(min(left, 2**18)):
            digest.update(piece)
            left -= len(piece)
    return digest.hexdigest()
