"""Stored values to the grey levels that a viewer shows (PS3.3 C.11)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.multival import MultiValue
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi

from pipeline.base.errors import ImageError
from pipeline.ingest.decoding import stored_values
from pipeline.ingest.pictures import from_array
from pipeline.ingest.radiograph import Grey

Levels = NDArray[np.float64]

# A window that turns more of the picture than this into pure black or white is ignored.
_USELESS_WINDOW_SHARE = 0.75


def render(dataset: Dataset) -> Grey:
    try:
        stored = stored_values(dataset)
        if dataset.PhotometricInterpretation == "PALETTE COLOR":
            return from_array(apply_color_lut(stored, dataset))
        return from_array(stored) if stored.ndim == 3 else _render_grey(stored, dataset)
    except ImageError:
        raise
    except Exception as error:  # pydicom parses lazily, so a malformed element fails here
        raise ImageError(
            f"the header's pixel description or look-up tables are malformed "
            f"({type(error).__name__})"
        ) from error


def _render_grey(stored: NDArray[Any], dataset: Dataset) -> Grey:
    """Transform each distinct value once, then look every pixel up."""
    if stored.dtype.itemsize <= 2:
        low = int(stored.min())
        index = stored if low >= 0 else stored.astype(np.int32) - low
        counts = _counts(index)
        values = np.arange(len(counts)) + min(low, 0)
    else:
        values, index, counts = np.unique(stored, return_inverse=True, return_counts=True)

    padding = _is_padding(values, dataset)
    picture = (counts > 0) & ~padding
    if not picture.any():
        return np.zeros(stored.shape, np.uint8)
    modality = np.asarray(apply_modality_lut(values, dataset), np.float64)
    levels = _voi(modality, dataset)
    if levels is None or _clips_the_picture(levels[picture], counts[picture]):
        levels = (modality - modality[picture].min()) / (np.ptp(modality[picture]) or 1)
    # PS3.3 C.8.11.3.1.2: INVERSE restates MONOCHROME1, and is no second inversion.
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        levels = 1 - levels
    table = np.rint(np.clip(levels, 0, 1) * 255).astype(np.uint8)
    table[padding] = 0
    pixels = np.empty(stored.shape, np.uint8)
    for part, out in zip(_pieces(index), _pieces(pixels), strict=True):
        table.take(part, out=out, mode="clip")
    return pixels


def _pieces(image: NDArray[Any]) -> list[NDArray[Any]]:
    """NumPy widens indices to 64 bits first. In pieces, that stays in the cache."""
    return np.array_split(image.reshape(-1), image.size // 2**16 + 1)


def _counts(index: NDArray[Any]) -> NDArray[np.int64]:
    length = int(index.max()) + 1
    return np.asarray(sum(np.bincount(part, minlength=length) for part in _pieces(index)))


def _is_padding(values: NDArray[Any], dataset: Dataset) -> NDArray[np.bool_]:
    first = dataset.get("PixelPaddingValue")
    if not isinstance(first, int):
        return np.zeros(len(values), bool)
    limit = dataset.get("PixelPaddingRangeLimit")
    low, high = sorted((first, limit if isinstance(limit, int) else first))
    return (values >= low) & (values <= high)


def _voi(modality: Levels, dataset: Dataset) -> Levels | None:
    """The first VOI LUT or window, scaled to [0, 1] by its nominal range."""
    if dataset.get("VOILUTSequence"):
        bits = dataset.VOILUTSequence[0].LUTDescriptor[2]
        looked_up = apply_voi(np.rint(modality).astype(np.int64), dataset)
        return np.asarray(looked_up / (2**bits - 1), np.float64)
    centre, width = _first(dataset, "WindowCenter"), _first(dataset, "WindowWidth")
    if centre is None or width is None or width <= 0:
        return None
    function = str(dataset.get("VOILUTFunction") or "LINEAR").upper()
    if function == "SIGMOID":
        return np.asarray((1 + np.tanh(2 * (modality - centre) / width)) / 2)
    if function != "LINEAR_EXACT" and width > 1:
        centre, width = centre - 0.5, width - 1
    return np.clip((modality - centre) / width + 0.5, 0, 1)


def _first(dataset: Dataset, keyword: str) -> float | None:
    try:
        value = dataset.get(keyword)
        number = float(value[0] if isinstance(value, MultiValue) else value)
    except (TypeError, ValueError):
        return None
    return number if np.isfinite(number) else None


def _clips_the_picture(levels: Levels, counts: NDArray[Any]) -> bool:
    # The lowest and highest stored values are borders and labels, which any window clips.
    levels, counts = levels[1:-1], counts[1:-1]
    clipped = (levels < 1 / 255) | (levels > 254 / 255)
    return bool(counts[clipped].sum() > _USELESS_WINDOW_SHARE * counts.sum())
