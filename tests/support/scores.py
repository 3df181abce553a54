"""Made-up network outputs, for testing decisions with plain numbers."""

import numpy as np
from scipy.special import logit

from pipeline.calibration.operating_points import Film
from pipeline.models.tuning import Band, Mode, Platt, Thresholds, Tuning
from pipeline.routing.evidence import Distribution
from pipeline.signals.scores import Scores

NAMES = ("a", "b", "c", "d")
PAPER = Thresholds(
    base=Band(negative_below=0.4, positive_above=0.6),
    tta_max_spread=0.05,
    vote_above=dict.fromkeys(NAMES, 0.5),
    min_agreement=0.75,
    suggest_above=0.5,
)
TUNING = Tuning(
    prevalence=0.5,
    members=dict.fromkeys(NAMES, Platt()),
    weights=dict.fromkeys(NAMES, 0.25),
    committee=Platt(),
    modes=dict.fromkeys(Mode, PAPER),
)


def scores(base, augmented=None, others=(0.5, 0.5, 0.5)):
    """From probabilities."""
    logits = dict(zip(NAMES, map(float, logit([base, *others])), strict=True))
    return Scores("a", logits, list(map(float, logit(augmented or [base] * 4))))


def simulated_films(negatives, positives, seed, names=NAMES):
    """Four correlated members with an AUROC near 0.87 each."""
    rng = np.random.default_rng(seed)
    films = []
    for number in range(negatives + positives):
        positive = number >= negatives
        logits = rng.normal(1.8 * positive - 2) + rng.normal(0, 0.5, len(names))
        made = Scores(
            names[0], dict(zip(names, logits, strict=True)), list(logits[0] + rng.normal(0, 0.1, 4))
        )
        films.append(Film(made, Distribution.at(rng.random(), 0.95), f"p{number}", positive))
    return films
