"""A destination that takes HL7 alerts over MLLP."""

import asyncio
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime

import hl7
from hl7.mllp import InvalidBlockError, open_hl7_connection
from pydicom import Dataset

from node.config.destinations import Hl7Destination
from node.delivery.alert_policy import AlertPolicy
from node.delivery.hl7_message import Alert, build_message
from node.delivery.sender import Receipt
from node.ledger.deliveries import Delivery
from node.ledger.tables import DeliveryState
from node.net.trouble import UnreachableError, connection_trouble
from node.storage.spool import TRACE, Spool
from pipeline.ingest.header import header_text
from pipeline.ingest.sources import source_header


class Hl7Sender:
    def __init__(self, destination: Hl7Destination, spool: Spool, policy: AlertPolicy) -> None:
        self._destination, self._spool, self._policy = destination, spool, policy
        self._peer = f"{destination.host}:{destination.port}"
        self._tls = destination.tls.context() if destination.tls else None

    def check(self) -> str:
        asyncio.run(self._exchange(None))
        return f"{self._peer} takes connections; no message was sent"

    def send(self, batch: Iterable[Delivery]) -> Iterator[Receipt]:
        for delivery in batch:
            header = source_header(self._spool.image(delivery.image_id)) or Dataset()
            if reason := self._policy.objection(delivery, header):
                yield Receipt(delivery, DeliveryState.WITHHELD, reason)
            else:
                yield self._send(delivery, header)

    def _send(self, delivery: Delivery, header: Dataset) -> Receipt:
        for keyword, words in (
            ("PatientID", "patient ID"),
            ("AccessionNumber", "accession number"),
        ):
            if not header_text(header, keyword):
                return Receipt(
                    delivery, DeliveryState.PARKED, f"the image has no {words} to match an order by"
                )
        try:
            alert = self._alert(delivery)
            message = build_message(alert, header, self._destination)
        except UnicodeEncodeError:
            return Receipt(
                delivery, DeliveryState.PARKED, "the header has letters that character_set lacks"
            )
        except OSError as error:
            return Receipt.refused(delivery, f"the trace cannot be read: {error.strerror}")
        try:
            code, answered, error_code = _acknowledgement(asyncio.run(self._exchange(message)))
        except (TimeoutError, EOFError, ConnectionError):
            return Receipt.again(delivery, f"{self._peer} closed, or did not acknowledge in time")
        except (hl7.HL7Exception, InvalidBlockError, LookupError, ValueError):
            return Receipt.again(delivery, f"{self._peer} answered with no HL7 acknowledgement")
        if answered != alert.control_id and (answered or code in ("AA", "CA")):
            return Receipt.again(delivery, f"{self._peer} acknowledged another message")
        match code:
            case "AA" | "CA":
                return Receipt(delivery, DeliveryState.STORED, f"{code}, control ID {answered}")
            case "AE" | "CE":
                problem = (
                    f"{self._peer} found an error in the message ({code}{error_code}); see its log"
                )
                return Receipt(delivery, DeliveryState.PARKED, problem)
            case "AR" | "CR":  # HL7 2.9.2.2: for reasons other than the content, so try again
                return Receipt.again(
                    delivery, f"{self._peer} rejected the message ({code}{error_code})"
                )
        return Receipt.again(
            delivery, f"{self._peer} answered with an unknown acknowledgement code"
        )

    def _alert(self, delivery: Delivery) -> Alert:
        trace = json.loads(
            (self._spool.results(delivery.case_id, delivery.attempt) / TRACE).read_bytes()
        )
        return Alert(
            control_id=delivery.case_id[:20],
            made_at=datetime.fromtimestamp(delivery.finished_at, UTC).astimezone(),
            outcome=delivery.outcome,
            urgency=delivery.urgency,
            headline=trace["headline"],
            probability=delivery.probability,
            comment=trace["text"],
        )

    async def _exchange(self, message: bytes | None) -> bytes:
        destination = self._destination
        name = (destination.tls.server_name or destination.host) if destination.tls else None
        try:
            async with asyncio.timeout(destination.timeout_seconds):
                reader, writer = await open_hl7_connection(
                    destination.host, destination.port, ssl=self._tls, server_hostname=name
                )
        except OSError as error:
            raise UnreachableError(f"{self._peer} {connection_trouble(error)}") from error
        try:
            if message is None:
                return b""
            async with asyncio.timeout(destination.timeout_seconds):
                writer.writeblock(message)
                await writer.drain()
                return bytes(await reader.readblock())
        except (TimeoutError, ConnectionError):
            raise
        except OSError as error:  # TLS 1.3 refuses a client's certificate only now
            raise UnreachableError(f"{self._peer} {connection_trouble(error)}") from error
        finally:
            writer.close()
            with suppress(OSError):
                await asyncio.wait_for(writer.wait_closed(), 1)


def _acknowledgement(block: bytes) -> tuple[str, str, str]:
    """MSA-1, MSA-2 and the number in ERR-3. An acknowledgement's text may name the patient."""
    answer = hl7.parse(block.decode("latin-1").replace("\r\n", "\r").replace("\n", "\r"))
    number = ""
    with suppress(LookupError):
        number = answer["ERR.F3"]
    return answer["MSA.F1"], answer["MSA.F2"], f", error {number[:3]}" if number.isdigit() else ""
