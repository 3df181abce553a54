"""Where the data folder keeps images and results. Every name in it is one that we made."""

import shutil
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Spool:
    root: Path

    @property
    def incoming(self) -> Path:
        """Files that are still arriving. None of them has been acknowledged."""
        return self.root / "incoming"

    def image(self, case_id: str) -> Path:
        return self.root / "spool" / case_id[:2] / case_id

    def results(self, case_id: str, attempt: int) -> Path:
        """Each attempt has its own folder, so a worker that lost its lease overwrites nothing."""
        return self.root / "results" / case_id[:2] / f"{case_id}.{attempt}"

    def clear_incoming(self) -> None:
        shutil.rmtree(self.incoming, ignore_errors=True)
        self.incoming.mkdir()
