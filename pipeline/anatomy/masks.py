"""What finds a structure on a film, and the ONNX network as one such thing."""

from pathlib import Path
from typing import Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from pipeline.base.errors import BundleError
from pipeline.ingest.radiograph import Grey, resize
from pipeline.models.runtime import ONE_CORE, Network, Runtime

Mask = NDArray[np.bool_]

_SIZE_IF_FREE = 512


class Masker(Protocol):
    @property
    def name(self) -> str:
        """The method, as the trace names it."""

    def __call__(self, film: Grey, /) -> Mask:
        """A mask of the film's shape."""


class NetworkMasker:
    """Takes 1 x 1 or 3 x H x W in [0, 1]. Gives 1 x classes x h x w logits; any above zero is in."""

    def __init__(self, file: Path, name: str, runtime: Runtime = ONE_CORE) -> None:
        self.name = name
        self._network = Network(file, runtime)
        shape = self._network.input_shape
        if len(shape) != 4 or shape[1] not in (1, 3):
            raise BundleError(
                f"{file}: its input is {shape}; it must be 1 x 1 or 3 channels x H x W"
            )
        self._channels = shape[1] or 1
        self._height, self._width = (side or _SIZE_IF_FREE for side in shape[2:])

    def __call__(self, film: Grey, /) -> Mask:
        plane = resize(film, self._width, self._height) / np.float32(255)
        logits = self._network.first_output(np.stack([plane] * self._channels))
        if logits.ndim != 4:
            raise BundleError(f"the {self.name} gives {logits.shape}, not 1 x classes x H x W")
        return np.asarray(cv2.resize(logits[0].max(0), film.shape[::-1]) > 0)


def grown(mask: Mask, pixels: float) -> Mask:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * max(round(pixels), 1) + 1,) * 2)
    return np.asarray(cv2.dilate(mask.astype(np.uint8), disc) > 0)
