import threading
from unittest import mock

import pytest

from node.ledger.audit import read_events
from node.ledger.cases import Cases
from node.ledger.tables import runs
from node.operations.retention import Retention
from node.storage.spool import NotMountedError
from tests.support.nodes import archive, pacs
from tests.support.servers import on_both_databases

DAY = 86400


def holding(node, text):
    return {
        file.name
        for file in node.spool.root.rglob("*")
        if file.is_file() and text in file.read_bytes()
    }


def sweep(node, days):
    node.ahead = days * DAY
    Retention(node.config.retention, node.spool, node.ledger, node.clock).sweep()


def test_pixels_then_identifiers_go_and_the_verdict_stays(rig, film):
    with archive() as kept:
        node, image = (
            rig(pacs(kept.port)),
            film("positive", PatientID="MARKER", AccessionNumber="MARKER"),
        )
        node.triage(image)
        node.send()
    sweep(node, 29)
    assert "image.dcm" in holding(node, b"MARKER")
    sweep(node, 31)
    assert [file.name for file in node.spool.root.glob("[rs]*/*/**/*") if file.is_file()] == [
        "trace.json"
    ]
    assert holding(node, b"MARKER")
    sweep(node, 366)
    assert holding(node, b"MARKER") | holding(node, image.SOPInstanceUID.encode()) == set()
    assert "trace.json" in holding(node, b'"positive"')


@on_both_databases
def test_undelivered_and_unfinished_work_is_never_touched(rig, film):
    with archive(lambda d: 0xC000 if d.PatientID == "PARKED" else 0xA700) as kept:
        node = rig(pacs(kept.port))
        cases = [node.triage(film("negative", PatientID=name)).id for name in ("PARKED", "PENDING")]
        assert node.send(3) == ["parked", "pending"]
    cases.append(node.admit(film("negative")))
    sweep(node, 9999)
    assert [node.spool.image(case).exists() for case in cases] == [True, True, True]
    assert node.deliveries.discard("someone", "pacs") == 1
    sweep(node, 9999)
    assert [node.spool.image(case).exists() for case in cases] == [False, True, True]


def test_a_file_that_was_never_acknowledged_goes_once_it_cannot_be_arriving(five, marked_film):
    node = five()
    owned = node.spool.image(node.admit(marked_film()))
    with mock.patch.object(Cases, "add", side_effect=MemoryError), pytest.raises(MemoryError):
        node.admit(marked_film())
    [orphan] = set(node.spool.images()) - {owned}
    retention = Retention(node.config.retention, node.spool, node.ledger, node.clock)
    retention.remove_orphans(threading.Event())
    assert orphan.exists()
    node.ahead = DAY
    retention.remove_orphans(threading.Event())
    assert (owned.exists(), orphan.exists()) == (True, False)


def test_an_acknowledged_image_is_no_orphan_whatever_the_ledger_lacks(five, marked_film):
    node = five()
    cases = [node.admit(marked_film()) for _ in range(2)]
    node.spool.receipts.delete(cases[1])  # as the first release stored it
    with node.ledger.begin() as db:
        db.execute(runs.delete())
    node.ahead = 9999 * DAY
    retention = Retention(node.config.retention, node.spool, node.ledger, node.clock)
    retention.remove_orphans(threading.Event())
    assert {file.name for file in node.spool.images()} == set(cases)


@on_both_databases
def test_the_uids_of_results_go_with_the_identifiers(five, marked_film):
    with archive() as kept:
        node, image = five(pacs(kept.port)), marked_film(pneumothorax="positive")
        node.triage(image)
        node.send()
        image.AccessionNumber = "corrected"  # so that the audit lists what had been sent
        node.triage(image)
        node.send()

    def remembered():
        text = str([*node.rows(), *read_events(node.ledger)])
        found = {d.SOPInstanceUID for d in kept.stored}
        return {
            uid
            for uid in found
            if uid in text or (not node.config.cluster and holding(node, uid.encode()))
        }

    sweep(node, 31)
    assert len(remembered()) == len(kept.stored) >= 6
    sweep(node, 366)
    assert remembered() == set()
    assert "report: status 0000, as a deleted UID" in [e.detail for e in read_events(node.ledger)]
    assert list(node.spool.root.glob("receipts/*/*")) == []


@pytest.mark.parametrize("cluster", ["postgresql"], indirect=True)
def test_pixels_do_not_count_as_deleted_while_their_folder_is_not_mounted(
    five, marked_film, tmp_path
):
    (node := five()).triage(marked_film())
    node.spool.root.rename(away := tmp_path / "away")
    with pytest.raises(NotMountedError):
        sweep(node, 31)
    away.rename(node.spool.root)
    sweep(node, 31)
    assert list(node.spool.images()) == []
