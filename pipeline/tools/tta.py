"""Test-time augmentation: does the base classifier hold its answer under mild changes?"""

import math
from dataclasses import dataclass

from pipeline.models.tuning import Tuning
from pipeline.signals.scores import Scorer


@dataclass(frozen=True)
class Augmented:
    mean: float
    spread: float


def augment(scorer: Scorer, tuning: Tuning) -> Augmented:
    probabilities = [tuning.members[scorer.base](logit) for logit in scorer.augmented_logits]
    mean = sum(probabilities) / len(probabilities)
    return Augmented(
        mean, math.sqrt(sum((p - mean) ** 2 for p in probabilities) / len(probabilities))
    )
