import os
from pathlib import Path

import cv2
import pytest
from hypothesis import settings

from node.demo.films import sample_path
from pipeline.ingest.radiograph import resize
from pipeline.ingest.sources import read_radiograph
from pipeline.triage import Pipeline

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
cv2.setNumThreads(1)


@pytest.fixture(scope="session")
def data():
    """The public data sets that docs/contributing.md lists. They are not ours to ship."""
    if not os.environ.get("ATCXR_TEST_DATA"):
        pytest.skip("needs the public data sets; set ATCXR_TEST_DATA to their folder")
    return Path(os.environ["ATCXR_TEST_DATA"])


@pytest.fixture(scope="session")
def pipeline():
    return Pipeline()


@pytest.fixture(scope="session")
def chest():
    """RG1, a real PA film with no edema, rendered at 460 x 488."""
    pixels = resize(read_radiograph(sample_path("RG1_UNCR.dcm")).pixels, 460, 488)
    pixels.flags.writeable = False
    return pixels
