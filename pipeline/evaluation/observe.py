"""Running the served pipeline on labelled images, and noting what each part of it would say."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import logit

from pipeline.base.errors import SettingsError
from pipeline.base.progress import Track
from pipeline.base.verdict import Outcome
from pipeline.datasets.labels import Example
from pipeline.evaluation.frontier import Passage, Setting, passages
from pipeline.models.tuning import Mode
from pipeline.results.run import Run, Signals
from pipeline.routing.evidence import Distribution
from pipeline.routing.learned import LearnedRouter
from pipeline.routing.loop import Decision, route
from pipeline.routing.wording import outcome_of
from pipeline.tools.vlm import Opinion
from pipeline.triage import Pipeline

COMMITTEE, VLM_ALONE = "committee", "VLM alone"
ROUTERS = {"rules": "rule router", "learned": "learned router", "llm": "LLM router"}
_ACCEPTED = 100  # more than any margin, so that a router gives up its abstains first


@dataclass(frozen=True)
class Answer:
    probability: float
    label: bool
    confidence: float


@dataclass(frozen=True)
class Observation:
    example: Example
    answers: Mapping[str, Answer]
    """By member, the base classifier first; then the committee's and each router's."""
    router: str
    """The one that is served."""
    outcomes: Mapping[Mode, Outcome]
    decided_by: str
    out_of_distribution: bool
    passages: Mapping[Setting, Passage]
    faults: Sequence[str]


@dataclass
class Observations:
    judged: list[Observation] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    """Images that were skipped or could not be read, by reason."""


def observe(
    pipeline: Pipeline, examples: Sequence[Example], track: Track, *, vlm_alone: bool = False
) -> Observations:
    if vlm_alone and not pipeline.advisers.vlm:
        raise SettingsError("--vlm-alone needs a --config with a [triage.vlm] section")
    observations = Observations()
    for example in track(examples, "Evaluating"):
        findings = pipeline.examine(example.path)
        if findings.radiograph:
            signals = findings.signals or pipeline.measure(findings.radiograph)
            observations.judged.append(
                _observation(pipeline, example, findings, signals, vlm_alone)
            )
        else:
            observations.left_out[findings.verdict.reason] += 1
    return observations


def _answer(probability: float, threshold: float) -> Answer:
    margin = np.diff(logit(np.clip([threshold, probability], 1e-9, 1 - 1e-9)))[0]
    return Answer(probability, probability >= threshold, abs(float(margin)))


def _routed(decision: Decision, threshold: float) -> Answer:
    support = decision.support
    confidence = _answer(support.probability, threshold).confidence + _ACCEPTED * decision.accepted
    return Answer(support.probability, support.label, confidence)


def _observation(
    pipeline: Pipeline, example: Example, findings: Run, signals: Signals, vlm_alone: bool
) -> Observation:
    tuning, limits, served = (
        pipeline.tuning,
        pipeline.setup.thresholds,
        ROUTERS[pipeline.setup.router],
    )
    logits = {
        member.name: signals.reading.logit(member.name)
        for member in pipeline.bundle.manifest.members
    }
    answers = {
        f"member {name}": _answer(tuning.members[name](value), limits.vote_above[name])
        for name, value in logits.items()
    }
    answers[COMMITTEE] = _answer(
        tuning.committee(tuning.pooled_logit(logits)), limits.suggest_above
    )
    situation, controllers = (
        pipeline.situation(signals, pipeline.setup.mode),
        pipeline.bundle.controllers,
    )
    decisions = {ROUTERS["rules"]: route(situation)}
    if controllers:
        learned = LearnedRouter(controllers.router, limits, pipeline.settings.cost_weight)
        decisions[ROUTERS["learned"]] = route(situation, learned)
    if decision := findings.decision:
        answers |= {
            name: _routed(d, limits.suggest_above)
            for name, d in (decisions | {served: decision}).items()
        }
        outcomes = {
            mode: outcome_of(
                decision if mode is pipeline.setup.mode else pipeline.decide(signals, mode)
            )
            for mode in Mode
        }
    else:  # stopped by the view gate: it stays in the count, as an answer that found nothing
        answers |= dict.fromkeys([*decisions, served], Answer(tuning.prevalence, False, -1))
        outcomes = dict.fromkeys(Mode, findings.verdict.outcome)
    faults = [
        f"router: {step.choice.fault}"
        for step in (decision.steps if decision else ())
        if step.choice.fault
    ]
    opinion = (
        signals.vlm() if vlm_alone and signals.vlm else decision.evidence.vlm if decision else None
    )
    if vlm_alone:
        said = (opinion or Opinion()).probability
        answers[VLM_ALONE] = (
            Answer(tuning.prevalence, False, -1) if said is None else _answer(said, 0.5)
        )
    return Observation(
        example,
        answers,
        served,
        outcomes,
        findings.verdict.decided_by,
        signals.distribution is not Distribution.IN_DISTRIBUTION,
        passages(replace(situation, vlm=None), controllers.router)
        if controllers and decision
        else {},
        faults + ([f"VLM: {opinion.fault}"] if opinion and opinion.fault else []),
    )
