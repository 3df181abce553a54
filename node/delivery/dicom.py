"""A destination that takes C-STORE."""

import time
from collections.abc import Iterable, Iterator

from pydicom import Dataset, dcmread, uid
from pydicom.errors import InvalidDicomError
from pynetdicom.association import Association
from pynetdicom.status import code_to_category

from dicom_out.options import Kind, ResultOptions
from node.config.destinations import DicomDestination
from node.delivery.sender import Receipt, UnreachableError
from node.delivery.stored_object import stored_object
from node.ledger.deliveries import Parcel
from node.ledger.tables import DeliveryState
from node.net.association import Caller
from node.net.entity import STUDY_ROOT_FIND, VERIFICATION
from node.storage.spool import Spool, object_file
from pipeline.base.errors import describe

SENT_CLASSES = (
    uid.ComprehensiveSRStorage,
    uid.EnhancedSRStorage,
    uid.SecondaryCaptureImageStorage,
    uid.KeyObjectSelectionDocumentStorage,
)
# Processing failure and resource limitation (PS3.7 C). Out of resources, A7xx, passes too.
_PASSING_FAILURES = (0x0110, 0x0213)


class DicomSender:
    def __init__(
        self, destination: DicomDestination, our_ae_title: str, spool: Spool, options: ResultOptions
    ) -> None:
        self._destination, self._spool, self._options = destination, spool, options
        self._caller = Caller(destination, our_ae_title)
        self._peer = self._caller.name
        self._queries = [STUDY_ROOT_FIND] if destination.wait_for_source_seconds else []

    def check(self) -> str:
        wanted = [
            self._options.sop_class(kind) for kind in self._destination.objects
        ] + self._queries
        with self._caller.association([VERIFICATION, *wanted]) as association:
            accepted = {context.abstract_syntax for context in association.accepted_contexts}
            echoed = VERIFICATION in accepted and association.send_c_echo().get("Status") == 0
        if refused := [sop_class.name for sop_class in wanted if sop_class not in accepted]:
            raise UnreachableError(
                f"{self._peer} does not accept {' or '.join(refused)}; enable that there, or edit "
                "objects, results.report_class or wait_for_source_seconds"
            )
        return (
            f"{self._peer} accepts our SOP classes, and {'answers' if echoed else 'has no'} C-ECHO"
        )

    def send(self, parcels: Iterable[Parcel]) -> Iterator[Receipt]:
        with self._caller.association([*SENT_CLASSES, *self._queries]) as association:
            for parcel in parcels:
                if not association.accepted_contexts:
                    yield self._unwanted(parcel)
                    continue
                try:
                    yield self._hold(association, parcel) or self._store(association, parcel)
                except (OSError, InvalidDicomError) as error:
                    yield Receipt.refused(
                        parcel, f"the {parcel.item} cannot be read: {describe(error)}"
                    )
                except RuntimeError:
                    yield Receipt.again(parcel, f"{self._peer} ended the association")
                if not association.is_established:
                    return

    def _store(self, association: Association, parcel: Parcel) -> Receipt:
        dataset = stored_object(self._spool, parcel)
        try:
            status = association.send_c_store(dataset).get("Status")
        except ValueError:
            return self._unwanted(parcel)
        if status is None:
            return Receipt.again(parcel, f"{self._peer} aborted, or did not answer in time")
        if code_to_category(status) in ("Success", "Warning") or status >> 12 == 0xB:
            return Receipt(
                parcel, DeliveryState.STORED, f"status {status:04X}, as {dataset.SOPInstanceUID}"
            )
        passing = status >> 8 == 0xA7 or status in _PASSING_FAILURES
        problem = f"{self._peer} refused the {parcel.item} with status {status:04X}"
        return (Receipt.again if passing else Receipt.refused)(parcel, problem)

    def _unwanted(self, parcel: Parcel) -> Receipt:
        problem = (
            f'does not accept the SOP class of the {parcel.item}; enable it, or edit "objects"'
        )
        return Receipt.refused(parcel, f"{self._peer} {problem}")

    def _hold(self, association: Association, parcel: Parcel) -> Receipt | None:
        """Keeps our object from being the one that creates the study."""
        patience = self._destination.wait_for_source_seconds
        if not patience or not (problem := self._source_problem(association, parcel)):
            return None
        waited = time.time() - max(parcel.finished_at, parcel.waiting_since)
        if waited < patience:
            wait = min(max(waited / 4, 0.5), 30, patience - waited)
            return Receipt(
                parcel, DeliveryState.PENDING, f"{self._peer} {problem}", wait_seconds=wait
            )
        if self._destination.without_source == "send":
            return None
        return Receipt(
            parcel, DeliveryState.PARKED, f"after {patience:g} seconds, {self._peer} {problem}"
        )

    def _source_problem(self, association: Association, parcel: Parcel) -> str | None:
        report = dcmread(
            self._spool.results(parcel.case_id, parcel.attempt) / object_file(Kind.REPORT)
        )
        series = report.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence[0]
        query = Dataset()
        query.QueryRetrieveLevel = "IMAGE"
        query.StudyInstanceUID = report.StudyInstanceUID
        query.SeriesInstanceUID = series.SeriesInstanceUID
        query.SOPInstanceUID = series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID
        try:
            answers = list(association.send_c_find(query, STUDY_ROOT_FIND))
        except ValueError:
            answers = []
        if any(
            found and found.get("SOPInstanceUID") == query.SOPInstanceUID for _, found in answers
        ):
            return None
        if answers and answers[-1][0].get("Status") == 0:
            return "does not hold the source image"
        return "does not answer our C-FIND; allow our AE title to query it"
