"""A case's pictures as PNG files."""

import cv2
import numpy as np

from pipeline.explain.picture import Rgb
from pipeline.result import Explanation


def png(image: Rgb) -> bytes:
    """Grey or RGB."""
    return cv2.imencode(".png", image[..., ::-1] if image.ndim == 3 else image)[1].tobytes()


def explanation_files(explanation: Explanation) -> dict[str, bytes]:
    if explanation.heat_map is None:
        return {}
    return {"heat_map.png": png(np.rint(explanation.heat_map * 255).astype(np.uint8))}
