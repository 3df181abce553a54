"""Test-time augmentation: does the base classifier hold its answer under mild changes?"""

import math
from dataclasses import replace

from pipeline.models.tuning import Thresholds, Tuning
from pipeline.routing.evidence import Augmented, Evidence
from pipeline.signals.classifier import Scorer


def augment(scorer: Scorer, tuning: Tuning) -> Augmented:
    probabilities = [tuning.members[scorer.base](logit) for logit in scorer.augmented_logits]
    mean = sum(probabilities) / len(probabilities)
    return Augmented(
        mean, math.sqrt(sum((p - mean) ** 2 for p in probabilities) / len(probabilities))
    )


def run(evidence: Evidence, scorer: Scorer, tuning: Tuning, _thresholds: Thresholds) -> Evidence:
    return replace(evidence, tta=augment(scorer, tuning))
