"""A sender that can stop anywhere, and a listening SCP to try it on."""

import socket
import struct
import threading
from contextlib import contextmanager

from pydicom import Dataset, uid
from pynetdicom.dsutils import encode

from node.config.sections import NodeSettings
from node.intake.scp import StorageScp
from node.threads import threads

DX = uid.DigitalXRayImageStorageForPresentation


class WatchedScp(StorageScp):
    """Tells a test when a connection's thread starts and ends."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.started, self.ended = threading.Semaphore(0), threading.Semaphore(0)

    def _serve(self, guest):
        self.started.release()
        try:
            super()._serve(guest)
        finally:
            self.ended.release()


@contextmanager
def listening(admission, **settings):
    scp = WatchedScp(NodeSettings(port=0, **settings), admission)
    with threads([scp.run]):
        yield scp


def connect(port, source="127.0.0.1"):
    return socket.create_connection(("127.0.0.1", port), 30, (source, 0))


def _item(kind, content):
    return struct.pack(">BxH", kind, len(content)) + content


def pdu(kind, content):
    return struct.pack(">BxL", kind, len(content)) + content


def read_pdu(connection):
    """Its type, or None at the end."""
    try:
        head = connection.recv(6, socket.MSG_WAITALL)
    except ConnectionResetError:
        return None
    left = int.from_bytes(head[2:])
    while left:
        left -= len(connection.recv(left))
    return head[0] if head else None


def association_request(called=b"ATCXR", calling=b"RAW"):
    syntaxes = _item(0x30, DX.encode()) + _item(0x40, uid.ImplicitVRLittleEndian.encode())
    return pdu(
        1,
        struct.pack(">H2x16s16s32x", 1, called.ljust(16), calling.ljust(16))
        + _item(0x10, b"1.2.840.10008.3.1.1.1")
        + _item(0x20, b"\1\0\0\0" + syntaxes)
        + _item(0x50, _item(0x51, struct.pack(">L", 16384)) + _item(0x52, b"1.2.3")),
    )


def associated(port, **titles):
    connection = connect(port)
    connection.sendall(association_request(**titles))
    assert read_pdu(connection) == 2
    return connection


def fragment(content, *, command=False, last=False):
    return pdu(4, struct.pack(">LBB", len(content) + 2, 1, command | last << 1) + content)


def store_command():
    command = Dataset()
    command.CommandGroupLength, command.AffectedSOPClassUID = 0, DX
    command.CommandField, command.MessageID, command.Priority = 1, 1, 0
    command.CommandDataSetType, command.AffectedSOPInstanceUID = 0, "1.2.3"
    return fragment(encode(command, True, True), command=True, last=True)
