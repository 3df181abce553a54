"""PNG and JPEG files, and arrays, as 8-bit grey."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from pipeline.base.errors import ImageError
from pipeline.ingest.codestreams import check_scan_count
from pipeline.ingest.faults import damage_reported_as
from pipeline.ingest.radiograph import Grey, check_frame_count, check_pixel_count

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def read_picture(path: Path) -> Grey:
    with (
        damage_reported_as("the picture is cut off, damaged or too large to decode"),
        Image.open(path, formats=("PNG", "JPEG")) as stored,
    ):
        is_colour = len(stored.getbands()) > 1 or stored.has_transparency_data
        check_pixel_count(stored.height, stored.width, 4 if is_colour else 1)
        if stored.format == "PNG":  # a JPEG's further pictures are previews
            check_frame_count(getattr(stored, "n_frames", 1))
        elif stored.info.get("progressive"):
            check_scan_count(path.read_bytes())
        ImageOps.exif_transpose(stored, in_place=True)
        deep = stored.mode.startswith("I")
        return from_array(np.asarray(stored if deep else _over_black(stored)))


def _over_black(picture: Image.Image) -> Image.Image:
    if picture.has_transparency_data:
        black = Image.new("RGBA", picture.size, "black")
        picture = Image.alpha_composite(black, picture.convert("RGBA"))
    return picture.convert("L")


def from_array(array: NDArray[Any]) -> Grey:
    """uint8 is taken as it is; any other type is stretched from its minimum to its maximum."""
    has_channels = array.ndim == 3 and array.shape[2] in (1, 3, 4)
    if not (array.ndim == 2 or has_channels) or array.dtype.kind not in "uif":
        raise ImageError(
            "an image is a numeric array of rows x columns, with 1, 3 or 4 channels last if any; "
            f"this one is {array.dtype} with shape {array.shape}"
        )
    check_pixel_count(*array.shape[:2])
    if array.ndim == 2 and array.dtype == np.uint8:
        return np.ascontiguousarray(array)
    # In bands of rows, because the whole image as floats can take a gigabyte.
    bands = np.array_split(array, min(array.size // 2**20 + 1, len(array)))
    if array.dtype == np.uint8:
        return _joined(map(_luma, bands))
    extremes = np.array([(grey.min(), grey.max()) for grey in map(_luma, bands)], np.float64)
    if not np.isfinite(extremes).all():
        raise ImageError("the image holds NaN or infinite values")
    low, scale = extremes.min(), 255 / (np.ptp(extremes) or 1)
    return _joined((_luma(band).astype(np.float64) - low) * scale for band in bands)


def _joined(bands: Iterable[NDArray[Any]]) -> Grey:
    return np.ascontiguousarray(np.concatenate([np.rint(b).astype(np.uint8) for b in bands]))


def _luma(array: NDArray[Any]) -> NDArray[Any]:
    if array.ndim == 2:
        return array
    return array[..., 0] if array.shape[2] == 1 else np.asarray(array[..., :3] @ _LUMA)
