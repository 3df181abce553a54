"""A case's pictures as PNG files."""

import cv2
import numpy as np

from pipeline.results.picture import Rgb
from pipeline.results.run import Explanation


def png(image: Rgb) -> bytes:
    """Grey or RGB."""
    return cv2.imencode(".png", image[..., ::-1] if image.ndim == 3 else image)[1].tobytes()


def explanation_files(explanation: Explanation, *, suppressed: bool) -> dict[str, bytes]:
    heat, whiteness = next(iter(explanation.heat_maps.values()), None), explanation.whiteness
    pictures = {
        "heat_map": None if heat is None else np.rint(heat * 255).astype(np.uint8),
        **{name: mask.astype(np.uint8) * 255 for name, mask in whiteness.masks.items()},
        "suppressed": whiteness.suppressed if suppressed else None,
    }
    return {
        f"{name}.png": png(picture) for name, picture in pictures.items() if picture is not None
    }
