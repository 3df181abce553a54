"""The one unit of work: claim a case under a lease, process it, commit if the lease holds."""

import logging
import shutil
from pathlib import Path
from typing import Any

from pydicom import Dataset

from node.case_files import case_files, source_header
from node.config import Config
from node.delivery.plan import plan_deliveries
from node.durable import write_folder
from node.intake.spool import Spool
from node.ledger.cases import Cases, Completion, Lease
from pipeline.result import Case
from pipeline.triage import Pipeline
from pipeline.verdict import Outcome

log = logging.getLogger(__name__)

_LEASE_MARGIN_SECONDS = 30  # so that a hung worker is stopped before its case is taken from it


class Worker:
    def __init__(self, name: str, config: Config, pipeline: Pipeline, cases: Cases) -> None:
        self._name, self._config, self._pipeline, self._cases = name, config, pipeline, cases
        self._spool = Spool(config.node.data_dir)
        self._newest = False

    def warm_up(self) -> None:
        """Compile the kernel and fill the libraries' caches, so that no patient waits for that."""
        self._pipeline.exercise()
        case_files(
            self._pipeline.give_up("0", ""), Dataset(), self._config.results, always_picture=True
        )

    def work_once(self) -> bool:
        """False if nothing was waiting."""
        # Taking turns at both ends keeps a backlog from delaying today's patients.
        seconds = self._config.node.case_seconds + _LEASE_MARGIN_SECONDS
        lease = self._cases.claim(self._name, seconds, newest=self._newest)
        self._newest = lease is not None and not self._newest
        if lease is None:
            return False
        image = self._spool.image(lease.case_id)
        case, files = self._process(lease, image)
        folder = self._spool.results(lease.case_id, lease.attempt)
        write_folder(folder, files)
        verdict = case.verdict
        completion = Completion(
            verdict,
            case.out_of_distribution,
            self._measurements(case),
            plan_deliveries(self._config.destinations, verdict.outcome, files),
        )
        if not self._cases.finish(lease, completion):
            log.warning("case %s: its lease had passed to another worker", case.id)
            shutil.rmtree(folder)
            return True
        log.info(
            "case %s: %s in %.2f s. %s", case.id, verdict.outcome, case.seconds, verdict.reason
        )
        if verdict.outcome is Outcome.SKIPPED:
            image.unlink()
        return True

    def _process(self, lease: Lease, image: Path) -> tuple[Case, dict[str, bytes]]:
        limit = self._config.node.max_attempts
        if lease.crashes < limit:
            case = self._pipeline.run(image, lease.case_id)
        else:
            reason = f"The image could not be processed: it stopped or hung a worker {limit} times."
            case = self._pipeline.give_up(lease.case_id, reason)
        # If even saying so stopped a worker, the header is to blame, and no report can be made.
        header = source_header(image) if lease.crashes <= 2 * limit else None
        return case, case_files(case, header, self._config.results, always_picture=header is None)

    def _measurements(self, case: Case) -> dict[str, Any] | None:
        if not (signals := case.findings.signals):
            return None
        return {
            "size": self._pipeline.reference.size,
            "distance": signals.distance,
            "radiomics": dict(signals.radiomics),
        }
