"""Running the served pipeline on labelled images, and noting what each part of it would say."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import logit

from pipeline.evaluation.labels import Example
from pipeline.models.tuning import Mode
from pipeline.progress import Track
from pipeline.result import Findings
from pipeline.routing.evidence import Familiarity
from pipeline.routing.loop import route
from pipeline.routing.wording import outcome_of
from pipeline.triage import Pipeline
from pipeline.verdict import Outcome

COMMITTEE, ROUTER = "committee", "rule router"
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
    """By member, the base classifier first; then the committee's and the router's."""
    outcomes: Mapping[Mode, Outcome]
    decided_by: str
    out_of_distribution: bool


@dataclass
class Observations:
    judged: list[Observation] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    """Images that were skipped or could not be read, by reason."""


def observe(pipeline: Pipeline, examples: Sequence[Example], track: Track) -> Observations:
    observations = Observations()
    for example in track(examples, "Evaluating"):
        findings = pipeline.examine(example.path)
        if findings.radiograph:
            observations.judged.append(_observation(pipeline, example, findings))
        else:
            observations.left_out[findings.verdict.reason] += 1
    return observations


def _answer(probability: float, threshold: float) -> Answer:
    margin = np.diff(logit(np.clip([threshold, probability], 1e-9, 1 - 1e-9)))[0]
    return Answer(probability, probability >= threshold, abs(float(margin)))


def _observation(pipeline: Pipeline, example: Example, findings: Findings) -> Observation:
    assert findings.radiograph
    signals = findings.signals or pipeline.measure(findings.radiograph)
    tuning, thresholds, verdict = pipeline.tuning, pipeline.setup.thresholds, findings.verdict
    logits = {
        member.name: signals.reading.logit(member.name)
        for member in pipeline.bundle.manifest.members
    }
    answers = {
        f"member {name}": _answer(tuning.members[name](value), thresholds.vote_above[name])
        for name, value in logits.items()
    }
    answers[COMMITTEE] = _answer(
        tuning.committee(tuning.pooled_logit(logits)), thresholds.suggest_above
    )
    if decision := findings.decision:
        margin = _answer(decision.support.probability, thresholds.suggest_above).confidence
        confidence = margin + _ACCEPTED * decision.accepted
        answers[ROUTER] = Answer(decision.support.probability, decision.support.label, confidence)
        outcomes = {
            mode: outcome_of(route(signals.reading, signals.familiarity, tuning, limits))
            for mode, limits in tuning.modes.items()
        }
    else:  # stopped by the view gate: it stays in the count, as an answer that found nothing
        answers[ROUTER] = Answer(tuning.prevalence, False, -1)
        outcomes = dict.fromkeys(Mode, verdict.outcome)
    unfamiliar = signals.familiarity is not Familiarity.IN_DISTRIBUTION
    return Observation(example, answers, outcomes, verdict.decided_by, unfamiliar)
