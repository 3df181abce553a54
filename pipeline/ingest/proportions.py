"""Pixels that are not square (PS3.3 C.7.6.3.1.7, 10.7.1.3)."""

import math

from pydicom import Dataset

from pipeline.ingest.header import header_numbers
from pipeline.ingest.radiograph import MAX_PIXELS, Grey, resize

MAX_PIXEL_ASPECT = 4
_SAME = 0.01  # spacings are rounded, and differ a little on square detectors
# Each gives the vertical size first. The standard wants the ratio only where there is no spacing.
_SOURCES = ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing", "PixelAspectRatio")


def pixel_aspect(header: Dataset, notes: list[str]) -> float:
    """A pixel's height over its width. Zeros and single values are how devices say "unknown"."""
    aspects = []
    for keyword in _SOURCES:
        sizes = header_numbers(header, keyword)
        if len(sizes) != 2 or not any(sizes):
            continue
        if all(size > 0 for size in sizes) and max(sizes) <= MAX_PIXEL_ASPECT * min(sizes):
            aspects.append(sizes[0] / sizes[1])
        else:
            notes.append("A pixel spacing or aspect ratio was not applied: it is not plausible.")
    if any(not math.isclose(aspect, aspects[0], rel_tol=_SAME) for aspect in aspects):
        notes.append("The header gives pixels two different shapes; the first spacing was used.")
    return aspects[0] if aspects and not math.isclose(aspects[0], 1, rel_tol=_SAME) else 1.0


def with_square_pixels(pixels: Grey, aspect: float) -> Grey:
    """One side is stretched, so that no detail is lost, as far as the limit on pixels allows."""
    if aspect == 1:
        return pixels
    height, width = pixels.shape[0] * max(aspect, 1), pixels.shape[1] * max(1 / aspect, 1)
    scale = min(math.sqrt(MAX_PIXELS / (height * width)), 1)
    return resize(pixels, max(round(width * scale), 1), max(round(height * scale), 1))
