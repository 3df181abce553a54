"""The rule router: accept if allowed, else TTA, then the committee, then abstain."""

from collections.abc import Sequence

from pipeline.routing.evidence import Action, Evidence

_PREFERENCE = (Action.ACCEPT, Action.TTA, Action.COMMITTEE, Action.ABSTAIN)


def rule_router(_evidence: Evidence, allowed: Sequence[Action]) -> Action:
    return next(action for action in _PREFERENCE if action in allowed)
