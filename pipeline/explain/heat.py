"""A heat map, from the evidence that the base classifier's own pass already gave.

A head over pooled features is a sum over positions, so the exported network gives each position's
part as a further output. For a CNN with average pooling, that is exactly Grad-CAM.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from pipeline.anatomy.frame import Box
from pipeline.signals.classifier import EvidenceMap


def heat_map(evidence: EvidenceMap, shape: tuple[int, ...]) -> NDArray[np.float32]:
    """The evidence for the finding, scaled to [0, 1] and put back on a canvas of `shape`."""
    box = evidence.box or Box(0, shape[0], 0, shape[1])
    inside = cv2.resize(np.maximum(evidence.values, 0), (box.width, box.height))
    heat = np.zeros(shape, np.float32)
    heat[box.slices] = inside - inside.min()
    return heat / (heat.max() or np.float32(1))
