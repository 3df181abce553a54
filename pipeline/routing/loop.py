"""The one loop: ask the router, hold it to the guardrail, run the tool, note the step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pipeline.models.tuning import Thresholds, Tuning
from pipeline.routing import guardrail
from pipeline.routing.evidence import Action, Evidence, Familiarity
from pipeline.routing.guardrail import Support
from pipeline.routing.rules import rule_router
from pipeline.signals.classifier import Scorer
from pipeline.tools import committee, tta

Router = Callable[[Evidence, Sequence[Action]], Action]

_TOOLS = {Action.TTA: tta.run, Action.COMMITTEE: committee.run}


@dataclass(frozen=True)
class Step:
    allowed: tuple[Action, ...]
    action: Action
    refused: Action | None = None
    """What the router asked for, if the guardrail forbade it."""


@dataclass(frozen=True)
class Decision:
    accepted: bool
    support: Support
    evidence: Evidence
    steps: tuple[Step, ...]

    @property
    def cleared(self) -> bool:
        """Accepted as negative: the only decision that does not raise a study."""
        return self.accepted and not self.support.label


def route(
    scorer: Scorer,
    familiarity: Familiarity,
    tuning: Tuning,
    thresholds: Thresholds,
    router: Router = rule_router,
) -> Decision:
    evidence = Evidence(tuning.members[scorer.base](scorer.logit(scorer.base)), familiarity)
    steps = []
    while True:
        allowed = guardrail.allowed_actions(evidence, thresholds)
        wanted = router(evidence, allowed)
        action = wanted if wanted in allowed else rule_router(evidence, allowed)
        steps.append(Step(allowed, action, None if action is wanted else wanted))
        if action not in _TOOLS:
            break
        evidence = _TOOLS[action](evidence, scorer, tuning, thresholds)
    accepted = guardrail.acceptable(evidence, thresholds) if action is Action.ACCEPT else None
    support = accepted or guardrail.suggestion(evidence, thresholds)
    return Decision(accepted is not None, support, evidence, tuple(steps))
