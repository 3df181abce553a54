"""Each test here fails on stock pynetdicom."""

import random
import select
import socket
import struct
import threading
import tracemalloc
from contextlib import ExitStack

import psutil
import pytest
from pynetdicom.association import Association
from pynetdicom.dimse_primitives import C_ECHO

from node.config.destinations import DicomDestination
from node.demo.modality import push
from node.intake import listener
from node.intake.incoming import IncomingFile
from node.net import hardening
from node.net.association import Scu
from node.net.entity import VERIFICATION
from tests.support import nodes
from tests.support.films import frontal
from tests.support.wire import (
    associated,
    connect,
    fragment,
    listening,
    pdu,
    read_pdu,
    store_command,
)

MB = 2**20


def test_an_object_is_not_held_in_memory(admission, admitted):
    piece = fragment(bytes(MB // 8))
    with listening(admission) as scp, associated(scp.port) as sender:
        tracemalloc.start()
        sender.sendall(store_command() + fragment(struct.pack("<HHL", 0x7FE0, 0x10, 40 * MB)))
        for _ in range(320):
            sender.sendall(piece)
        sender.sendall(fragment(b"", last=True))
        assert read_pdu(sender) == 4
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < 5 * MB < 40 * MB < admitted()[0].stat().st_size


@pytest.mark.parametrize(
    "ending",
    [b"", pdu(7, bytes(4)), b"garbage!", fragment(bytes(99))[:9], fragment(bytes(99))[:50]],
    ids=["close", "abort", "garbage", "in a header", "in a fragment"],
)
def test_a_broken_transfer_leaves_no_file_and_no_descriptor(
    admission, admitted, ending, monkeypatch
):
    writing, write = threading.Event(), IncomingFile.write
    monkeypatch.setattr(
        IncomingFile, "write", lambda *arguments: (write(*arguments), writing.set())[0]
    )
    with listening(admission) as scp:
        with associated(scp.port) as sender:
            sender.sendall(store_command() + fragment(bytes(1000)))
            assert writing.wait(30)
            assert len(list(admission.spool.incoming.iterdir())) == 1
            sender.sendall(ending)
        assert scp.ended.acquire(timeout=20)
        assert list(admission.spool.incoming.iterdir()) == admitted() == []
        assert not [file for file in psutil.Process().open_files() if "incoming" in file.path]


@pytest.mark.parametrize("seed", range(4))
def test_any_way_of_cutting_an_object_gives_the_same_bytes(admission, admitted, seed):
    draw = random.Random(seed)
    pieces = [draw.randbytes(draw.choice((0, 1, 2, 6, 500, 16_000))) for _ in range(200)]
    pieces.insert(0, struct.pack("<HHL", 0x7FE0, 0x10, sum(map(len, pieces))))
    values = [fragment(piece)[6:] for piece in pieces] + [fragment(b"", last=True)[6:]]
    stream = store_command()
    while values:
        count = draw.choice((1, 1, 1, 3))
        stream, values = stream + pdu(4, b"".join(values[:count])), values[count:]
    with listening(admission) as scp, associated(scp.port) as sender:
        sender.sendall(stream)
        assert read_pdu(sender) == 4
    assert admitted()[0].read_bytes().endswith(b"".join(pieces))


def test_a_pdu_is_read_in_large_pieces(admission, chest, monkeypatch):
    asked, recv_into = [], socket.socket.recv_into
    monkeypatch.setattr(
        socket.socket,
        "recv_into",
        lambda self, view: (asked.append(len(view)), recv_into(self, view))[1],
    )
    with listening(admission) as scp:
        assert push(frontal(chest), scp.port) == 0
    assert max(asked) > chest.size


def test_a_huge_pdu_is_refused_before_it_is_read(admission):
    with listening(admission) as scp, associated(scp.port) as sender:
        sender.sendall(struct.pack(">BxL", 4, 2**31))
        assert read_pdu(sender) is None


def test_a_thousand_probes_get_no_thread_and_leave_no_file(admission, chest):
    with listening(admission, max_associations=2) as scp:
        assert push(frontal(chest), scp.port) == 0
        files = psutil.Process().num_fds()
        for _ in range(1000):
            connect(scp.port).close()
        assert push(frontal(chest), scp.port) == 0
        assert psutil.Process().num_fds() < files + 20
    assert [scp.started.acquire(blocking=False) for _ in range(3)] == [True, True, False]


def test_a_probe_that_speaks_and_closes_frees_its_thread_at_once(admission):
    with listening(admission, idle_seconds=3600) as scp:
        with connect(scp.port) as probe:
            probe.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert scp.ended.acquire(timeout=20)


def test_silent_peers_take_no_place_and_the_oldest_are_dropped(admission, chest, monkeypatch):
    monkeypatch.setattr(listener, "MAX_WAITING", 20)
    with listening(admission, max_associations=1) as scp, ExitStack() as stack:
        silent = [stack.enter_context(connect(scp.port)) for _ in range(50)]
        assert push(frontal(chest), scp.port) == 0
        assert [peer.recv(1) for peer in silent[:30]] == [b""] * 30
    assert [scp.started.acquire(blocking=False) for _ in range(2)] == [True, False]


def test_peers_that_skip_release_give_way_to_a_sender(admission, chest):
    with listening(admission, max_associations=2, idle_seconds=3600) as scp:
        for _ in range(20):
            associated(scp.port).close()
        with associated(scp.port) as first, associated(scp.port):
            assert push(frontal(chest), scp.port) == 0
            assert read_pdu(first) is None


def test_an_idle_association_waits_instead_of_polling(admission, monkeypatch):
    """Counts the turns of the acceptor's loop while the socket's loop makes twelve long waits."""
    long_waits, turns, poll = threading.Semaphore(0), [], select.poll

    class Poll:
        def __init__(self):
            self.real = poll()
            self.register = self.real.register

        def poll(self, timeout):
            if timeout >= 50:
                long_waits.release()
            return self.real.poll(timeout)

    monkeypatch.setattr(hardening.select, "poll", Poll)
    monkeypatch.setattr(
        "pynetdicom.dul.DULServiceProvider.idle_timer_expired", lambda _: turns.append(1)
    )
    with listening(admission) as scp, associated(scp.port):
        assert all(long_waits.acquire(timeout=30) for _ in range(12))
        assert 0 < len(turns) < 50


@pytest.mark.parametrize("sent", [b"", b"\4\0\0\0\1\0half"], ids=["between PDUs", "inside one"])
def test_a_peer_that_stalls_is_dropped(admission, sent):
    with listening(admission, idle_seconds=1) as scp, associated(scp.port) as sender:
        sender.sendall(sent)
        assert scp.ended.acquire(timeout=20)


def test_small_writes_are_not_delayed(admission, chest, monkeypatch):
    delays, send = [], Association.send_c_store

    def sending(association, dataset):
        delays.append(
            association.dul.socket.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
        )
        return send(association, dataset)

    monkeypatch.setattr(Association, "send_c_store", sending)
    with listening(admission) as scp:
        push(frontal(chest), scp.port)
    assert delays == [1]


def test_a_callers_second_loop_takes_no_answer(admission):
    with listening(admission) as scp:
        pacs = DicomDestination(**nodes.pacs(scp.port))
        with Scu(pacs, "US").association([VERIFICATION]) as association:
            association.dimse.msg_queue.put((1, answer := C_ECHO()))
            assert association.dimse.get_msg(block=False) == (None, None)
            assert association.dimse.get_msg(block=True) == (1, answer)
