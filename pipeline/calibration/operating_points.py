"""Thresholds for the router as a whole.

All of the guardrail's thresholds move together with one number, the level: roughly the share of
films without the finding that is cleared. Each mode is the level at which the real router,
replayed over recorded scores, just keeps that mode's promise.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pipeline.calibration.platt import fit_platt
from pipeline.models.tuning import Band, Mode, Thresholds, Tuning
from pipeline.routing.evidence import Distribution
from pipeline.routing.loop import Situation, route
from pipeline.signals.scores import Scores
from pipeline.statistics.bounds import upper_bound
from pipeline.tools.tta import augment

MAX_RAISED = 0.20
MAX_MISSED = 0.05
RAISED_CONFIDENCE = 0.90

_LEVELS = np.linspace(0, 1, 401)
_TYPICAL_LEVEL = 0.8
_STEADY_SHARE = 0.9
# The base classifier decides alone only where the committee overrules it less often than this.
_OVERRULED_NEGATIVE, _OVERRULED_POSITIVE = 0.005, 0.05


@dataclass(frozen=True)
class Film:
    scores: Scores
    distribution: Distribution
    patient: str
    positive: bool = False


@dataclass(frozen=True)
class Strictness:
    max_false_positives: float
    min_agreement: float


USUAL = Strictness(max_false_positives=0.08, min_agreement=0.75)
VERY_SURE = Strictness(max_false_positives=0.02, min_agreement=1.0)


class Ladder:
    """The thresholds at every level. It is built from films not known to be positive.

    So the positives that check a level had no part in placing it, and a higher level clears
    every film that a lower one does. The miss-rate bound rests on both.
    """

    def __init__(
        self, films: Sequence[Film], tuning: Tuning, strictness: Strictness = USUAL
    ) -> None:
        self._films, self._tuning, self._strictness = films, tuning, strictness
        scores = [film.scores for film in films if not film.positive]
        self._members = {
            name: np.array([curve(s.logits[name]) for s in scores])
            for name, curve in tuning.members.items()
        }
        self._base = self._members[scores[0].base]
        self._pooled = np.array([tuning.committee(tuning.pooled_logit(s.logits)) for s in scores])
        spreads = [augment(s, tuning).spread for s in scores]
        self._steady = float(np.quantile(spreads, _STEADY_SHARE))

    def thresholds(self, level: float) -> Thresholds:
        low = _quantile(self._pooled, level)
        high = max(low, _quantile(self._pooled, 1 - self._strictness.max_false_positives))
        direct_low = _last_safe(self._base, self._pooled > low, _OVERRULED_NEGATIVE, none=0)
        direct_high = -_last_safe(-self._base, self._pooled < high, _OVERRULED_POSITIVE, none=-1)
        vote_level = max(level, _TYPICAL_LEVEL)
        return Thresholds(
            base=Band(negative_below=direct_low, positive_above=max(direct_low, direct_high)),
            tta_max_spread=self._steady,
            vote_above={name: _quantile(p, vote_level) for name, p in self._members.items()},
            min_agreement=self._strictness.min_agreement,
            committee=Band(negative_below=low, positive_above=high),
            # Where an abstain's two errors are equally likely, by class.
            suggest_above=min(max(self._tuning.prevalence, low), high),
        )

    def raising_at_most(self, share: float) -> Thresholds | None:
        """The most cautious thresholds that raise few enough of the films not known positive."""
        films = [film for film in self._films if not film.positive]

        def few_enough(level: float) -> bool:
            raised = sum(not cleared for cleared in self.cleared(films, self.thresholds(level)))
            return upper_bound(raised, len(films), RAISED_CONFIDENCE) <= share

        place = bisect_left(_LEVELS, True, key=few_enough)
        return self.thresholds(_LEVELS[place]) if place < len(_LEVELS) else None

    def missing_at_most(self, tolerable: Callable[[Sequence[Film]], bool]) -> Thresholds:
        """The thresholds that clear the most, up to the typical level, while misses are tolerable."""
        films = [film for film in self._films if film.positive]

        def too_many(level: float) -> bool:
            cleared = self.cleared(films, self.thresholds(level))
            return not tolerable([f for f, missed in zip(films, cleared, strict=True) if missed])

        levels = _LEVELS[_LEVELS <= _TYPICAL_LEVEL]
        return self.thresholds(levels[max(bisect_left(levels, True, key=too_many) - 1, 0)])

    def cleared(self, films: Sequence[Film], thresholds: Thresholds) -> list[bool]:
        return [
            route(Situation(f.scores, f.distribution, self._tuning, thresholds)).cleared
            for f in films
        ]


def _quantile(values: NDArray[np.float64], level: float) -> float:
    return float(np.quantile(values, level)) if level else 0.0


def _last_safe(
    values: NDArray[np.float64], overruled: NDArray[np.bool_], share: float, none: float
) -> float:
    """The highest value up to which at most `share` of the films are overruled."""
    order = np.argsort(values, kind="stable")
    rate = overruled[order].cumsum() / np.arange(1, len(values) + 1)
    safe = values[order][(rate <= share) & ~overruled[order]]
    return float(safe[-1]) if len(safe) else none


def fit_probabilities(films: Sequence[Film], weights: dict[str, float] | None = None) -> Tuning:
    """A tuning with fitted curves and the paper's thresholds."""
    truth = np.array([film.positive for film in films])
    logits = {n: np.array([f.scores.logits[n] for f in films]) for n in films[0].scores.logits}
    # An equal say for each member: a few dozen positives are too few to learn weights from.
    weights = weights or {n: 1 / (len(logits) * float(z.std() or 1)) for n, z in logits.items()}
    paper = Thresholds(
        base=Band(negative_below=0.40, positive_above=0.60),
        tta_max_spread=0.05,
        vote_above=dict.fromkeys(logits, 0.5),
        min_agreement=0.75,
        suggest_above=0.5,
    )
    return Tuning(
        prevalence=float(truth.mean()),
        members={name: fit_platt(values, truth) for name, values in logits.items()},
        weights=weights,
        centres={name: float(values.mean()) for name, values in logits.items()},
        committee=fit_platt(sum(weights[name] * z for name, z in logits.items()), truth),
        modes=dict.fromkeys(Mode, paper),
    )


def fit_modes(films: Sequence[Film], tuning: Tuning) -> Tuning:
    usual = Ladder(films, tuning)
    positives = sum(film.positive for film in films)
    modes = {
        # Too few films can prove no share; the typical level is then the best guess.
        Mode.DEFAULT: usual.raising_at_most(MAX_RAISED) or usual.thresholds(_TYPICAL_LEVEL),
        # Counting one miss more than was seen bounds the expected rate on new films.
        Mode.SENSITIVE: usual.missing_at_most(
            lambda missed: not missed or (len(missed) + 1) / (positives + 1) <= MAX_MISSED
        ),
        Mode.CONSERVATIVE: Ladder(films, tuning, VERY_SURE).missing_at_most(
            lambda missed: not missed
        ),
    }
    return tuning.model_copy(update={"modes": modes})
