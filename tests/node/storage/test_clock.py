"""A clock that jumps, forward or back."""

import time
from unittest import mock

import pytest

from node.ledger.backlog import claimable, is_stalled
from node.operations.reprocess import reprocess
from node.operations.retention import Retention
from node.service import running_node
from node.storage.clock import CautiousClock, clock_doubt
from tests.support.ledgers import add_result, case_row
from tests.support.servers import on_both_databases

DAY = 86400


def boot(folder, first_day, days=0):
    """The day that retention goes by, after a node has run for so long."""
    now = [first_day * DAY]
    clock = CautiousClock(folder, None, lambda: now[0])
    for _ in range(days * 4):
        now[0] += DAY / 4
        clock()
    return clock() / DAY


@pytest.mark.parametrize(
    ("boots", "believed"),
    [
        ([(1000, 3)], 1003),
        ([(1400, 6)], 1000),
        ([(1400, 0), (1400, 0), (1800, 0)], 1000),
        ([(1400, 1), (1002, 3)], 1005),
        ([(1400, 8)], 1408),  # it really was stopped for that long
        ([(1003, 0), (1400, 0)], 1003),
        ([(1003, 0), (1006, 0), (1009, 0), (1012, 0)], 1009),  # it runs now and then
        ([(0, 0)], 0),
        ([(0, 0), (1000, 0)], 1000),
    ],
)
def test_a_jump_is_believed_only_once_it_has_lasted(tmp_path, boots, believed):
    boot(tmp_path, 1000)
    assert [boot(tmp_path, *each) for each in boots][-1] == believed


@pytest.mark.parametrize("has_readings", [True, False], ids=["restart", "upgrade or restore"])
def test_one_boot_far_ahead_erases_nothing_and_says_so(five, marked_film, caplog, has_readings):
    node, ahead = five(), time.time() + 400 * DAY
    case = node.triage(marked_film(PatientID="KEPT")).id
    if has_readings:
        CautiousClock(node.spool.root, None)
    with (
        mock.patch("node.service._workers", return_value=[]),
        mock.patch.object(CautiousClock.__init__, "__defaults__", (lambda: ahead,)),
        mock.patch.object(Retention, "run", autospec=True) as started,
        running_node(node.config),
    ):
        pass
    retention = started.call_args.args[0]
    assert (retention.sweep(), "jumped by +400 days" in caplog.text) == (0, True)
    assert (node.spool.image(case).exists(), case_row(node.ledger, case).patient_id) == (
        True,
        "KEPT",
    )
    assert isinstance(retention.clock, CautiousClock)
    assert clock_doubt(node.spool.root, time.time()) is None


def test_a_film_that_only_a_wrong_date_made_old_is_kept(five, marked_film):
    node = five(triage={"eligibility": {"max_film_age_days": 7}})
    CautiousClock(node.spool.root, None)
    node.ahead = 400 * DAY
    skipped = node.triage(marked_film(StudyDate="20200101"))
    assert skipped.cause == "old_film"
    assert reprocess(node.ledger, node.spool, skipped.id, "someone")


@on_both_databases
def test_a_clock_that_steps_back_stalls_no_lease_and_no_pause(five):
    node = five()
    cases = {add_result(node.ledger, None) for _ in range(2)}
    node.cases.claim("a dead worker", 10)
    node.cases.put_back(node.cases.claim("w", 10), "a fault", 30)
    assert node.cases.claim("w", 10) is None
    node.ahead = -3600
    assert claimable(node.ledger, node.clock(), 9) == 1
    paused = node.cases.claim("w", 10)
    assert node.cases.claim("w", 10) is None  # its holder may be alive
    node.cases.put_back(paused, "a fault", 30)
    node.ahead += 11
    assert {paused.case_id, node.cases.claim("w", 10).case_id} == cases


def test_a_correction_wins_though_the_clock_has_stepped_back(five, marked_film):
    node, image = five(), marked_film(PatientID="WRONG")
    wrong = node.triage(image)
    node.ahead, image.PatientID = -3600, "RIGHT"
    right = node.triage(image)
    assert (case_row(node.ledger, wrong.id).superseded_by, right.superseded_by) == (right.id, None)


def test_a_result_from_the_future_hides_no_stall(five):
    node = five()
    add_result(node.ledger, "negative", ago=-400 * DAY)
    add_result(node.ledger, None, ago=700)
    assert is_stalled(node.ledger, time.time() - 600)
