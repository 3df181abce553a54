"""Filling in what lines, tubes, leads and pacemakers hide."""

from pathlib import Path

import cv2
import numpy as np

from pipeline.anatomy.masks import Mask
from pipeline.base.errors import BundleError
from pipeline.ingest.radiograph import Grey, resize
from pipeline.models.runtime import ONE_CORE, Network, Runtime

_SIDE = 512


class OpenCvFill:
    name = "OpenCV inpainting (Telea)"

    def __call__(self, film: Grey, devices: Mask) -> Grey:
        small, holes = _shrunk(film, devices, *(min(side, _SIDE) for side in film.shape))
        return _patched(film, devices, cv2.inpaint(small, holes, 3, cv2.INPAINT_TELEA))


class LamaFill:
    """Takes a 1 x 3 x H x W image in [0, 1] and a 1 x 1 x H x W mask. Gives an image in [0, 255]."""

    name = "LaMa"

    def __init__(self, file: Path, runtime: Runtime = ONE_CORE) -> None:
        self._network = Network(file, runtime, inputs=2)
        if len(shape := self._network.input_shape) != 4 or shape[1] != 3:
            raise BundleError(f"{file}: its first input is {shape}; LaMa's is 1 x 3 x H x W")
        self._height, self._width = (side or _SIDE for side in shape[2:])

    def __call__(self, film: Grey, devices: Mask) -> Grey:
        small, holes = _shrunk(film, devices, self._height, self._width)
        painted = self._network.first_output(np.stack([small / np.float32(255)] * 3), holes[None])[
            0
        ].mean(0)
        if abs(painted - small)[holes == 0].mean() > 16:
            raise BundleError(
                "LaMa changed the film outside the mask; its output must be in [0, 255]"
            )
        return _patched(film, devices, np.clip(np.rint(painted), 0, 255))


def _shrunk(film: Grey, devices: Mask, height: int, width: int) -> tuple[Grey, Grey]:
    holes = resize(devices.astype(np.uint8) * 255, width, height) > 0
    return resize(film, width, height), holes.astype(np.uint8)


def _patched(film: Grey, devices: Mask, painted: cv2.typing.MatLike) -> Grey:
    return np.where(devices, resize(np.asarray(painted, np.uint8), *film.shape[::-1]), film)
