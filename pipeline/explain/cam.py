"""Grad-CAM, from the activation map that the base classifier's own pass already gave.

Under global pooling and a linear head, the gradient of the logit with respect to a channel is
that channel's weight at every position. So the map is the head applied at each position, and the
exported network computes it as a second output.
"""

import cv2
import numpy as np
from numpy.typing import NDArray


def grad_cam(activation: NDArray[np.float32], shape: tuple[int, ...]) -> NDArray[np.float32]:
    """The map in [0, 1], stretched back over an image of `shape`."""
    evidence = np.maximum(activation, 0)
    heat = np.asarray(cv2.resize(evidence, (shape[1], shape[0])), np.float32)
    heat -= heat.min()
    return heat / (heat.max() or np.float32(1))
