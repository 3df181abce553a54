"""Reading as much of a DICOM file as can be read, so that even a failure reaches its study."""

import io
import zlib
from bisect import bisect_left
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, cast

from pydicom import Dataset, FileDataset, FileMetaDataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.filereader import read_dataset, read_partial, read_preamble

from pipeline.base.errors import ImageError
from pipeline.ingest import structure
from pipeline.ingest.faults import damage_reported_as, raise_if_machine_fault
from pipeline.ingest.structure import PIXEL_DATA, UNDEFINED_LENGTH, Excess, skim

_DAMAGED = "the DICOM file is cut off or damaged"

_StopWhen = Callable[[int, str | None, int], bool]


class _RepairedFile(io.BufferedReader):
    """A file as pydicom should see it: with valid VRs, and no memory spent on a false length."""

    def __init__(self, raw: io.FileIO | io.BytesIO) -> None:
        super().__init__(cast(io.RawIOBase, raw))
        self._size = self.seek(0, io.SEEK_END)
        self._vrs: list[tuple[int, bytes]] = []
        self.seek(0)

    def repair(self, valid_vrs: dict[int, bytes]) -> None:
        self._vrs = sorted([*self._vrs, *valid_vrs.items()])

    def read(self, size: int | None = -1, /) -> bytes:
        content = super().read(size and min(size, self._size))
        if not self._vrs:
            return content
        start = (end := self.tell()) - len(content)
        inside = self._vrs[bisect_left(self._vrs, (start,)) : bisect_left(self._vrs, (end - 1,))]
        if not inside:
            return content
        repaired = bytearray(content)
        for at, vr in inside:
            repaired[at - start : at - start + 2] = vr
        return bytes(repaired)


def read_dicom(path: Path, *, header_only: bool) -> tuple[Dataset, str | None]:
    """The dataset, and why it is incomplete if it is."""
    with damage_reported_as(_DAMAGED), _RepairedFile(io.FileIO(str(path))) as file:
        dataset, fault = _read(file, header_only)
        if not len(dataset) and not fault:
            raise ImageError("the DICOM file is cut off before its first element")
        return with_transfer_syntax(dataset), fault


def _read(file: _RepairedFile, header_only: bool) -> tuple[Dataset, str | None]:
    preamble = read_preamble(file, force=True)
    meta = _file_meta(file)
    syntax = meta.get("TransferSyntaxUID", "")
    deflated, start = syntax == uid.DeflatedExplicitVRLittleEndian, file.tell()
    if deflated:
        if excess := _inflates_too_far(file):
            return _without_elements(meta), excess.reason
        file.seek(start)
        file = _RepairedFile(io.BytesIO(b"".join(_inflated(file))))
    # With no file meta, the first tag is of group 8, and shows the byte order.
    big_endian = syntax == uid.ExplicitVRBigEndian if syntax else file.peek()[:2] == b"\0\x08"
    found = skim(file, big_endian=big_endian)
    if found.excess and not found.excess.tag:
        return _without_elements(meta), found.excess.reason
    file.repair(found.valid_vrs)

    def parse(stop: _StopWhen) -> Dataset:
        file.seek(0)
        if not deflated:
            return read_partial(file, stop, "64 KB" if header_only else None, force=True)
        elements = read_dataset(file, False, True, stop_when=stop)
        whole = FileDataset(io.BytesIO(), elements, preamble, meta, False, True)
        whole.set_original_encoding(False, True, elements.original_character_set)
        return whole

    return _as_far_as_possible(parse, found.excess)


def _file_meta(file: _RepairedFile) -> FileMetaDataset:
    start = file.tell()
    found = skim(file, file_meta=True)
    if found.excess:
        raise ImageError(found.excess.reason)
    file.repair(found.valid_vrs)
    file.seek(start)
    return FileMetaDataset(
        read_dataset(file, False, True, stop_when=lambda tag, _vr, _length: tag >> 16 != 2)
    )


def _without_elements(meta: FileMetaDataset) -> Dataset:
    nothing = Dataset()
    nothing.file_meta = meta
    return nothing


def _inflated(file: BinaryIO) -> Iterator[bytes]:
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    while not inflater.eof:
        deflated = inflater.unconsumed_tail or file.read(2**16)
        piece = inflater.decompress(deflated, 2**20)
        if not (deflated or piece or inflater.eof):
            raise EOFError
        yield piece


def _inflates_too_far(file: BinaryIO) -> Excess | None:
    size, limit = 0, structure.MAX_INFLATED_BYTES
    for piece in _inflated(file):
        if (size := size + len(piece)) >= limit:
            return Excess(f"the file inflates beyond the limit of {limit >> 20} MiB")
    return None


def _as_far_as_possible(
    parse: Callable[[_StopWhen], Dataset], excess: Excess | None
) -> tuple[Dataset, str | None]:
    last = 0

    def until(limit: int) -> Dataset:
        nonlocal last

        def stop(tag: int, _vr: str | None, _length: int) -> bool:
            nonlocal last
            last, before = tag, last
            return tag >= limit or (before == PIXEL_DATA != tag)  # padding can follow the pixels

        last = 0
        return parse(stop)

    if excess:
        return until(excess.tag), excess.reason
    try:
        dataset = until(2**32)
        # pydicom may drop every element when the file ends early.
        if last and (not len(dataset) or _is_cut(dataset, last)):
            raise EOFError
    except Exception as error:
        raise_if_machine_fault(error)
        return until(last), _DAMAGED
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
