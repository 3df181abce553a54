"""Intervals from resampling whole patients, whose films are not independent."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.statistics.metrics import Floats

SAMPLES = 1000
_CELLS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval. None where the images cannot give one."""

    value: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True, eq=False)
class Draws:
    """A statistic on the images as they are, and then on each resample."""

    values: Floats

    def __sub__(self, other: "Draws") -> "Draws":
        """Paired, because every statistic sees the same resamples."""
        return Draws(self.values - other.values)

    def estimate(self) -> Estimate:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # every resample is NaN
            numbers = (self.values[0], *np.nanpercentile(self.values[1:], (2.5, 97.5)))
        return Estimate(*(None if np.isnan(number) else float(number) for number in numbers))


def bootstrap(
    statistics: Callable[[Floats], Mapping[str, Floats]], patients: Sequence[str]
) -> dict[str, Draws]:
    parts = [statistics(weights) for weights in _weights(patients)]
    return {name: Draws(np.concatenate([part[name] for part in parts])) for name in parts[0]}


def _weights(patients: Sequence[str]) -> Iterator[Floats]:
    names, patient = np.unique(patients, return_inverse=True)
    yield np.ones((1, len(patients)))
    rng, at_once = np.random.default_rng(0), max(_CELLS_AT_ONCE // len(patients), 1)
    for done in range(0, SAMPLES, at_once):
        drawn = rng.multinomial(
            len(names), np.full(len(names), 1 / len(names)), min(at_once, SAMPLES - done)
        )
        yield drawn[:, patient].astype(np.float64)
