"""The one place that decides how far an image moves up the worklist. Senders only translate it."""

from collections.abc import Mapping
from dataclasses import dataclass

from pipeline.base.change import Comparison
from pipeline.base.verdict import Cause, Outcome, Screening, Urgency

Policy = Mapping[str, Urgency]
"""The urgency of a positive, by finding."""


@dataclass(frozen=True)
class Lowering:
    """Which known findings the site lowers, for one film's device and sender."""

    named: frozenset[str] = frozenset()
    all_but_critical: bool = False


def lower_known(
    policy: Policy, comparisons: Mapping[str, Comparison], lowering: Lowering
) -> Policy:
    """The policy for one film, with its known findings one step lower where the site asks for that."""

    def adjusted(finding: str, usual: Urgency) -> Urgency:
        unnamed = lowering.all_but_critical and usual is not Urgency.CRITICAL
        standing = finding in comparisons and comparisons[finding].standing
        if standing and (unnamed or finding in lowering.named):
            return list(Urgency)[max(usual.rank - 1, 0)]
        return usual

    return {finding: adjusted(finding, usual) for finding, usual in policy.items()}


def finding_urgency(outcome: Outcome, if_positive: Urgency) -> Urgency:
    """An abstain asks for review only where a positive would have raised the study."""
    if outcome is Outcome.POSITIVE:
        return if_positive
    return min(if_positive, Urgency.REVIEW) if outcome is Outcome.ABSTAIN else Urgency.ROUTINE


def urgency(screening: Screening, outcomes: Mapping[str, Outcome], policy: Policy) -> Urgency:
    """The highest urgency among the findings that were assessed."""
    if screening.cause is Cause.VIEW_MISMATCH:
        return Urgency.REVIEW
    each = (finding_urgency(outcome, policy[finding]) for finding, outcome in outcomes.items())
    return max(each, default=Urgency.ROUTINE)


def most_urgent_first(outcomes: Mapping[str, Outcome], policy: Policy) -> list[str]:
    """At one urgency: positives, then abstains, then the rest. Otherwise the given order is kept."""

    def place(finding: str) -> tuple[Urgency, bool, bool]:
        outcome = outcomes[finding]
        level = finding_urgency(outcome, policy[finding])
        return level, outcome is Outcome.POSITIVE, outcome.is_flagged

    return sorted(outcomes, key=place, reverse=True)


def lead_finding(outcomes: Mapping[str, Outcome], policy: Policy) -> str:
    """The finding whose outcome names the series, picks the folder and chooses the destinations.

    An abstain on a routine finding asks for no review, so it leads only if there is nothing else.
    """
    ranked = most_urgent_first(outcomes, policy)
    others = (key for key in ranked if outcomes[key] is not Outcome.ABSTAIN or policy[key].raises)
    return next(others, ranked[0])
