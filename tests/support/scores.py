"""Made-up network outputs, for testing decisions with plain numbers."""

import numpy as np
from scipy.special import logit

from pipeline.calibration.films import ScoredFilm
from pipeline.calibration.rates import fate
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


def simulated_patients(counts, seed, keys=("edema",), names=NAMES, films_each=1, alike=0.0):
    """`counts` gives the number of patients with each finding, and with None.

    The members are correlated, with an AUROC near 0.87 each. `alike` is the correlation between
    the films of one patient.
    """
    rng, films = np.random.default_rng(seed), []

    def draw():
        return rng.normal(0, 1, (len(keys), 1)) + rng.normal(0, 0.5, (len(keys), len(names)))

    for patient, has in enumerate(key for key, count in counts.items() for _ in range(count)):
        truth, own = {key: key == has for key in keys}, draw()
        for _ in range(films_each):
            noise, made = alike**0.5 * own + (1 - alike) ** 0.5 * draw(), {}
            for key, row in zip(keys, noise, strict=True):
                logits = row + 1.8 * truth[key] - 2
                augmented = logits[0] + rng.normal(0, 0.1, 4)
                by_name = dict(zip(names, logits.tolist(), strict=True))
                made[key] = Scores(names[0], by_name, augmented.tolist())
            films.append(
                ScoredFilm(made, Distribution.at(rng.random(), 0.95), f"p{patient}", truth)
            )
    return films


def simulated_films(negatives, positives, seed, names=NAMES):
    """Of one finding."""
    films = simulated_patients({None: negatives, "edema": positives}, seed, names=names)
    return [film.of("edema") for film in films]


def outcomes(films, tunings, key, mode=Mode.DEFAULT):
    return np.array([fate(film.of(key), tunings[key], mode)[0] for film in films])


def share_raised(films, tunings, keys, mode=Mode.DEFAULT):
    """By any of these findings."""
    return np.any([outcomes(films, tunings, key, mode) != "negative" for key in keys], 0).mean()
