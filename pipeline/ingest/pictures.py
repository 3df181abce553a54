"""PNG and JPEG files, and arrays, as 8-bit grey."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from pipeline.base.errors import ImageError
from pipeline.ingest.radiograph import Grey, check_pixel_count

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def read_picture(path: Path) -> Grey:
    try:
        with Image.open(path, formats=("PNG", "JPEG")) as stored:
            check_pixel_count(stored.height, stored.width)
            picture = ImageOps.exif_transpose(stored)
            deep = picture.mode.startswith("I")
            return from_array(np.asarray(picture if deep else _over_black(picture)))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        # Pillow's own text can hold the path, and a file is often named after its patient.
        raise ImageError(
            f"the picture is cut off, damaged or too large to decode ({type(error).__name__})"
        ) from error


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
    grey = array
    if has_channels:
        grey = array[..., 0] if array.shape[2] == 1 else array[..., :3] @ _LUMA
    if array.dtype != np.uint8:
        grey = grey.astype(np.float64)
        if not np.isfinite(grey).all():
            raise ImageError("the image holds NaN or infinite values")
        grey = (grey - grey.min()) * (255 / (np.ptp(grey) or 1))
    return np.ascontiguousarray(grey if grey.dtype == np.uint8 else np.rint(grey), np.uint8)
