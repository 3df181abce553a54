"""A destination that sorts cases into the paper's three folders."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from node.case_files import FOLDERS
from node.config import FolderDestination
from node.delivery.sender import Receipt, UnreachableError
from node.durable import make_folder, write_folder
from node.intake.spool import Spool
from node.ledger.deliveries import Parcel
from node.ledger.tables import DeliveryState
from pipeline.ingest.sources import usual_suffix


class FolderSender:
    def __init__(self, destination: FolderDestination, spool: Spool) -> None:
        self._destination, self._spool = destination, spool

    def send(self, parcels: Sequence[Parcel]) -> Iterator[Receipt]:
        root = self._destination.path
        try:
            for outcome in self._destination.outcomes:
                make_folder(root / FOLDERS[outcome])
        except OSError as error:
            raise UnreachableError(f"{root} cannot be written: {error.strerror}") from error
        for parcel in parcels:
            folder = root / FOLDERS[parcel.outcome] / parcel.case_id
            try:
                if not folder.exists():
                    write_folder(folder, self._files(parcel))
            except OSError as error:
                yield Receipt(
                    parcel, DeliveryState.PENDING, f"{folder} cannot be written: {error.strerror}"
                )
            else:
                yield Receipt(parcel, DeliveryState.STORED)

    def _files(self, parcel: Parcel) -> dict[str, bytes | Path]:
        results = self._spool.results(parcel.case_id, parcel.attempt)
        files: dict[str, bytes | Path] = {file.name: file for file in results.iterdir()}
        image = self._spool.image(parcel.case_id)
        if suffix := usual_suffix(image):
            files[f"source{suffix}"] = image
        if not parcel.sender:  # a file's name may be its patient's, so it goes inside a file
            files["source_name.txt"] = f"{parcel.origin}\n".encode()
        return files
