"""Skimming a DICOM file before a parser spends memory on it: its limits, and its invalid VRs."""

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

from pydicom.datadict import dictionary_VR
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32, STANDARD_VR

MAX_DEPTH = 32
MAX_ELEMENTS = 100_000
MAX_INFLATED_BYTES = 128 * 2**20

PIXEL_DATA = 0x7FE00010
UNDEFINED_LENGTH = 0xFFFFFFFF
_ITEM, _ITEM_GROUP = 0xFFFEE000, 0xFFFE
_ITEM_TAGS = (_ITEM, 0xFFFEE00D, 0xFFFEE0DD)
_FILE_META_GROUP = 2


@dataclass(frozen=True)
class Excess:
    reason: str
    tag: int = 0
    """The elements before this one are safe to read."""


@dataclass
class Structure:
    excess: Excess | None = None
    valid_vrs: dict[int, bytes] = field(default_factory=dict)
    """By position in the file, what to read in place of each invalid VR."""


@dataclass(frozen=True)
class _Layout:
    """One way to read the start of an element. With no VR, it is the implicit way."""

    vr: str | None
    value_at: int
    length: int


def skim(file: BinaryIO, *, big_endian: bool = False, file_meta: bool = False) -> Structure:
    """From where `file` stands to the pixel data. Damage is left for the parser to report."""
    found, outer = Structure(), 0
    tags = _tags(file, ">" if big_endian else "<", file_meta, found.valid_vrs)
    for count, (tag, depth) in enumerate(tags):
        outer = outer if depth else tag
        if depth > MAX_DEPTH:
            reason = f"its sequences nest deeper than the limit of {MAX_DEPTH}"
        elif count > MAX_ELEMENTS:
            reason = f"its header has more than the limit of {MAX_ELEMENTS:,} elements"
        else:
            continue
        found.excess = Excess(reason, outer)
        break
    return found


def _tags(
    file: BinaryIO, order: str, file_meta: bool, valid_vrs: dict[int, bytes]
) -> Iterator[tuple[int, int]]:
    """Each tag before the pixel data, and how many sequences it lies in (PS3.5 7.1, 7.5)."""
    ends: list[int | None] = []  # of the open sequences and items, in turn
    explicit: bool | None = None  # as in pydicom, the first element decides, not the file meta
    while True:
        at = file.tell()
        while ends and ends[-1] is not None and at >= ends[-1]:
            ends.pop()
        if len(start := file.read(12)) < 8:
            return
        tag, stated = _tag_and_vr(start, order)
        if file_meta and not ends and tag >> 16 != _FILE_META_GROUP:
            return
        implicit, short, long = _layouts(start, at, order)
        if tag >> 16 == _ITEM_GROUP or explicit is False:
            layout = implicit
        elif stated in STANDARD_VR:
            layout = long if stated in EXPLICIT_VR_LENGTH_32 else short
        else:
            # The first of equals is what pydicom would do by itself.
            ways = (short, implicit, long) if "AA" <= stated <= "ZZ" else (implicit, short, long)
            layout = max(ways, key=lambda way: _evidence(file, order, tag, way))
            if layout.vr:
                vr = _valid_vr(tag, has_long_length=layout is long)
                valid_vrs[at + 4] = vr.encode()
                layout = _Layout(vr, layout.value_at, layout.length)
        if explicit is None:
            explicit = layout.vr is not None
        if tag == PIXEL_DATA and not ends:
            return
        yield tag, (len(ends) + 1) // 2
        file.seek(layout.value_at)
        undefined = layout.length == UNDEFINED_LENGTH
        vr = _known_vr(tag) if layout.vr in (None, "UN") else str(layout.vr)
        if tag == PIXEL_DATA and undefined:  # an icon's fragments
            while (item := file.read(8))[:4] == b"\xfe\xff\x00\xe0":
                yield _ITEM, (len(ends) + 1) // 2
                file.seek(int.from_bytes(item[4:], "little"), io.SEEK_CUR)
        elif tag == _ITEM or vr == "SQ" or undefined:
            ends.append(None if undefined else layout.value_at + layout.length)
        elif tag >> 16 == _ITEM_GROUP:
            del ends[-1:]
        else:
            file.seek(layout.length, io.SEEK_CUR)


def _tag_and_vr(start: bytes, order: str) -> tuple[int, str]:
    group, element = struct.unpack_from(f"{order}HH", start)
    return group << 16 | element, start[4:6].decode("latin-1")


def _layouts(start: bytes, at: int, order: str) -> tuple[_Layout, _Layout, _Layout]:
    """Implicit VR, explicit VR with a 16-bit length, and explicit VR with a 32-bit length."""
    vr = start[4:6].decode("latin-1")
    implicit, long = struct.unpack_from(f"{order}LL", start.ljust(12, b"\0"), 4)
    [short] = struct.unpack_from(f"{order}H", start, 6)
    return _Layout(None, at + 8, implicit), _Layout(vr, at + 8, short), _Layout(vr, at + 12, long)


def _evidence(file: BinaryIO, order: str, tag: int, layout: _Layout) -> int:
    """How much what would follow the element looks like the start of another."""
    undefined = layout.length == UNDEFINED_LENGTH
    file.seek(layout.value_at + (0 if undefined else layout.length) - 1)
    if len(after := file.read(9)) < 9:
        return 3 if len(after) == 1 else 0  # the element would end just where the file does
    following, vr = _tag_and_vr(after[1:], order)
    if following in _ITEM_TAGS:
        return 3
    group, element = divmod(following, 2**16)
    known = _known_vr(following) != "UN"
    if not known and following <= tag:  # a known tag may be lower: a sequence can end here
        return 0
    expected = (known and group > 0) or group == tag >> 16
    return 2 * expected + (vr in STANDARD_VR) + (not expected and element in (0, 0x10))


def _known_vr(tag: int) -> str:
    try:
        return dictionary_VR(tag)
    except KeyError:
        return "UN"


def _valid_vr(tag: int, *, has_long_length: bool) -> str:
    """The dictionary's VR if it has a length of that size, and otherwise any that has."""
    for vr in _known_vr(tag).split(" or "):
        if vr in STANDARD_VR and (vr in EXPLICIT_VR_LENGTH_32) == has_long_length:
            return vr
    return "UN" if has_long_length else "LO"
