"""The one unit of work: claim a case under a lease, process it, commit if the lease holds."""

import logging
import math
import shutil
from pathlib import Path
from typing import Any

from pydicom import Dataset

from dicom_out.options import Kind
from node.config.sections import Config
from node.ledger.backlog import claimable
from node.ledger.cases import Cases, Completion, Lease
from node.ledger.overview import case_row
from node.logs import about
from node.results.files import case_files
from node.results.plan import plan_deliveries
from node.storage.durable import write_folder
from node.storage.spool import Spool, object_file
from pipeline.base.errors import ImageError, describe
from pipeline.base.verdict import Cause, Outcome, Screening, Status
from pipeline.ingest.header import header_text
from pipeline.ingest.sources import open_source, source_header
from pipeline.results.run import Run
from pipeline.routing.evidence import Action
from pipeline.triage import Pipeline

log = logging.getLogger(__name__)

_READ_ATTEMPTS = 20
_LEASE_MULTIPLE = 1.25  # so that a hung worker is stopped before its case is taken from it


class Worker:
    def __init__(
        self, name: str, config: Config, pipeline: Pipeline, cases: Cases, past_only: bool = False
    ) -> None:
        self._name, self._config, self._pipeline, self._cases = name, config, pipeline, cases
        self._spool = Spool(config.node.data_dir)
        self._newest, self._past_only = False, past_only

    def warm_up(self) -> None:
        """Compile the kernel and fill the libraries' caches, so that no patient waits for that."""
        self._pipeline.exercise()
        case = self._pipeline.unseen("0", Screening(Status.NOT_ASSESSED, Cause.VIEW_MISMATCH))
        case_files(case, Dataset(), self._config.results)

    def work_once(self) -> bool:
        """False if nothing was waiting."""
        # Taking turns at both ends keeps a backlog from delaying today's patients.
        seconds = self._config.node.case_seconds * _LEASE_MULTIPLE
        lease = self._cases.claim(
            self._name, seconds, newest=self._newest, past_only=self._past_only
        )
        self._newest = lease is not None and not self._newest
        if lease is None:
            return False
        image = self._spool.image(lease.case_id)
        case = self._judge(lease, image)
        files = self._files(lease, case, image)
        folder = self._spool.results(lease.case_id, lease.attempt)
        write_folder(folder, files)
        verdict, radiograph = case.lead, case.radiograph
        completion = Completion(
            verdict,
            case.out_of_distribution,
            self._measurements(case),
            list(plan_deliveries(self._config, lease, verdict.outcome, files)),
            radiograph.digest if radiograph else None,
            self._config.is_shadowed(lease.sender),
            self._pipeline.calibration.name,
        )
        if not self._cases.finish(lease, completion):
            log.warning("its lease had passed to another worker", extra=about(case.id))
            shutil.rmtree(folder)
            return True
        log.info(
            "%s in %.2f s. %s", verdict.outcome, case.seconds, verdict.reason, extra=about(case.id)
        )
        for step in (s for each in case.assessments.values() for s in each.decision.steps):
            if fault := step.choice.fault or (
                step.action == Action.VLM and step.known.vlm and step.known.vlm.fault
            ):
                log.warning("a language model was passed over: %s", fault, extra=about(case.id))
        if verdict.outcome is Outcome.SKIPPED:
            image.unlink(missing_ok=True)
        return True

    def has_more(self) -> bool:
        return bool(claimable(self._cases.engine, self._cases.clock(), 1))

    def _judge(self, lease: Lease, image: Path) -> Run:
        rules = self._config.triage.eligibility
        rules = rules.for_past_studies() if lease.past else rules
        if rules.leaves_out(lease.sender):
            reason = "The config leaves out this sender's images."
            return self._pipeline.unseen(
                lease.case_id, Screening(Status.SKIPPED, Cause.OTHER_SENDER, reason)
            )
        try:
            with image.open("rb") as file:
                file.read(1)
        except OSError as error:
            if lease.attempt < _READ_ATTEMPTS:  # a shared folder can come back
                raise
            reason = f"The image could not be read from the spool: {describe(error)}."
            return self._pipeline.unseen(
                lease.case_id, Screening(Status.NOT_ASSESSED, Cause.FAILED, reason)
            )
        if lease.crashes >= (limit := self._config.node.max_attempts):
            reason = f"The image could not be processed: it stopped or hung a worker {limit} times."
            return self._pipeline.unseen(
                lease.case_id, Screening(Status.NOT_ASSESSED, Cause.FAILED, reason)
            )
        if lease.may_repeat and lease.predecessor_id and self._repeats(image, lease.predecessor_id):
            reason = f"It is the image of case {lease.predecessor_id}, in another transfer syntax."
            return self._pipeline.unseen(
                lease.case_id, Screening(Status.SKIPPED, Cause.REPEAT, reason)
            )
        return self._pipeline.run(image, lease.case_id, rules=rules)

    def _repeats(self, image: Path, earlier_id: str) -> bool:
        """A copy that cannot be read must not replace an original that can."""
        earlier = case_row(self._cases.engine, earlier_id)
        judged = earlier and earlier.outcome
        known = (
            earlier.pixels_sha256 if earlier and judged else _digest(self._spool.image(earlier_id))
        )
        return known is not None and _digest(image) in (known, None)

    def _files(self, lease: Lease, case: Run, image: Path) -> dict[str, bytes]:
        options = self._config.results
        # If even a report of failure has stopped workers, the header is to blame.
        header = (
            source_header(image) if lease.crashes <= 2 * self._config.node.max_attempts else None
        )
        try:
            sorts = any(d.kind == "folder" for d in self._config.destinations)
            predecessor = self._earlier_report(lease, header)
            return case_files(
                case,
                header,
                options,
                predecessor,
                always_picture=header is None,
                for_browsing=sorts,
            )
        except Exception as error:
            log.error("no result object can be made: %s", describe(error), extra=about(case.id))
            return case_files(case, None, options, always_picture=True)

    def _earlier_report(self, lease: Lease, header: Dataset | None) -> Dataset | None:
        """A report never points into another patient's or another study's record."""
        earlier = (
            case_row(self._cases.engine, lease.predecessor_id) if lease.predecessor_id else None
        )
        while earlier and header and not earlier.shadow:
            folder = self._spool.results(earlier.id, earlier.attempt)
            if report := source_header(folder / object_file(Kind.REPORT)):
                keys = ("PatientID", "IssuerOfPatientID", "StudyInstanceUID")
                same = all(header_text(report, key) == header_text(header, key) for key in keys)
                return report if same else None
            earlier = (
                case_row(self._cases.engine, earlier.predecessor_id)
                if earlier.predecessor_id
                else None
            )
        return None

    def _measurements(self, case: Run) -> dict[str, Any] | None:
        if not (signals := case.signals):
            return None
        return {
            "size": self._pipeline.calibration.reference.size,
            "distance": signals.distance,
            # JSON has no NaN, and a missing feature takes the reference's mean.
            "radiomics": {
                name: value for name, value in signals.radiomics.items() if math.isfinite(value)
            },
        }


def _digest(image: Path) -> str | None:
    try:
        return open_source(image).render().digest
    except ImageError:
        return None
