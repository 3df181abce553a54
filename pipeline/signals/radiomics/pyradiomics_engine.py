"""The same features from PyRadiomics itself: the tests' oracle, and an engine one can select."""

import numpy as np
import SimpleITK
from radiomics.featureextractor import RadiomicsFeatureExtractor

from pipeline.ingest.radiograph import Grey
from pipeline.signals.radiomics import BIN_WIDTH

_FAMILIES = ("firstorder", "glcm", "gldm", "glrlm", "glszm", "ngtdm")


def pyradiomics_features(image: Grey) -> dict[str, float]:
    extractor = RadiomicsFeatureExtractor(binWidth=BIN_WIDTH, additionalInfo=False)
    extractor.disableAllFeatures()
    for family in _FAMILIES:
        extractor.enableFeatureClassByName(family)
    mask = np.zeros(image.shape, np.uint8)
    mask[1:-1, 1:-1] = 1
    # Under NumPy 2 its bin edges would overflow 8 bits.
    planes = SimpleITK.GetImageFromArray(image.astype(np.int32)), SimpleITK.GetImageFromArray(mask)
    return {name: float(value) for name, value in extractor.execute(*planes).items()}
