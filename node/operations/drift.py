"""When a device's latest films have left the calibrated range, and what to do then."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from pipeline.base.verdict import Outcome
from pipeline.models.bundle import open_bundle
from pipeline.models.site import open_calibration
from pipeline.models.tuning import Rates
from pipeline.triage_settings import TriageSettings

WINDOWS = (50, 200)  # the long one sees a flag rate fall to nothing, which the short one cannot
_ODDS = 3  # case mix alone moves a rate, so the range is its odds times or over this
_CHANCE = 1e-3
_BEYOND_THRESHOLD = 0.05  # a reference's threshold is its 95th percentile


class Signal(StrEnum):
    OUT_OF_DISTRIBUTION = "out_of_distribution"
    ABSTAIN = "abstain"
    POSITIVE = "positive"
    SCORES = "scores"


_WORDS = {
    Signal.OUT_OF_DISTRIBUTION: "were out of distribution",
    Signal.ABSTAIN: "were abstains",
    Signal.POSITIVE: "were positive",
    Signal.SCORES: "scored above the calibrated median",
}
_UNCALIBRATED = "The node has no site profile, so that range is from another hospital."
_ADVICE = (
    "Look at its latest films, and ask whether its detector, software, processing or patients "
    "have changed. If the change is to stay, run atcxr calibrate on films since the "
    "change, restart the node, and audit its negatives. Until then trust its results less, or stop "
    "sending its films."
)


@dataclass(frozen=True)
class Film:
    outcome: Outcome
    out_of_distribution: bool | None
    probability: float | None


@dataclass(frozen=True)
class Range:
    low: float
    high: float


@dataclass(frozen=True)
class Alert:
    device: str
    signal: Signal
    message: str
    advice: str


@dataclass(frozen=True)
class Expected:
    calibration: str
    site_calibrated: bool
    overall: Rates | None
    devices: Mapping[str, Rates]

    @classmethod
    def of(cls, settings: TriageSettings) -> Self:
        bundle, mode = open_bundle(settings.bundle), settings.mode
        calibration = open_calibration(bundle, settings.site, mode)
        first = bundle.manifest.findings[0].key
        if rates := (calibration.site_rates or {}).get(first):
            return cls(calibration.name, True, rates.overall, rates.devices)
        overall = calibration.tunings[first].rates.get(mode)
        return cls(calibration.name, calibration.site is not None, overall, {})

    def ranges(self, device: str) -> dict[Signal, Range]:
        """Fewer abstains, or fewer strange films, do no harm."""
        ranges = {Signal.OUT_OF_DISTRIBUTION: Range(0, _around(_BEYOND_THRESHOLD).high)}
        if rates := self.devices.get(device, self.overall):
            ranges |= {
                Signal.ABSTAIN: Range(0, _around(rates.abstain).high),
                Signal.POSITIVE: _around(rates.positive),
                Signal.SCORES: _around(0.5),
            }
        return ranges

    def alerts(self, device: str, newest_first: Sequence[Film]) -> Iterator[Alert]:
        for signal, usual in self.ranges(device).items():
            seen = self._flags(device, signal, newest_first)
            for flags in (seen[:window] for window in WINDOWS):
                if _is_outside(sum(flags), len(flags), usual):
                    message = (
                        f"{sum(flags)} of its last {len(flags)} films {_WORDS[signal]}; "
                        f"the calibrated range is {usual.low:.0%} to {usual.high:.0%}."
                    )
                    advice = _ADVICE if self.site_calibrated else f"{_UNCALIBRATED} {_ADVICE}"
                    yield Alert(device, signal, message, advice)
                    break

    def _flags(self, device: str, signal: Signal, films: Sequence[Film]) -> list[bool]:
        if signal is Signal.OUT_OF_DISTRIBUTION:
            return [f.out_of_distribution for f in films if f.out_of_distribution is not None]
        if signal is Signal.SCORES and (rates := self.devices.get(device, self.overall)):
            scores = (f.probability for f in films if f.probability is not None)
            return [score > rates.median_probability for score in scores]
        return [film.outcome.value == signal.value for film in films]


def _around(rate: float) -> Range:
    rate = min(max(rate, 0.02), 0.98)  # none seen among a few dozen films does not mean never
    odds = rate / (1 - rate)
    return Range(odds / (odds + _ODDS), odds / (odds + 1 / _ODDS))


def _is_outside(count: int, films: int, usual: Range) -> bool:
    """By exact binomial tests against each end of the range."""

    def chance(counts: range, rate: float) -> float:
        return sum(math.comb(films, k) * rate**k * (1 - rate) ** (films - k) for k in counts)

    if count > films * usual.high:
        return chance(range(count, films + 1), usual.high) < _CHANCE
    return count < films * usual.low and chance(range(count + 1), usual.low) < _CHANCE
