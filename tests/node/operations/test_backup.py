"""A restore makes no second report."""

from unittest import mock

from node.ledger.snapshot import write_snapshot
from node.ledger.soundness import require_sound
from node.operations.backup import back_up
from node.operations.reprocess import reprocess
from tests.support.nodes import archive, pacs


def test_work_that_is_done_again_after_a_restore_makes_no_new_object(five, marked_film, tmp_path):
    films = {
        name: marked_film(
            pneumothorax="positive" if name == "waiting" else "negative", PatientID=name
        )
        for name in ("sent", "unsent", "waiting", "during", "later")
    }
    with archive() as kept:
        node = five(pacs(kept.port))
        first = node.triage(films["sent"]).id
        node.send()
        node.triage(films["unsent"])
        node.admit(films["waiting"])
        reprocess(node.ledger, node.spool, first, "someone")

        def snapshot_of_a_busy_node(ledger, file):
            write_snapshot(ledger, file)
            node.triage(films["during"])

        with mock.patch("node.operations.backup.write_snapshot", snapshot_of_a_busy_node):
            back_up(node.ledger, node.spool.root, tmp_path / "copy")
        node.triage(films["later"])
        node.send()
        before, count = {each.SOPInstanceUID for each in kept.stored}, len(kept.stored)

        restored = five(pacs(kept.port), node={"data_dir": "copy"})
        assert require_sound(restored.ledger, restored.spool) is None
        assert len(list(restored.spool.images())) == 3
        restored.work()
        assert len(restored.results()) == 4
        for film in films.values():
            restored.triage(film, "ANOTHER")
        assert set(restored.send()) == {"stored"}
    assert {each.PatientID for each in kept.stored[count:]} == set(films)
    assert {each.SOPInstanceUID for each in kept.stored} == before
