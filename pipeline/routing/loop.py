"""The one loop: ask the router, hold it to the guardrail, run the tool, note the step."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from pipeline.language.text import Fault
from pipeline.models.tuning import Thresholds, Tuning
from pipeline.routing import guardrail
from pipeline.routing.evidence import (
    Action,
    Choice,
    Distribution,
    Evidence,
    Move,
    Router,
    member_asked,
)
from pipeline.routing.guardrail import Support
from pipeline.routing.rules import rule_router
from pipeline.signals.scores import Scorer
from pipeline.tools import committee, tta
from pipeline.tools.vlm import Opinion


@dataclass(frozen=True)
class Situation:
    """One finding of one image, at one operating point."""

    scorer: Scorer
    distribution: Distribution
    tuning: Tuning
    thresholds: Thresholds
    vlm: Callable[[], Opinion] | None = None
    may_clear: bool = True

    def start(self) -> Evidence:
        base = self.scorer.base
        probability = self.tuning.members[base](self.scorer.logit(base))
        return Evidence(probability, self.distribution, may_clear=self.may_clear)

    def allowed(self, evidence: Evidence) -> tuple[Move, ...]:
        return guardrail.allowed_moves(
            evidence, self.thresholds, self.scorer.base, has_vlm=bool(self.vlm)
        )

    def after(self, evidence: Evidence, tool: Move) -> Evidence:
        if tool == Action.TTA:
            return replace(evidence, tta=tta.augment(self.scorer, self.tuning))
        if tool == Action.VLM and self.vlm:
            return replace(evidence, vlm=self.vlm())
        asked = evidence.committee.votes if evidence.committee else [self.scorer.base]
        members = [*asked, member] if (member := member_asked(tool)) else list(self.tuning.members)
        return replace(
            evidence, committee=committee.poll(members, self.scorer, self.tuning, self.thresholds)
        )


@dataclass(frozen=True)
class Step:
    allowed: tuple[Move, ...]
    action: Move
    choice: Choice
    """What the router asked for. After a fault, the action is the rule router's."""
    known: Evidence
    """After the action."""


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


def route(situation: Situation, router: Router = rule_router) -> Decision:
    """After its first fault a router is not asked again, and the rule router finishes the case."""
    evidence = situation.start()
    steps: list[Step] = []
    while not (steps and steps[-1].action in (Action.ACCEPT, Action.ABSTAIN)):
        allowed = situation.allowed(evidence)
        choice = router(evidence, allowed)
        if not choice.fault and choice.move not in allowed:
            repeated = any(step.action == choice.move for step in steps)
            choice = replace(choice, fault=Fault.LOOP if repeated else Fault.FORBIDDEN)
        if choice.fault:
            router = rule_router
        move = (router(evidence, allowed) if choice.fault else choice).move
        assert move
        if move not in (Action.ACCEPT, Action.ABSTAIN):
            evidence = situation.after(evidence, move)
        steps.append(Step(allowed, move, choice, evidence))
    accepted = (
        guardrail.acceptable(evidence, situation.thresholds)
        if steps[-1].action == Action.ACCEPT
        else None
    )
    if accepted and accepted.label:
        last = Action.POST_ACCEPT
        steps.append(
            Step(
                (last,),
                last,
                Choice(last, {last: 1} if steps[-1].choice.probabilities else None),
                evidence,
            )
        )
    support = accepted or guardrail.suggestion(evidence, situation.thresholds)
    return Decision(accepted is not None, support, evidence, tuple(steps))
