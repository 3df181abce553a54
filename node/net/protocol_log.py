"""The DICOM messages that are exchanged with one peer, in both directions.

Only named fields are logged: never a data set, an instance's UID, a peer's comment or a user.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydicom.uid import UID
from pynetdicom import evt, pdu
from pynetdicom.association import Association

log = logging.getLogger(__name__)

_NUMBERS = (
    *("MessageID", "MessageIDBeingRespondedTo", "NumberOfRemainingSuboperations"),
    *("NumberOfCompletedSuboperations", "NumberOfFailedSuboperations"),
)
_RESULTS = ("accepted", "rejected by the user", "rejected", "class refused", "syntax refused")


@contextmanager
def protocol_log(peer: str | None) -> Iterator[None]:
    """Switches the log on for this AE title or IP address."""

    def concerns_peer(record: logging.LogRecord) -> bool:
        return peer is not None and peer.strip().upper() in getattr(record, "peer", ())

    log.addFilter(concerns_peer)
    log.setLevel(logging.DEBUG if peer else logging.INFO)
    try:
        yield
    finally:
        log.setLevel(logging.INFO)
        log.removeFilter(concerns_peer)


def follow(association: Association) -> None:
    if log.level == logging.DEBUG:
        association.bind(evt.EVT_PDU_RECV, _log_pdu, ["from"])
        association.bind(evt.EVT_PDU_SENT, _log_pdu, ["to"])
        association.bind(evt.EVT_DIMSE_RECV, _log_message, ["from"])
        association.bind(evt.EVT_DIMSE_SENT, _log_message, ["to"])
        association.bind(evt.EVT_FSM_TRANSITION, _log_trouble)


def _write(association: Association, direction: str, what: str, title: str = "") -> None:
    peer = association.requestor if association.is_acceptor else association.acceptor
    title, address = title or peer.ae_title, str(peer.address)
    names = (title.strip().upper(), address.upper())
    log.debug("%s %s@%s:%s: %s", direction, title, address, peer.port, what, extra={"peer": names})


def _log_pdu(event: evt.Event, direction: str) -> None:
    unit: Any = event.pdu
    if not isinstance(unit, pdu.P_DATA_TF):
        # An acceptor learns its peer's title only from this request.
        caller = unit.calling_ae_title if isinstance(unit, pdu.A_ASSOCIATE_RQ) else ""
        for line in _lines(unit):
            _write(event.assoc, direction, line, caller if direction == "from" else "")


def _lines(unit: Any) -> Iterator[str]:
    name = type(unit).__name__.replace("_", "-").replace("ABORT-RQ", "ABORT")
    if isinstance(unit, pdu.A_ASSOCIATE_RQ | pdu.A_ASSOCIATE_AC):
        yield from _negotiation(name, unit)
    elif isinstance(unit, pdu.A_ASSOCIATE_RJ | pdu.A_ABORT_RQ):
        yield f"{name}, source {unit.source}, reason {unit.reason_diagnostic}"
    else:
        yield name


def _negotiation(name: str, unit: Any) -> Iterator[str]:
    about = unit.user_information
    yield (
        f"{name}, {unit.calling_ae_title} calls {unit.called_ae_title}, implementation "
        f"{about.implementation_class_uid} {about.implementation_version_name}, "
        f"largest PDU {about.maximum_length}"
    )
    for item in unit.presentation_context:
        if isinstance(unit, pdu.A_ASSOCIATE_RQ):
            syntaxes = ", ".join(syntax.name for syntax in item.transfer_syntax)
            yield f"context {item.context_id}: {item.abstract_syntax.name}, as {syntaxes}"
        else:
            result = _RESULTS[item.result] if item.result < len(_RESULTS) else item.result
            syntax = f", as {item.transfer_syntax.name}" if item.result == 0 else ""
            yield f"context {item.context_id}: {result}{syntax}"


def _log_message(event: evt.Event, direction: str) -> None:
    message: Any = event.message
    command, parts = message.command_set, [type(message).__name__.replace("_", "-")]
    if sop_class := command.get("AffectedSOPClassUID"):
        parts.append(UID(sop_class).name)
    parts += [f"{key} {command.get(key)}" for key in _NUMBERS if command.get(key) is not None]
    if (status := command.get("Status")) is not None:
        parts.append(f"status {status:04X}")
    _write(event.assoc, direction, ", ".join(parts))


def _log_trouble(event: evt.Event) -> None:
    words = {"Evt17": "the connection closed", "Evt19": "a message that is not valid DICOM"}
    if what := words.get(event.fsm_event):
        _write(event.assoc, "from", what)
