"""Deliberate settings for every DICOM connection. pynetdicom's defaults suit no hospital."""

import socket

from pynetdicom import AE, evt

from pipeline import product

MAX_PDU_BYTES = 2**20


def application_entity(ae_title: str, timeout: float) -> AE:
    entity = AE(ae_title)
    entity.implementation_version_name = f"ATCXR_{product.VERSION}"
    entity.maximum_pdu_size = MAX_PDU_BYTES
    entity.connection_timeout = entity.acse_timeout = timeout
    entity.dimse_timeout = entity.network_timeout = timeout
    return entity


def tune_socket(event: evt.Event) -> None:
    """For EVT_CONN_OPEN. Without a timeout, a peer that stalls inside a PDU holds us for good."""
    connection = event.assoc.dul.socket.socket  # type: ignore[union-attr]
    assert connection
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.settimeout(event.assoc.network_timeout)
