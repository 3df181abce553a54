"""Headers as no library would write them."""

from pydicom import Dataset
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from pipeline.ingest.sources import open_source


def written(dataset=None, **values):
    """Elements with exactly these bytes, as if read from a file."""
    dataset = Dataset() if dataset is None else dataset
    for keyword, value in values.items():
        tag, even = Tag(keyword), value + b" " * (len(value) % 2)
        dataset[tag] = RawDataElement(tag, dictionary_VR(tag), len(even), even, 0, False, True)
    return dataset


def shown(image):
    return open_source(image).render()


def worst(a, b):
    assert a.shape == b.shape
    return abs(a.astype(int) - b).max()
