"""A destination that takes C-STORE."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pydicom import uid
from pynetdicom import build_context, evt
from pynetdicom.association import Association
from pynetdicom.status import code_to_category

from node.case_files import object_file
from node.config import DicomDestination
from node.delivery.sender import Receipt, UnreachableError
from node.intake.spool import Spool
from node.ledger.deliveries import Parcel
from node.ledger.tables import DeliveryState
from node.network import application_entity, tune_socket

SENT_CLASSES = (
    uid.ComprehensiveSRStorage,
    uid.EnhancedSRStorage,
    uid.SecondaryCaptureImageStorage,
    uid.KeyObjectSelectionDocumentStorage,
)
SENT_SYNTAXES = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)

# PS3.8 9.3.4, by source and reason.
_REJECTIONS = {
    (1, 3): "rejected our AE title {ours}; add it to the PACS's known nodes",
    (1, 7): "does not answer to that AE title; check ae_title",
    (3, 1): "is congested",
    (3, 2): "has too many associations open",
}


class DicomSender:
    def __init__(self, destination: DicomDestination, our_ae_title: str, spool: Spool) -> None:
        self._destination, self._spool = destination, spool
        self._entity = application_entity(our_ae_title, destination.timeout_seconds)
        self._peer = f"{destination.ae_title}@{destination.host}:{destination.port}"

    def send(self, parcels: Sequence[Parcel]) -> Iterator[Receipt]:
        with self._association() as association:
            for parcel in parcels:
                receipt = self._store(association, parcel)
                yield receipt
                if not association.is_established:
                    return

    def _store(self, association: Association, parcel: Parcel) -> Receipt:
        file = self._spool.results(parcel.case_id, parcel.attempt) / object_file(parcel.item)
        try:
            status = association.send_c_store(file).get("Status")
        except ValueError:
            problem = (
                f'does not accept the SOP class of the {parcel.item}; enable it, or edit "objects"'
            )
        except OSError as error:
            return Receipt(
                parcel, DeliveryState.PENDING, f"the {parcel.item} cannot be read: {error.strerror}"
            )
        except RuntimeError:
            problem = "ended the association"
        else:
            if status is None:
                problem = "aborted, or did not answer in time"
            elif code_to_category(status) in ("Success", "Warning"):
                return Receipt(parcel, DeliveryState.STORED, f"status {status:04X}")
            else:
                problem = f"refused the {parcel.item} with status {status:04X}"
        return Receipt(parcel, DeliveryState.PENDING, f"{self._peer} {problem}")

    @contextmanager
    def _association(self) -> Iterator[Association]:
        destination = self._destination
        try:
            association = self._entity.associate(
                destination.host,
                destination.port,
                [build_context(sop_class, list(SENT_SYNTAXES)) for sop_class in SENT_CLASSES],
                destination.ae_title,
                evt_handlers=[(evt.EVT_CONN_OPEN, tune_socket)],
            )
        except OSError as error:
            raise UnreachableError(f"{self._peer} cannot be found: {error.strerror}") from error
        if not association.is_established:
            raise UnreachableError(f"{self._peer} {self._refusal(association)}")
        try:
            yield association
        finally:
            association.release()

    def _refusal(self, association: Association) -> str:
        answer = association.acceptor.primitive
        if association.is_rejected and answer:
            reason = _REJECTIONS.get((answer.result_source or 0, answer.diagnostic or 0))
            unknown = "rejected the association; check that it knows our AE title {ours}"
            return (reason or unknown).format(ours=self._entity.ae_title)
        if association.rejected_contexts:
            return (
                "accepts none of our SOP classes; enable Structured Reports and Secondary Capture"
            )
        return "does not answer; check that it runs, and its host and port"
