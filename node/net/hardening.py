"""Cures for faults of stock pynetdicom 3.0. All that touches its private parts is here.

Each cure changes one association, unless it says otherwise. `tests/node/test_hardening.py` and
`tests/node/intake/test_odd_senders.py` show the fault that each one prevents.
"""

import io
import queue
import select
import socket
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pynetdicom import AE, _config, evt
from pynetdicom.association import Association
from pynetdicom.dimse_messages import DIMSEMessage
from pynetdicom.transport import AssociationServer, AssociationSocket, RequestHandler

from node.net.protocol_log import follow

# Four times what we announce, for peers that count badly and for long association requests.
LARGEST_PDU_BYTES = 2**20

_LONGEST_UID = 256
_BUSY_SECONDS = 0.25
_BUSY_POLL_MS, _QUIET_POLL_MS = 1, 100
_QUIET_SECONDS = 0.5


class _Socket(AssociationSocket):
    last_traffic: float

    @property
    def ready(self) -> bool:
        """Waits for data. Stock code sleeps and asks again, a thousand times a second."""
        connection = self.socket
        if connection is None or not self._is_connected:
            return False
        if self._ahead or (isinstance(connection, ssl.SSLSocket) and connection.pending()):
            return True
        busy = time.monotonic() - self.last_traffic < _BUSY_SECONDS
        try:
            waiting = select.poll()
            waiting.register(connection, select.POLLIN)
            if not waiting.poll(_BUSY_POLL_MS if busy else _QUIET_POLL_MS):
                return False
            return self._has_data(connection)
        except (OSError, ValueError):
            self.event_queue.put("Evt17")  # transport connection closed
            return False

    def _has_data(self, connection: socket.socket) -> bool:
        """TLS 1.3 sends session tickets, which make a socket readable and are no data."""
        if not isinstance(connection, ssl.SSLSocket):
            return True
        timeout = connection.gettimeout()
        connection.setblocking(False)
        try:
            self._ahead = connection.recv(1)
        except ssl.SSLWantReadError:
            return False
        finally:
            connection.settimeout(timeout)
        return True

    _ahead = b""

    def recv(self, nr_bytes: int) -> bytearray:
        """Into one buffer, not 4 kB at a time, and never more than a PDU may hold."""
        if nr_bytes > LARGEST_PDU_BYTES or not (connection := self.socket):
            raise ConnectionAbortedError
        buffer, got = bytearray(nr_bytes), min(len(self._ahead), nr_bytes)
        buffer[:got], self._ahead = self._ahead[:got], self._ahead[got:]
        with memoryview(buffer) as view:
            while got < nr_bytes:
                _acknowledge_at_once(connection)
                if not (count := connection.recv_into(view[got:])):
                    return buffer[:got]
                got += count
                self.last_traffic = time.monotonic()
        return buffer

    def middle_fragment(self, context_id: int) -> bytearray | None:
        """The next PDU's payload, if it is only more of a data set (PS3.8 9.3.5, E.2).

        Anything else is left to be read again.
        """
        head = self.recv(6)
        length = int.from_bytes(head[2:])
        if head[:1] == b"\x04" and length > 6:
            head += self.recv(6)
            if head[6:] == (length - 4).to_bytes(4) + bytes((context_id, 0)):
                if len(fragment := self.recv(length - 6)) < length - 6:
                    raise ConnectionAbortedError
                return fragment
        self._ahead = bytes(head)
        return None

    def send(self, bytestream: bytes) -> None:
        super().send(bytestream)
        self.last_traffic = time.monotonic()
        if self.socket and self.socket.fileno() >= 0:
            _acknowledge_at_once(self.socket)


def _acknowledge_at_once(connection: socket.socket) -> None:
    """DCMTK writes a PDU in two parts and waits for the first to be acknowledged: 40 ms each."""
    if hasattr(socket, "TCP_QUICKACK"):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


def harden(event: evt.Event) -> None:
    """For EVT_CONN_OPEN, on either side."""
    association = event.assoc
    transport: Any = association.dul.socket
    transport.__class__ = _Socket
    transport.last_traffic = time.monotonic()
    transport.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # Without this, a peer that stalls inside a PDU holds the association for good.
    transport.socket.settimeout(association.network_timeout)
    association.dul._run_loop_delay = 1e-5
    _accept_nul_padding(association)
    follow(association)
    if association.is_acceptor:
        _sleep_between_messages(association)
    else:
        _leave_answers_to_the_caller(association)


def _accept_nul_padding(association: Association) -> None:
    """AE titles are padded with spaces (PS3.8 9.3.2). Some devices send a C string instead."""
    decode = association.dul._decode_pdu

    def decode_padded(bytestream: bytearray) -> Any:
        if bytestream[0] in (1, 2):  # A-ASSOCIATE-RQ and -AC
            for field in (slice(10, 26), slice(26, 42)):
                title = bytestream[field]
                bytestream[field] = title.partition(b"\0")[0].ljust(len(title))
        return decode(bytestream)

    association.dul._decode_pdu = decode_padded  # type: ignore[method-assign]


def accept_long_uids() -> None:
    """For the whole process. A UID has 64 characters at most, and a film with more still needs us."""
    _config.VALIDATORS["UI"] = lambda uid: (0 < len(uid) <= _LONGEST_UID, "has no usable length")


def _leave_answers_to_the_caller(association: Association) -> None:
    """Between two requests the second loop can miss its pause, take an answer, and drop it."""
    take = association.dimse.get_msg
    association.dimse.get_msg = lambda block=False: take(True) if block else (None, None)  # type: ignore[method-assign]


def _sleep_between_messages(association: Association) -> None:
    """The acceptor's second loop polls too. It now waits, and whatever concerns it wakes it."""
    messages = association.dimse.msg_queue

    def next_message(block: bool = False) -> Any:
        try:
            return messages.get(timeout=association.dimse_timeout if block else _QUIET_SECONDS)
        except queue.Empty:
            return None, None

    def wake(event: evt.Event) -> None:
        if not event.action.startswith(("DT", "AE")):  # a release, an abort or a close
            messages.put((None, None))
        if event.next_state == "Sta1" and association.requestor.primitive is None:
            association.dul.to_user_queue.put(None)  # type: ignore[arg-type]  # no request will come

    association.dimse.get_msg = next_message  # type: ignore[method-assign]
    association.bind(evt.EVT_FSM_TRANSITION, wake)


def stream_data_sets(
    association: Association, sink_for: Callable[[DIMSEMessage], io.BytesIO]
) -> None:
    """Each incoming data set is written to a sink of ours, instead of being held in memory."""
    dimse, receive = association.dimse, association.dimse.receive_primitive

    def receive_into_sink(primitive: Any) -> None:
        if dimse.message is None:
            dimse.message = DIMSEMessage()
            dimse.message.data_set = sink_for(dimse.message)
        receive(primitive)
        context_id, last = primitive.presentation_data_value_list[-1]
        if dimse.message and dimse.message.data_set and last[0] == 0:
            _copy_middle(association, context_id, dimse.message.data_set)

    dimse.receive_primitive = receive_into_sink  # type: ignore[method-assign]


def _copy_middle(association: Association, context_id: int, sink: io.BytesIO) -> None:
    """Stock code copies each PDU five times, and takes it through the state machine."""
    transport: Any = association.dul.socket
    connection = transport.socket
    try:
        while transport.ready and (fragment := transport.middle_fragment(context_id)):
            sink.write(fragment)
            association.dul._idle_timer.restart()
    except OSError:
        transport.event_queue.put("Evt17")
        with suppress(OSError):  # what follows is no longer the start of a PDU
            socket.socket.shutdown(connection, socket.SHUT_RD)


def silent_seconds(association: Association) -> float:
    return time.monotonic() - getattr(association.dul.socket, "last_traffic", time.monotonic())


class Acceptor:
    """Binds the port, and leaves accepting to the caller.

    Stock code shakes hands in the accepting thread, where one silent peer stops all others, and
    gives every connection a slot before it has said a word.
    """

    def __init__(
        self, entity: AE, address: tuple[str, int], handlers: list[evt.EventHandlerType]
    ) -> None:
        self._server: AssociationServer = entity.make_server(address, evt_handlers=handlers)
        assert self._server.socket
        self.listener: socket.socket = self._server.socket
        self.listener.listen(socket.SOMAXCONN)

    def serve(
        self, connection: socket.socket, address: Any, prepare: Callable[[Association], None]
    ) -> None:
        """Runs one association to its end, in the caller's thread."""

        class Handler(RequestHandler):
            def handle(self) -> None:
                association = self._create_association()
                evt.trigger(association, evt.EVT_CONN_OPEN, {"address": address})
                prepare(association)
                try:
                    association.run_reactor()
                finally:
                    association.dul.kill_dul()
                    association.dul.join()

        Handler(connection, address, self._server)
