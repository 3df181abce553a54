"""Modality and VOI LUTs (PS3.3 C.11.1.1, C.11.2.1.1).

Vendors declare the wrong length, depth, packing and sign, so where a descriptor and its data
disagree, the data decides.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from pipeline.ingest.header import header_words

Levels = NDArray[np.float64]

_MAX_ENTRIES = 2**16


class UnusableError(Exception):
    """A LUT, window or shutter cannot be applied. The text says why, and goes into a note."""


@dataclass(frozen=True)
class LookupTable:
    entries: NDArray[np.uint16]
    first_input: int
    """As an unsigned word."""
    declared_entries: int
    declared_bits: int

    @property
    def bits(self) -> int:
        """The depth of the output. A table need not reach white, so it may fall one bit short."""
        largest, declared = int(self.entries.max()), self.declared_bits
        if 8 <= declared <= 16 and 2 ** (declared - 1) <= largest <= 2**declared:
            return declared
        used = largest.bit_length()
        is_dim = declared <= 16 and used == declared - 1 and largest != 2**used - 1
        return max(declared if is_dim else used, 8)

    def __call__(self, inputs: NDArray[Any]) -> Levels:
        """The first input is signed or not, whichever puts more of `inputs` inside the table."""
        low, high, length = float(inputs.min()), float(inputs.max()), len(self.entries)
        first = self.first_input
        if first >= 2**15:
            first = max(first, first - 2**16, key=lambda f: min(high, f + length) - max(low, f))
        places = np.clip(np.rint(inputs) - float(first), 0, length - 1)
        return np.asarray(self.entries[places.astype(np.intp)], np.float64)


def read_table(item: Dataset, *, big_endian: bool) -> LookupTable:
    descriptor = header_words(item, "LUTDescriptor", big_endian=big_endian)
    words = header_words(item, "LUTData", big_endian=big_endian)[:_MAX_ENTRIES]
    if not len(words):
        raise UnusableError("it has no data")
    if len(descriptor) < 3:
        raise UnusableError("its descriptor is missing or incomplete")
    count, first, bits = map(int, descriptor[:3])
    count = count or _MAX_ENTRIES
    entries = _unpacked(words, count, bits)
    if not entries[count:].any():  # padding
        entries = entries[:count]
    entries = _without_unused_bits(entries, bits)
    if entries.min() == entries.max():
        raise UnusableError("all its entries are the same")
    return LookupTable(entries, first, count, bits)


def _travel(entries: NDArray[np.uint16]) -> int:
    """How far the curve moves in all. Read rightly, it crosses its range about once."""
    return int(np.abs(np.diff(entries.astype(np.int64))).sum())


def _unpacked(words: NDArray[np.uint16], count: int, bits: int) -> NDArray[np.uint16]:
    """Entries of 8 bits come two to a word, or one."""
    if abs(2 * len(words) - count) >= abs(len(words) - count):
        return words
    octets = words.astype("<u2").view(np.uint8).astype(np.uint16)
    is_as_declared = bits <= 8 and words.max() > 0xFF
    return octets if is_as_declared or _travel(octets) <= 3 * 0xFF else words


def _without_unused_bits(entries: NDArray[np.uint16], bits: int) -> NDArray[np.uint16]:
    """Bits above the declared depth are noise if the curve is whole without them."""
    if not 8 <= bits < 16 or entries.max() <= 2**bits:
        return entries
    masked = entries & np.uint16(2**bits - 1)
    return masked if 2**bits / 2 < _travel(masked) < 2**bits * 1.5 else entries
