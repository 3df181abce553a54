"""Limits on a DICOM file's structure, checked by skimming it before a parser spends memory."""

import io
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

from pydicom import uid
from pydicom.datadict import DicomDictionary
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32

MAX_DEPTH = 32
MAX_ELEMENTS = 100_000
MAX_INFLATED_BYTES = 128 * 2**20

PIXEL_DATA = 0x7FE00010
UNDEFINED_LENGTH = 0xFFFFFFFF
_ITEM, _ITEM_GROUP = 0xFFFEE000, 0xFFFE


@dataclass(frozen=True)
class Excess:
    reason: str
    tag: int = 0
    """The elements before this one are safe to read."""


def find_excess(file: BinaryIO, syntax: str) -> Excess | None:
    """`file` stands after the file meta. Damage is left for the parser to report."""
    if syntax == uid.DeflatedExplicitVRLittleEndian:
        try:
            inflated = zlib.decompressobj(-zlib.MAX_WBITS).decompress(
                file.read(MAX_INFLATED_BYTES), MAX_INFLATED_BYTES
            )
        except zlib.error:
            return None
        if len(inflated) >= MAX_INFLATED_BYTES:
            return Excess(f"the file inflates beyond the limit of {MAX_INFLATED_BYTES >> 20} MiB")
        file = io.BytesIO(inflated)
    outer = 0
    for count, (tag, depth) in enumerate(_skim(file, syntax)):
        outer = outer if depth else tag
        if depth > MAX_DEPTH:
            return Excess(f"its sequences nest deeper than the limit of {MAX_DEPTH}", outer)
        if count > MAX_ELEMENTS:
            return Excess(f"its header has more than the limit of {MAX_ELEMENTS:,} elements", outer)
    return None


def _skim(file: BinaryIO, syntax: str) -> Iterator[tuple[int, int]]:
    """Each tag before the pixel data, and how many sequences it lies in (PS3.5 7.1, 7.5)."""
    order = ">" if syntax == uid.ExplicitVRBigEndian else "<"
    ends: list[int | None] = []  # of the open sequences and items, in turn
    while True:
        while ends and ends[-1] is not None and file.tell() >= ends[-1]:
            ends.pop()
        if len(start := file.read(8)) < 8:
            return
        group, element, length = struct.unpack(f"{order}HHL", start)
        tag, vr = group << 16 | element, start[4:6].decode("latin-1")
        if tag == PIXEL_DATA and not ends:
            return
        yield tag, (len(ends) + 1) // 2
        explicit = syntax != uid.ImplicitVRLittleEndian and vr.isalpha() and vr.isupper()
        if group == _ITEM_GROUP or not explicit:
            vr = DicomDictionary.get(tag, ("UN",))[0]
        elif vr in EXPLICIT_VR_LENGTH_32:
            [length] = struct.unpack(f"{order}L", file.read(4).ljust(4, b"\0"))
        else:
            [length] = struct.unpack(f"{order}H", start[6:])
        if tag == PIXEL_DATA and length == UNDEFINED_LENGTH:  # an icon's fragments
            while (item := file.read(8))[:4] == b"\xfe\xff\x00\xe0":
                file.seek(int.from_bytes(item[4:], "little"), io.SEEK_CUR)
        elif tag == _ITEM or vr == "SQ" or length == UNDEFINED_LENGTH:
            ends.append(None if length == UNDEFINED_LENGTH else file.tell() + length)
        elif group == _ITEM_GROUP:
            del ends[-1:]
        else:
            file.seek(length, io.SEEK_CUR)
