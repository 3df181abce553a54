import time

import pytest

from node.config.reports import ReportSettings
from node.ledger.comparisons import month_of
from node.ledger.performance import Counts
from node.operations.drift import Expected
from node.operations.performance import performance_alerts, rate
from pipeline.base.errors import SettingsError
from pipeline.triage_settings import TriageSettings

NOW = time.time()
USUAL = Counts(caught=90, missed=10, false_alarm=200, cleared=800)


def alerts(*months, **limits):
    """The months are given with the latest last."""
    counts = {month_of(NOW) - back: each for back, each in enumerate(reversed(months))}
    found = performance_alerts({("edema", None): counts}, ReportSettings(**limits), NOW)
    return [alert.message for alert in found]


def test_an_interval_is_clopper_and_pearsons():
    found = rate(9, 10)
    assert ((found.low, found.high), rate(0, 0)) == (pytest.approx((0.555, 0.9975), abs=1e-3), None)


def test_a_fall_beyond_chance_is_an_alert_and_a_few_misses_are_not():
    assert alerts(USUAL, USUAL, Counts(3, 2, 14, 36)) == alerts(Counts(1, 30)) == []
    assert alerts(USUAL, USUAL, Counts(10, 10, 20, 80)) == [
        "Sensitivity for edema is 50% (10 of 20 studies) this month; in the months before, 90%."
    ]


def test_last_months_fault_outlasts_the_change_of_month():
    [message] = alerts(USUAL, Counts(9, 1, 50, 50), Counts())
    assert message.startswith(
        "False alarms for edema are 50% (50 of 100 studies without it) this month and last"
    )


def test_a_sites_limit_needs_no_earlier_month():
    limits = {"min_sensitivity": {"Edema": 0.85}, "max_false_alarms": {"edema": 0.25}}
    assert alerts(Counts(8, 2, 30, 70), **limits) == []
    assert [m.rpartition(" is ")[2] for m in alerts(Counts(5, 5, 40, 60), **limits)] == [
        "85%.",
        "25%.",
    ]
    with pytest.raises(SettingsError, match='limit for "oedema"'):
        Expected.of(TriageSettings(), ReportSettings(min_sensitivity={"oedema": 0.9}))


def test_one_devices_fall_is_found_though_the_others_hide_it():
    month, few = month_of(NOW), Counts(2, 8)
    counts = {
        ("edema", None): {month - 2: Counts(990, 110), month: Counts(900, 100) + few},
        ("edema", "ROOM"): {month - 2: Counts(900, 100), month: Counts(900, 100)},
        ("edema", "ICU"): {month - 2: Counts(90, 10), month: few},
    }
    assert [a.device for a in performance_alerts(counts, ReportSettings(), NOW)] == ["ICU"]
