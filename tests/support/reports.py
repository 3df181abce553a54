"""Reading our Structured Reports back."""

import io

from pydicom import dcmread


def items(dataset):
    for item in dataset.get("ContentSequence", ()):
        yield item
        yield from items(item)


def values(report):
    """Each item's code, number or text, by the Code Value of its name. The first of a name counts."""
    found = {}
    for item in reversed(list(items(report))):
        name = (
            item.ConceptNameCodeSequence[0].CodeValue if "ConceptNameCodeSequence" in item else None
        )
        if item.ValueType == "CODE":
            found[name] = item.ConceptCodeSequence[0].CodeValue
        elif item.ValueType == "NUM":
            found[name] = float(item.MeasuredValueSequence[0].NumericValue)
        elif item.ValueType == "TEXT":
            found[name] = item.TextValue
    return found


def groups(report):
    """The `values` of each measurement group, in order."""
    return [
        values(item)
        for item in items(report)
        if item.ValueType == "CONTAINER" and item.ConceptNameCodeSequence[0].CodeValue == "125007"
    ]


def objects_in(files):
    """The DICOM objects among a run's files, by kind."""
    return {
        name.removesuffix(".dcm"): dcmread(io.BytesIO(content))
        for name, content in files.items()
        if name.endswith(".dcm")
    }


def referenced_instances(report):
    return {
        i.ReferencedSOPSequence[0].ReferencedSOPInstanceUID
        for i in items(report)
        if i.ValueType == "IMAGE"
    }
