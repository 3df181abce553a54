"""The rule router: accept if allowed, else TTA, then the committee, then the VLM, then abstain."""

from collections.abc import Sequence

from pipeline.routing.evidence import Action, Choice, Evidence, Move

_PREFERENCE = (Action.ACCEPT, Action.TTA, Action.COMMITTEE, Action.VLM, Action.ABSTAIN)
_EVERYTHING_FIRST = (Action.TTA, Action.COMMITTEE, Action.ACCEPT, Action.ABSTAIN)


def rule_router(_evidence: Evidence, allowed: Sequence[Move]) -> Choice:
    return Choice(next(action for action in _PREFERENCE if action in allowed))


def run_everything(_evidence: Evidence, allowed: Sequence[Move]) -> Choice:
    """What the other routers' accuracy and cost are measured against."""
    return Choice(next(action for action in _EVERYTHING_FIRST if action in allowed))
