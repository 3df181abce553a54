"""Sensitivity and false alarms against the reports, and when they have become worse."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import sqlalchemy as sa

from node.config.reports import ReportSettings
from node.ledger.comparisons import month_of
from node.ledger.performance import Counts, Monthly, monthly_counts
from node.operations.drift import ALL_DEVICES, Alert, Signal

MONTHS = 12
_WINDOWS = {1: "this month", 2: "this month and last"}  # a month's first days have few studies
_CHANCE = 1e-3  # it is tested every minute, for each finding and device
_WORTH_TELLING = 0.05
_ADVICE = (
    "Have a reader settle the disagreements: a new report template can cause this too. "
    "If the node is wrong, look for a change of device or patients, run atcxr calibrate --reports, "
    "and until then go back to shadow mode."
)


@dataclass(frozen=True)
class Rate:
    count: int
    of: int
    low: float
    high: float
    """Clopper and Pearson's 95% interval. It takes a patient's studies as independent."""


def rate(count: int, of: int) -> Rate | None:
    from pipeline.statistics.bounds import interval  # here, since the receiver seldom needs SciPy

    return Rate(count, of, *interval(count, of)) if of else None


def last_year(engine: sa.Engine, findings: Collection[str], now: float) -> Monthly:
    return monthly_counts(engine, month_of(now) - MONTHS + 1, findings)


def performance_alerts(counts: Monthly, settings: ReportSettings, now: float) -> list[Alert]:
    """A device is named only if there are several, since it would repeat the alert for all."""
    several = len({device for _, device in counts}) > 2
    return [
        Alert(ALL_DEVICES if device is None else device, signal, message, _ADVICE, finding)
        for (finding, device), months in counts.items()
        if device is None or several
        for signal, message in _faults(finding, months, settings, month_of(now))
    ]


def _faults(
    finding: str, months: Mapping[int, Counts], settings: ReportSettings, this_month: int
) -> Iterator[tuple[Signal, str]]:
    floor = settings.min_sensitivity.get(finding)
    for signal, most_errors in (
        (Signal.SENSITIVITY, 1 - floor if floor else None),
        (Signal.FALSE_ALARMS, settings.max_false_alarms.get(finding)),
    ):
        for length, when in _WINDOWS.items():
            first = this_month - length + 1
            lately = _errors(signal, sum((c for m, c in months.items() if m >= first), Counts()))
            before = _errors(signal, sum((c for m, c in months.items() if m < first), Counts()))
            if most_errors and _is_over(lately, most_errors):
                against = f"the config's limit is {_as_shown(signal, most_errors)}"
            elif _has_risen(lately, before):
                against = f"in the months before, {_as_shown(signal, before[0] / before[1])}"
            else:
                continue
            yield signal, f"{_said(signal, finding, *lately)} {when}; {against}."
            break


def _errors(signal: Signal, counts: Counts) -> tuple[int, int]:
    """How many studies the node got wrong, and of how many."""
    if signal is Signal.SENSITIVITY:
        return counts.missed, counts.missed + counts.caught
    return counts.false_alarm, counts.false_alarm + counts.cleared


def _as_shown(signal: Signal, errors: float) -> str:
    return f"{1 - errors if signal is Signal.SENSITIVITY else errors:.0%}"


def _said(signal: Signal, finding: str, errors: int, studies: int) -> str:
    share = _as_shown(signal, errors / studies)
    if signal is Signal.SENSITIVITY:
        return f"Sensitivity for {finding} is {share} ({studies - errors} of {studies} studies)"
    return f"False alarms for {finding} are {share} ({errors} of {studies} studies without it)"


def _is_over(lately: tuple[int, int], limit: float) -> bool:
    """The whole interval is."""
    found = rate(*lately) if lately[0] > limit * lately[1] else None
    return bool(found and found.low > limit)


def _has_risen(lately: tuple[int, int], before: tuple[int, int]) -> bool:
    """By Fisher's exact test."""
    (errors, studies), (earlier_errors, earlier) = lately, before
    if not (studies and earlier) or errors / studies - earlier_errors / earlier < _WORTH_TELLING:
        return False
    from scipy.stats import hypergeom

    return bool(
        hypergeom.sf(errors - 1, studies + earlier, errors + earlier_errors, studies) < _CHANCE
    )
