"""The cardiothoracic ratio, from the borders of the two lungs."""

from dataclasses import dataclass

import cv2
import numpy as np

from pipeline.anatomy.masks import Mask

USUAL_LIMIT = 0.5
"""On a PA film in full inspiration. An AP film magnifies the heart."""

_HEART_FROM = 0.4  # of the way down from the apices to the diaphragm
_ABOVE_DIAPHRAGM = 0.03

Point = tuple[int, int]
"""Column and row."""


@dataclass(frozen=True)
class CardiothoracicRatio:
    """Each pair is the outermost point at the image's left, and then at its right."""

    heart: tuple[Point, Point]
    thorax: tuple[Point, Point]

    @property
    def value(self) -> float:
        return (self.heart[1][0] - self.heart[0][0]) / (self.thorax[1][0] - self.thorax[0][0])


def measure_ctr(lungs: Mask) -> CardiothoracicRatio | None:
    """The heart is the widest gap between the lungs above the diaphragm. None without two lungs."""
    count, regions, _, centres = cv2.connectedComponentsWithStats(lungs.astype(np.uint8))
    if count != 3:
        return None
    left, right = (regions == number for number in 1 + np.argsort(centres[1:, 0]))
    top = int(lungs.any(1).argmax())
    # The heart hides the dome on its own side, so the larger lung gives the diaphragm's level.
    dome = _dome(max(left, right, key=np.count_nonzero))
    rows = np.arange(
        round(top + _HEART_FROM * (dome - top)), round(dome - _ABOVE_DIAPHRAGM * (dome - top))
    )
    if not len(rows := rows[left[rows].any(1) & right[rows].any(1)]):
        return None
    inner_left = lungs.shape[1] - left[rows, ::-1].argmax(1)
    inner_right = right[rows].argmax(1)
    first, last = np.flatnonzero(lungs.any(0))[[0, -1]].tolist()
    level = int(min(np.median(np.flatnonzero(lungs[:, column])) for column in (first, last)))
    return CardiothoracicRatio(
        (
            (int(inner_left.min()), int(rows[inner_left.argmin()])),
            (int(inner_right.max()), int(rows[inner_right.argmax()])),
        ),
        ((first, level), (last + 1, level)),
    )


def _dome(lung: Mask) -> int:
    """The row of the diaphragm's top, under the middle third of a lung."""
    columns = np.flatnonzero(lung.any(0))
    middle = columns[len(columns) // 3 : 2 * len(columns) // 3 + 1]
    return len(lung) - int(lung[::-1, middle].argmax(0).max())
