"""Which container may follow which, and what the controller sees."""

import numpy as np
from numpy.typing import NDArray

from pipeline.base.verdict import Outcome
from pipeline.questions.meaning import Meaning, Topic
from pipeline.questions.memory import CONTAINERS, Memory

ANSWER = "answer"
MOVES = (*CONTAINERS, ANSWER)
COST_WEIGHT = 0.3


def _can_be_placed(memory: Memory) -> bool:
    """A heat map always shows something, so only a suspected finding is given a place."""
    verdict, lungs = memory.classification, memory.segmentation
    return bool(verdict and verdict.outcome is Outcome.POSITIVE and lungs and not lungs.problem)


def allowed_moves(memory: Memory, *, has_vlm: bool) -> list[str]:
    gathered = all(map(memory.has, ("classification", "other_findings", "segmentation")))
    ready = {
        "grounding": _can_be_placed(memory),
        "vqa": has_vlm,
        "report": gathered and (memory.has("grounding") or not _can_be_placed(memory)),
    }
    return [
        *(name for name in CONTAINERS if not memory.has(name) and ready.get(name, True)),
        ANSWER,
    ]


def features(meaning: Meaning, memory: Memory) -> NDArray[np.float64]:
    verdict, lungs = memory.classification, memory.segmentation
    row = [
        *(topic in meaning.topics for topic in Topic),
        *map(memory.has, CONTAINERS),
        bool(verdict and verdict.outcome is Outcome.POSITIVE),
        bool(lungs and lungs.problem),
    ]
    return np.array(row, np.float64)
