"""The tools behind questions. Each takes the request and the memory, and returns its own slot."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.anatomy.masks import Mask
from pipeline.base.verdict import Verdict
from pipeline.explain.heat import heat_map
from pipeline.explain.lwi import Whiteness
from pipeline.ingest.radiograph import Radiograph
from pipeline.language.text import ModelError
from pipeline.questions import synthesiser
from pipeline.questions.memory import Lungs, Memory, OtherFinding, Place, VlmAnswer
from pipeline.results.run import Signals
from pipeline.tools.vlm import Vlm
from pipeline.triage import Pipeline

USEFUL_AUROC, FEWEST_POSITIVES = 0.75, 20
_ONE_SIDED = 0.7
_INSIDE_LUNGS = 0.25


@dataclass(frozen=True)
class Request:
    """It has no context in it, so no container can send that anywhere."""

    pipeline: Pipeline
    radiograph: Radiograph
    question: str
    vlm: Vlm | None

    @cached_property
    def signals(self) -> Signals:
        return self.pipeline.measure(self.radiograph)

    @cached_property
    def whiteness(self) -> Whiteness:
        return self.pipeline.whiteness(self.radiograph.canvas, self.signals.thorax)

    @cached_property
    def sides(self) -> dict[str, Mask]:
        lungs = self.whiteness.masks["lungs"]
        columns = np.flatnonzero(lungs.any(0))
        middle = (
            columns[np.argmax(np.diff(columns))] if np.diff(columns).max() > 1 else columns.mean()
        )
        image_left = np.arange(lungs.shape[1]) <= middle
        return {"right": lungs & image_left, "left": lungs & ~image_left}


def classification(request: Request, _memory: Memory) -> Verdict:
    return request.pipeline.assess(request.signals, request.pipeline.setup.first.key).verdict


def other_findings(request: Request, _memory: Memory) -> dict[str, Verdict | OtherFinding]:
    pipeline, scores = request.pipeline, request.signals.reading.auxiliary()
    assessed: dict[str, Verdict | OtherFinding] = {
        chosen.finding.label: pipeline.assess(request.signals, key).verdict
        for key, chosen in pipeline.setup.findings.items()
        if key != pipeline.setup.first.key
    }
    return assessed | {
        name: OtherFinding(scores[name] >= skill.threshold, skill.auroc)
        for name, skill in request.pipeline.bundle.require_controllers().skills.items()
        if skill.auroc >= USEFUL_AUROC and skill.positives >= FEWEST_POSITIVES
    }


def segmentation(request: Request, _memory: Memory) -> Lungs:
    found = request.whiteness
    if found.lwi is None or found.suppressed is None:
        return Lungs(problem=found.missing[-1])
    sides, film = request.sides, found.suppressed
    return Lungs(
        lwi=found.lwi if request.pipeline.settings.explain.whiteness_index else None,
        share=float(found.masks["lungs"].mean()),
        larger=max(sides, key=lambda side: int(sides[side].sum())),
        whiter=max(sides, key=lambda side: float(film[sides[side]].mean())),
    )


def grounding(request: Request, _memory: Memory) -> Place:
    reading, lungs = request.signals.reading, request.whiteness.masks["lungs"]
    evidence = reading.of(request.pipeline.setup.first.key).evidence_map
    heat = heat_map(evidence, lungs.shape) if evidence else np.zeros(lungs.shape)
    if heat[lungs].sum() <= _INSIDE_LUNGS * heat.sum():
        return Place(None)
    shares = {side: heat[mask].sum() / heat[lungs].sum() for side, mask in request.sides.items()}
    thirds = np.array_split((heat * lungs).sum(1)[lungs.any(1)], 3)
    zone = ("upper", "middle", "lower")[int(np.argmax([third.sum() for third in thirds]))]
    return Place(next((side for side, share in shares.items() if share > _ONE_SIDED), "both"), zone)


def vqa(request: Request, _memory: Memory) -> VlmAnswer:
    assert request.vlm
    try:
        return VlmAnswer(request.vlm.answer(request.radiograph, request.question))
    except ModelError as error:
        return VlmAnswer(fault=error.fault)


def report(request: Request, memory: Memory) -> str:
    return synthesiser.draft_report(memory, request.pipeline.setup.first)


TOOLS: dict[str, Callable[[Request, Memory], object]] = {
    tool.__name__: tool
    for tool in (classification, other_findings, segmentation, grounding, vqa, report)
}
