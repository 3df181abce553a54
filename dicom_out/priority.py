"""The priority attributes on our objects."""

from pydicom import Dataset

from pipeline.base.verdict import Outcome

# Requested Procedure Priority and Reporting Priority. Other outcomes leave both out, so that no
# result can lower a study.
PRIORITIES = {Outcome.POSITIVE: ("STAT", "HIGH"), Outcome.ABSTAIN: ("HIGH", "MEDIUM")}


def tag_priority(result: Dataset, outcome: Outcome) -> None:
    if outcome in PRIORITIES:
        result.RequestedProcedurePriority, result.ReportingPriority = PRIORITIES[outcome]
