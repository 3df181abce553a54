"""One question about one image: the controller picks containers until it chooses to answer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from pipeline.advisers import client_for
from pipeline.base.errors import SettingsError
from pipeline.ingest.sources import ImageLike
from pipeline.questions import graph
from pipeline.questions.containers import TOOLS, Request
from pipeline.questions.meaning import MAX_CHARACTERS, Meaning, understand
from pipeline.questions.memory import Memory
from pipeline.questions.synthesiser import Statement, cannot_tell, synthesise
from pipeline.tools.vlm import Vlm
from pipeline.triage import Pipeline

Controller = Callable[[Meaning, Memory, Sequence[str]], Mapping[str, float]]


@dataclass(frozen=True)
class PathStep:
    action: str
    probability: float
    probabilities: Mapping[str, float]


@dataclass(frozen=True)
class Reply:
    statement: Statement
    path: Sequence[PathStep] = ()


def every_tool(_meaning: Meaning, _memory: Memory, allowed: Sequence[str]) -> Mapping[str, float]:
    """What the learned controller is measured against."""
    return {allowed[0]: 1}


class Asker:
    def __init__(self, pipeline: Pipeline, controller: Controller | None = None) -> None:
        if pipeline.setup.first.key not in pipeline.setup.findings:
            raise SettingsError(f"questions need {pipeline.setup.first.key} in [triage.findings]")
        self._pipeline, self._finding = pipeline, pipeline.setup.first
        policy, vlm = pipeline.bundle.require_controllers().questions, pipeline.settings.vlm
        self._vlm = Vlm(client_for(vlm), self._finding.name) if vlm else None
        self._controller: Controller = controller or (
            lambda meaning, memory, allowed: policy.probabilities(
                graph.features(meaning, memory), graph.COST_WEIGHT, allowed
            )
        )

    def __call__(self, image: ImageLike, question: str, context: str = "") -> Reply:
        if not question.strip() or max(len(question), len(context)) > MAX_CHARACTERS:
            raise SettingsError(
                f"a question is needed, and it and its context have at most {MAX_CHARACTERS} characters each"
            )
        screened = self._pipeline.screen(image)
        if screened.screening.stopped or not screened.radiograph:
            return Reply(cannot_tell(screened.screening.reason))
        request = Request(self._pipeline, screened.radiograph, question, self._vlm)
        meaning, memory, path = understand(question, context, self._finding), Memory(), []
        while True:
            chances = self._controller(
                meaning, memory, graph.allowed_moves(memory, has_vlm=bool(self._vlm))
            )
            move = max(chances, key=chances.__getitem__)
            path.append(PathStep(move, chances[move], chances))
            if move == graph.ANSWER:
                return Reply(synthesise(meaning, memory, self._finding), path)
            memory = replace(memory, **{move: TOOLS[move](request, memory)})  # type: ignore[arg-type]
