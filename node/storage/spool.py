"""Where the data folder keeps images and results. Every name in it is one that we made."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from node.storage.durable import make_folder
from node.storage.receipts import Receipts
from pipeline.base.errors import AtcxrError

TRACE = "trace.json"
_ID = re.compile("[0-9a-f]{32}")  # a file manager may leave files of its own


class NotMountedError(AtcxrError):
    """The data folder is gone as a whole. Its files may well be sound."""


def object_file(kind: str) -> str:
    return f"{kind}.dcm"


@dataclass(frozen=True)
class Spool:
    root: Path
    receiver: str = "node"
    """Receivers that share a folder each have a name."""

    @property
    def incoming(self) -> Path:
        """Files that are still arriving. None of them has been acknowledged."""
        return self.root / "incoming" / self.receiver

    @property
    def receipts(self) -> Receipts:
        return Receipts(self.root)

    def image(self, image_id: str) -> Path:
        return self.root / "spool" / image_id[:2] / image_id

    def results(self, case_id: str, attempt: int) -> Path:
        """Each attempt has its own folder, so a worker that lost its lease overwrites nothing."""
        return self.root / "results" / case_id[:2] / f"{case_id}.{attempt}"

    def require_results(self) -> None:
        """For work on a finished run: a missing file says nothing while all results are missing."""
        try:
            (self.root / "results").stat()
        except OSError as error:
            problem = f"{self.root} holds no results ({error.strerror}); check that it is mounted"
            raise NotMountedError(problem) from error

    def all_results(self, case_id: str) -> list[Path]:
        return list(self.results(case_id, 0).parent.glob(f"*{case_id}.*"))

    def result_folders(self) -> Iterator[Path]:
        return (self.root / "results").glob("*/[!.]*")

    def images(self) -> Iterator[Path]:
        return (file for file in (self.root / "spool").glob("*/*") if _ID.fullmatch(file.name))

    def delete_image(self, image_id: str) -> None:
        self.image(image_id).unlink(missing_ok=True)
        self.receipts.delete(image_id)

    def all_incoming(self) -> Iterator[Path]:
        return self.incoming.parent.glob("*/*")

    def clear_incoming(self) -> None:
        shutil.rmtree(self.incoming, ignore_errors=True)
        make_folder(self.incoming)
