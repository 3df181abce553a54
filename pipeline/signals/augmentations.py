"""The mild changes under which a trustworthy prediction stays put."""

from collections.abc import Iterator

import cv2
import numpy as np

from pipeline.ingest.radiograph import Grey, Radiograph, resize

# Flip, degrees and gamma. They are fixed, not drawn, so that a film gets the same result each
# time, and a copy of it in another encoding gets the same changes.
_CHANGES = ((True, 0, 1.0), (False, 4, 1.15), (True, 4, 0.87))


def augmented(radiograph: Radiograph, size: int) -> Iterator[Grey]:
    large = radiograph.square(min(2 * size, 1024))  # rotating at the final size would blur
    side = len(large)
    for flip, degrees, gamma in _CHANGES:
        turn = cv2.getRotationMatrix2D(((side - 1) / 2, (side - 1) / 2), degrees, 1)
        turned = cv2.warpAffine(large, turn, (side, side), borderMode=cv2.BORDER_REPLICATE)
        small = resize(np.asarray(turned, np.uint8), size, size)
        tones = np.rint(255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8)
        yield tones[small[:, ::-1] if flip else small]
