"""An urgency, as the priority attributes on our objects."""

from pydicom import Dataset

from pipeline.base.verdict import Urgency

# Requested Procedure Priority and Reporting Priority. Routine leaves both out, so that no result
# can lower a study.
PRIORITIES = {
    Urgency.CRITICAL: ("STAT", "HIGH"),
    Urgency.URGENT: ("STAT", "HIGH"),
    Urgency.REVIEW: ("HIGH", "MEDIUM"),
}


def tag_priority(dataset: Dataset, urgency: Urgency) -> None:
    if urgency in PRIORITIES:
        dataset.RequestedProcedurePriority, dataset.ReportingPriority = PRIORITIES[urgency]
