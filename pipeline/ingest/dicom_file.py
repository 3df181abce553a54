"""Reading as much of a DICOM file as can be read, so that even a failure reaches its study."""

from pathlib import Path
from typing import BinaryIO

from pydicom import Dataset, FileMetaDataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.filereader import read_dataset, read_partial, read_preamble

from pipeline.base.errors import ImageError
from pipeline.ingest.structure import PIXEL_DATA, UNDEFINED_LENGTH, find_excess


def read_dicom(path: Path, *, header_only: bool) -> tuple[Dataset, str | None]:
    """The dataset, and why it is incomplete if it is."""
    try:
        with path.open("rb") as file:
            dataset, fault = _read(file, header_only)
    except Exception as error:  # a damaged file fails in many ways
        raise ImageError(
            f"the DICOM file is cut off or damaged ({type(error).__name__})"
        ) from error
    if not len(dataset) and not fault:
        raise ImageError("the DICOM file is cut off before its first element")
    return with_transfer_syntax(dataset), fault


def _read(file: BinaryIO, header_only: bool) -> tuple[Dataset, str | None]:
    read_preamble(file, force=True)
    meta = read_dataset(file, False, True, stop_when=lambda tag, _vr, _length: tag >> 16 != 2)
    excess = find_excess(file, meta.get("TransferSyntaxUID", ""))
    if excess and not excess.tag:
        nothing = Dataset()
        nothing.file_meta = FileMetaDataset(meta)
        return nothing, excess.reason
    last = 0

    def until(limit: int) -> Dataset:
        nonlocal last

        def stop(tag: int, _vr: str | None, _length: int) -> bool:
            nonlocal last
            last, before = tag, last
            return tag >= limit or (before == PIXEL_DATA != tag)  # padding can follow the pixels

        last = file.seek(0)
        return read_partial(file, stop, "64 KB" if header_only else None, force=True)

    if excess:
        return until(excess.tag), excess.reason
    try:
        dataset = until(2**32)
        if last and (
            not len(dataset) or _is_cut(dataset, last)
        ):  # pydicom may drop all at an early end
            raise EOFError
    except Exception:
        return until(last), "the DICOM file is cut off or damaged"
    return dataset, None


def _is_cut(dataset: Dataset, tag: int) -> bool:
    """Half a value reads as another value: half of our SOP class would have the film skipped."""
    element = dataset.get_item(tag, keep_deferred=True)
    if tag == PIXEL_DATA or not isinstance(element, RawDataElement) or element.value is None:
        return False
    return len(element.value) < element.length != UNDEFINED_LENGTH


def with_transfer_syntax(dataset: Dataset) -> Dataset:
    """A dataset with no file meta is uncompressed, in the encoding that it was read in."""
    if getattr(dataset, "file_meta", {}).get("TransferSyntaxUID"):
        return dataset
    implicit, little_endian = dataset.original_encoding
    completed = Dataset(dataset)
    completed.file_meta = FileMetaDataset()
    if little_endian is False:
        completed.file_meta.TransferSyntaxUID = uid.ExplicitVRBigEndian
    elif implicit:
        completed.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    else:
        completed.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return completed
