"""Exact limits on a rate, from a count (Clopper-Pearson)."""

import math

from scipy.special import betaincinv


def upper_bound(events: float, trials: int, confidence: float) -> float:
    return 1.0 if events >= trials else float(betaincinv(events + 1, trials - events, confidence))


def interval(events: float, trials: int) -> tuple[float, float]:
    """Two-sided, at 95%."""
    return 1 - upper_bound(trials - events, trials, 0.975), upper_bound(events, trials, 0.975)


def trials_needed(rate: float, confidence: float) -> int:
    """The fewest trials that can show a rate to be this low, and then only with no event."""
    return math.ceil(math.log(1 - confidence) / math.log(1 - rate))
