"""Finding ribs with a ridge filter, and filling them in."""

import cv2
import numpy as np

from pipeline.anatomy.masks import Mask, grown
from pipeline.ingest.radiograph import Grey, resize

_SIDE = 256
_HALF_WIDTH = 2.6  # of a rib, at that size
_STRENGTH = 0.45  # against the film's typical curvature, so that exposure does not matter
_SMALLEST_AREA = 40
_RING = 1 / 256


class RidgeRibs:
    name = "ridge filter"

    def __call__(self, film: Grey, /) -> Mask:
        """Bright bands of a rib's width that run more across the film than down it."""
        small = resize(film, _SIDE, _SIDE).astype(np.float32)
        smooth = cv2.GaussianBlur(small, (0, 0), sigmaX=1.5 * _HALF_WIDTH, sigmaY=_HALF_WIDTH)
        xx, xy, yy = (cv2.Sobel(smooth, -1, dx, 2 - dx) for dx in (2, 1, 0))
        ridge = np.hypot((xx - yy) / 2, xy) - (xx + yy) / 2
        typical = np.median(abs(yy[_SIDE // 8 : -_SIDE // 8, _SIDE // 8 : -_SIDE // 8]))
        score = np.minimum(ridge - _STRENGTH * typical, xx - yy + np.minimum(-yy, 0) * 4)
        _, regions, sizes, _ = cv2.connectedComponentsWithStats((score > 0).astype(np.uint8))
        specks = sizes[regions, cv2.CC_STAT_AREA] < _SMALLEST_AREA
        return np.asarray(cv2.resize(np.where(specks, -abs(score), score), film.shape[::-1]) > 0)


def fill_ribs(film: Grey, ribs: Mask, lungs: Mask) -> Grey:
    """Each rib takes the median of a thin ring of lung around it."""
    filled, width = film.copy(), max(round(_RING * max(film.shape)), 1)
    count, regions, boxes, _ = cv2.connectedComponentsWithStats(ribs.astype(np.uint8))
    for number in range(1, count):
        left, top, columns, rows, _ = boxes[number]
        near = np.s_[
            max(top - width, 0) : top + rows + width, max(left - width, 0) : left + columns + width
        ]
        rib = regions[near] == number
        if (ring := grown(rib, width) & lungs[near] & ~ribs[near]).any():
            filled[near][rib] = np.median(film[near][ring])
    return filled
