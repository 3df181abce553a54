"""Senders that bend the protocol, and the log that shows what they do."""

import logging
import struct

import pytest
from pydicom import dcmread, uid
from pynetdicom.dsutils import encode

from node.demo.modality import push
from node.ledger.audit import recent_events
from node.net.protocol_log import protocol_log
from tests.support import wire
from tests.support.nodes import archive, pacs

LONG = "1.2." + "3" * 70


def rejections(node):
    return [(event.party, event.detail) for event in recent_events(node.ledger, "rejected", 0)]


def store(connection, image, instance_uid):
    """By hand, since pynetdicom would not send such a UID."""
    elements = {0x2: wire.DX.encode() + b"\0", 0x100: b"\1\0", 0x110: b"\1\0", 0x700: b"\0\0"}
    elements |= {0x800: b"\0\0", 0x1000: instance_uid.encode()}
    command = b"".join(struct.pack("<HHL", 0, tag, len(v)) + v for tag, v in elements.items())
    connection.sendall(wire.fragment(command, command=True, last=True))
    connection.sendall(wire.fragment(encode(image, True, True), last=True))
    return wire.read_pdu(connection)


@pytest.mark.parametrize(
    "padding", [b"\0" * 16, b"\0left over\xff\xff\xff\xff\xff\xff", b" \0" * 8]
)
def test_ae_titles_that_are_padded_with_nuls_are_read(five, marked_film, padding):
    node = five()
    titles = {"called": (b"ATCXR" + padding)[:16], "calling": (b"ROOM1" + padding)[:16]}
    with (
        wire.listening(node.admission, allowed_ae_titles=["ROOM1"], check_called_title=True) as scp,
        wire.associated(scp.port, **titles) as connection,
    ):
        assert store(connection, marked_film(), "1.23") == 4
    assert recent_events(node.ledger, "received", 0)[0].party == "ROOM1@127.0.0.1"


def test_a_film_with_over_long_uids_gets_its_report(five, marked_film):
    node = five()
    image = marked_film(
        SOPInstanceUID=LONG, SeriesInstanceUID=f"{LONG}.1", StudyInstanceUID=f"{LONG}.2"
    )
    with wire.listening(node.admission) as scp, wire.associated(scp.port) as connection:
        assert store(connection, image, LONG) == 4
    node.work()
    [run] = node.results()
    report = dcmread(node.spool.results(run.id, 1) / "report.dcm")
    assert (run.instance_uid, run.outcome, report.StudyInstanceUID) == (
        LONG,
        "negative",
        f"{LONG}.2",
    )


def test_what_cannot_be_understood_is_aborted_with_a_record(five, marked_film):
    node = five()
    with wire.listening(node.admission) as scp:
        with wire.connect(scp.port) as connection:
            connection.sendall(wire.association_request(calling=bytes(16)))
            assert wire.read_pdu(connection) == 7
        with wire.associated(scp.port) as connection:
            assert store(connection, marked_film(), "1." + "2" * 998) == 7
    found = dict(rejections(node))
    assert set(found) == {"127.0.0.1", "RAW@127.0.0.1"}
    assert all("not valid DICOM" in reason for reason in found.values())


@pytest.mark.parametrize(
    ("peer", "shown"),
    [
        ("room1", {"ROOM1"}),
        ("PACS", {"PACS"}),
        ("127.0.0.1", {"ROOM1", "ROOM2", "PACS"}),
        (None, set()),
    ],
)
def test_the_protocol_is_logged_for_one_peer_with_no_identifier(
    five, marked_film, caplog, peer, shown
):
    image = marked_film(PatientID="MARKER", SOPInstanceUID="1.987654321")
    caplog.handler.setLevel(logging.DEBUG)
    with archive() as kept, protocol_log(peer):
        node = five(pacs(kept.port))
        with wire.listening(node.admission) as scp:
            assert [push(image, scp.port, calling=title) for title in ("ROOM1", "ROOM2")] == [0, 0]
        node.work()
        node.send()
    lines = [r.getMessage() for r in caplog.records if r.name == "node.net.protocol_log"]
    # The test's own senders and archive are in this process, and their peer is ATCXR.
    assert {line.split()[1].split("@")[0] for line in lines} - {"ATCXR", ""} == shown
    for title in shown:
        asks, answers = ("to", "from") if title == "PACS" else ("from", "to")
        for direction, words in (
            *(
                (asks, "A-ASSOCIATE-RQ"),
                (asks, uid.ExplicitVRLittleEndian.name),
                (answers, "accepted"),
            ),
            *((asks, "C-STORE-RQ"), (answers, "status 0000"), (asks, "A-RELEASE-RQ")),
        ):
            assert any(
                line.startswith(f"{direction} {title}@") and words in line for line in lines
            ), words
    secrets = ("MARKER", "987654321", kept.stored[0].SOPInstanceUID)
    assert [secret for secret in secrets if secret in str(lines)] == []
