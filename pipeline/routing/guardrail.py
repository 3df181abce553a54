"""What may be done with a case. No router can do anything else."""

from dataclasses import dataclass

from pipeline.models.tuning import Thresholds
from pipeline.routing.evidence import Action, Evidence, Familiarity, Poll


@dataclass(frozen=True)
class Support:
    """A label, and the evidence that stands behind it."""

    label: bool
    probability: float
    source: str


def acceptable(evidence: Evidence, thresholds: Thresholds) -> Support | None:
    """The label that may be accepted now. Stronger evidence overrules weaker, either way."""
    if evidence.familiarity is Familiarity.BEYOND_CAP:
        return None
    label = None
    if evidence.committee:
        label = _committee_label(evidence.committee, thresholds)
    elif evidence.tta:
        if evidence.tta.spread <= thresholds.tta_max_spread:
            label = thresholds.base.label(evidence.tta.mean)
    elif evidence.familiarity is Familiarity.IN_DISTRIBUTION:
        label = thresholds.base.label(evidence.probability)
    return None if label is None else Support(label, *_strongest(evidence))


def suggestion(evidence: Evidence, thresholds: Thresholds) -> Support:
    probability, source = _strongest(evidence)
    return Support(probability >= thresholds.suggest_above, probability, source)


def allowed_actions(evidence: Evidence, thresholds: Thresholds) -> tuple[Action, ...]:
    """Cheapest first. Each tool runs once, and abstaining is always possible."""
    possible = {
        Action.ACCEPT: acceptable(evidence, thresholds) is not None,
        Action.TTA: not (evidence.tta or evidence.committee),
        Action.COMMITTEE: not evidence.committee,
        Action.ABSTAIN: True,
    }
    return tuple(action for action, allowed in possible.items() if allowed)


def _strongest(evidence: Evidence) -> tuple[float, str]:
    if evidence.committee:
        return evidence.committee.pooled, "committee"
    if evidence.tta:
        return evidence.tta.mean, "tta"
    return evidence.probability, "classifier"


def _committee_label(poll: Poll, thresholds: Thresholds) -> bool | None:
    for label in (True, False):
        agreement = sum(vote == label for vote in poll.votes.values()) / len(thresholds.vote_above)
        supported = not thresholds.committee or thresholds.committee.label(poll.pooled) == label
        if agreement >= thresholds.min_agreement and supported:
            return label
    return None
