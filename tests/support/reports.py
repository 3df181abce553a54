"""Reading our Structured Reports back."""


def items(dataset):
    for item in dataset.get("ContentSequence", ()):
        yield item
        yield from items(item)


def values(report):
    """Each item's code, number or text, by the Code Value of its name."""
    found = {}
    for item in items(report):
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


def referenced_instances(report):
    return {
        i.ReferencedSOPSequence[0].ReferencedSOPInstanceUID
        for i in items(report)
        if i.ValueType == "IMAGE"
    }
