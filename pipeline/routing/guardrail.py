"""What may be done with a case. No router can do anything else."""

from dataclasses import dataclass

from pipeline.models.tuning import Thresholds
from pipeline.routing.evidence import Action, Distribution, Evidence, Move, ask_member
from pipeline.tools.committee import Poll


@dataclass(frozen=True)
class Support:
    """A label, and the evidence that stands behind it."""

    label: bool
    probability: float
    source: str


def acceptable(evidence: Evidence, thresholds: Thresholds) -> Support | None:
    """The label that may be accepted now. Stronger evidence overrules weaker, either way."""
    if evidence.distribution is Distribution.BEYOND_CAP or evidence.vlm:
        return None
    label = None
    if evidence.committee:
        label = _committee_label(evidence.committee, thresholds)
    elif evidence.tta:
        if evidence.tta.spread <= thresholds.tta_max_spread:
            label = thresholds.base.label(evidence.tta.mean)
    elif evidence.distribution is Distribution.IN_DISTRIBUTION and evidence.may_clear:
        label = thresholds.base.label(evidence.probability)
    if label is False and not evidence.may_clear:
        return None
    return None if label is None else Support(label, *_strongest(evidence))


def suggestion(evidence: Evidence, thresholds: Thresholds) -> Support:
    """The probability stays the networks': a VLM's own is not calibrated."""
    probability, source = _strongest(evidence)
    if evidence.vlm and evidence.vlm.label is not None:
        return Support(evidence.vlm.label, probability, "vlm")
    return Support(probability >= thresholds.suggest_above, probability, source)


def allowed_moves(
    evidence: Evidence, thresholds: Thresholds, base: str, *, has_vlm: bool
) -> tuple[Move, ...]:
    """Each tool runs once, the VLM ends the search, and abstaining is always possible."""
    if evidence.vlm:
        return (Action.ABSTAIN,)
    asked = evidence.committee.votes if evidence.committee else [base]
    unasked = [name for name in thresholds.vote_above if name not in asked]
    possible = {
        Action.ACCEPT: acceptable(evidence, thresholds) is not None,
        Action.TTA: not (evidence.tta or evidence.committee),
        Action.COMMITTEE: bool(unasked) or not evidence.committee,
        **dict.fromkeys(map(ask_member, unasked), True),
        Action.VLM: has_vlm,
        Action.ABSTAIN: True,
    }
    return tuple(move for move, allowed in possible.items() if allowed)


def _strongest(evidence: Evidence) -> tuple[float, str]:
    if evidence.committee:
        return evidence.committee.pooled, "committee"
    if evidence.tta:
        return evidence.tta.mean, "tta"
    return evidence.probability, "classifier"


def _committee_label(poll: Poll, thresholds: Thresholds) -> bool | None:
    for label in (True, False):
        supported = not thresholds.committee or thresholds.committee.label(poll.pooled) == label
        if poll.agreement(label) >= thresholds.min_agreement and supported:
            return label
    return None
