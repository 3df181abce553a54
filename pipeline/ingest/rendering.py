"""A DICOM image as a viewer shows it (PS3.4 N.2)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels import apply_color_lut

from pipeline.base.errors import ImageError
from pipeline.ingest.decoding import photometric_interpretation, stored_values
from pipeline.ingest.faults import damage_reported_as
from pipeline.ingest.greyscale import grey_levels
from pipeline.ingest.header import header_integer
from pipeline.ingest.pictures import from_array
from pipeline.ingest.proportions import pixel_aspect, with_square_pixels
from pipeline.ingest.radiograph import Grey, check_pixel_count
from pipeline.ingest.shutters import Mask, read_shutter


def render(dataset: Dataset, notes: list[str] | None = None) -> Grey:
    """Whatever cannot be applied as the header states it is added to `notes`."""
    notes = [] if notes is None else notes
    # pydicom parses lazily, so a malformed element fails here.
    with damage_reported_as("the header's pixel description or look-up tables are malformed"):
        stored = stored_values(dataset, notes)
        aspect = pixel_aspect(dataset, notes)
        shutter = read_shutter(dataset, stored.shape, aspect, notes)
        if photometric_interpretation(dataset) == "PALETTE COLOR":
            pixels = _render_palette(stored, dataset)
        elif stored.ndim == 3:
            pixels = from_array(stored)
        else:
            pixels = _render_grey(stored, shutter.visible if shutter else None, dataset, notes)
        if shutter:
            pixels[~shutter.visible] = shutter.grey
        return with_square_pixels(pixels, aspect)


def _render_palette(stored: NDArray[Any], dataset: Dataset) -> Grey:
    check_pixel_count(len(stored), stored.shape[1], bytes_per_pixel=6)
    if "RedPaletteColorLookupTableData" not in dataset:  # segments can expand without limit
        raise ImageError("the colour palette is missing or segmented, which is not supported")
    return from_array(apply_color_lut(stored, dataset))


def _render_grey(
    stored: NDArray[Any], visible: Mask | None, dataset: Dataset, notes: list[str]
) -> Grey:
    """Transform each distinct value once, then look every pixel up.

    Padding and what a shutter hides are no part of the picture, and do not affect its scaling.
    """
    if stored.dtype.itemsize <= 2:
        low = min(int(stored.min()), 0)
        index = stored.astype(np.int32) - low if low else stored
        values = np.arange(int(index.max()) + 1) + low
    else:
        values, index = np.unique(stored, return_inverse=True)
    shown = index if visible is None else index.reshape(visible.shape)[visible]
    counts = np.asarray(sum(np.bincount(part, minlength=len(values)) for part in _pieces(shown)))
    picture = (counts > 0) & ~_is_padding(values, stored.dtype, dataset)
    if not picture.any():
        return np.zeros(stored.shape, np.uint8)
    table = np.zeros(len(values), np.uint8)
    table[picture] = np.rint(grey_levels(values[picture], counts[picture], dataset, notes) * 255)
    pixels = np.empty(stored.shape, np.uint8)
    for part, out in zip(_pieces(index), _pieces(pixels), strict=True):
        table.take(part, out=out, mode="clip")
    return pixels


def _pieces(image: NDArray[Any]) -> list[NDArray[Any]]:
    """NumPy widens indices to 64 bits first. In pieces, that stays in the cache."""
    return np.array_split(image.reshape(-1), image.size // 2**16 + 1)


def _is_padding(values: NDArray[Any], cell: np.dtype[Any], dataset: Dataset) -> Mask:
    stated = [header_integer(dataset, f"PixelPadding{name}") for name in ("Value", "RangeLimit")]
    if stated[0] is None:
        return np.zeros(len(values), bool)
    # Devices write US where the pixels are signed, and SS where they are not.
    lowest = -(2**15) if cell.kind == "i" else 0
    ends = [(end - lowest) % 2**16 + lowest for end in stated if end is not None]
    return (values >= min(ends)) & (values <= max(ends))
