"""Drift alerts from the ledger, and a loop that logs them when nobody is looking."""

import logging
import threading
import time
from collections import Counter

import sqlalchemy as sa

from node.ledger.cases import Cases
from node.ledger.tallies import latest_of_device, recent_weeks
from node.operations.drift import ALL_DEVICES, WINDOWS, Alert, Expected, Signal
from node.operations.performance import last_year, performance_alerts
from pipeline.base.errors import describe

log = logging.getLogger(__name__)

_EVERY_SECONDS = 60
_UNNAMED = "a device that atcxr status names"
_MOST_DEVICES = 200  # their names come from outside


def current_alerts(engine: sa.Engine, expected: Expected, now: float) -> list[Alert]:
    """Those from the films themselves, and then those from the comparison with the reports."""
    counts = last_year(engine, expected.findings, now)
    return _film_alerts(engine, expected, now) + performance_alerts(counts, expected.reports, now)


def _film_alerts(engine: sa.Engine, expected: Expected, now: float) -> list[Alert]:
    """For the devices that sent this week or last. A new calibration starts afresh."""
    sent: Counter[str] = Counter()
    for week in recent_weeks(engine, now, 2):
        sent[week.device] += week.images
    return [
        alert
        for device, _ in sent.most_common(_MOST_DEVICES)
        for alert in expected.alerts(
            device, latest_of_device(engine, device, expected.calibration, max(WINDOWS))
        )
    ]


class DriftWatch:
    def __init__(self, ledger: Cases, expected: Expected) -> None:
        self._ledger, self._expected = ledger, expected
        self._firing: set[tuple[str, Signal, str | None]] = set()

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(_EVERY_SECONDS):
            try:
                self.check()
            except Exception as error:
                log.error("drift cannot be checked: %s", describe(error))

    def check(self) -> None:
        alerts = current_alerts(self._ledger.engine, self._expected, time.time())
        for alert in alerts:
            if (alert.device, alert.signal, alert.finding) not in self._firing:
                # A device's name is header text, which stays out of the log.
                where = "all devices" if alert.device == ALL_DEVICES else _UNNAMED
                log.warning("drift at %s: %s", where, alert.message)
                self._ledger.note("drift", alert.device, alert.message)
        self._firing = {(alert.device, alert.signal, alert.finding) for alert in alerts}
