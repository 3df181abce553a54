import threading

from node.operations.retention import Retention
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


def test_a_file_with_no_row_goes_once_it_cannot_be_arriving(rig, film):
    node = rig()
    owned = node.spool.image(node.admit(film("negative")))
    orphan = owned.with_name("orphan")
    orphan.touch()
    retention = Retention(node.config.retention, node.spool, node.ledger, node.clock)
    retention.remove_orphans(threading.Event())
    assert orphan.exists()
    node.ahead = DAY
    retention.remove_orphans(threading.Event())
    assert (owned.exists(), orphan.exists()) == (True, False)
