"""The mild changes under which a trustworthy prediction stays put."""

from dataclasses import dataclass

import cv2
import numpy as np

from pipeline.ingest.radiograph import Grey, resize


@dataclass(frozen=True)
class Augmentation:
    flip: bool
    degrees: float
    gamma: float

    def moved(self, large: Grey, size: int) -> Grey:
        """`large` is a square of `working_size`."""
        side = len(large)
        turn = cv2.getRotationMatrix2D(((side - 1) / 2, (side - 1) / 2), self.degrees, 1)
        turned = cv2.warpAffine(large, turn, (side, side), borderMode=cv2.BORDER_REPLICATE)
        small = resize(np.asarray(turned, np.uint8), size, size)
        return small[:, ::-1] if self.flip else small

    def toned(self, image: Grey) -> Grey:
        return np.rint(255 * np.linspace(0, 1, 256) ** self.gamma).astype(np.uint8)[image]


def working_size(size: int) -> int:
    """Rotating at the final size would blur."""
    return min(2 * size, 1024)


# They are fixed, not drawn, so that a film gets the same result each time, and a copy of it in
# another encoding gets the same changes.
AUGMENTATIONS = (
    Augmentation(True, 0, 1.0),
    Augmentation(False, 4, 1.15),
    Augmentation(True, 4, 0.87),
)
