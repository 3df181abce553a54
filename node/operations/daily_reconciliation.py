"""Reconciling once a day, inside the node."""

import logging
import threading
from datetime import datetime, time, timedelta

from node.config.reconcile import ReconcileSettings
from node.config.sections import Config
from node.intake.admission import Admission
from node.ledger.audit import recent_events
from node.ledger.database import sole
from node.operations.reconciliation import ACTION, Reconciler
from pipeline.base.errors import describe

log = logging.getLogger(__name__)

_PARTY = "daily"
_EVERY_SECONDS = 60
_AFTER_A_FAILURE_SECONDS = 1800


class DailyReconciliation:
    """A turn that was missed, while the node or the PACS was down, is made up for."""

    def __init__(self, config: Config, settings: ReconcileSettings, admission: Admission) -> None:
        self._cases, self._hour = admission.cases, settings.hour
        self._reconciler = Reconciler(config, settings, admission)

    def run(self, stop: threading.Event) -> None:
        pause = _EVERY_SECONDS
        while not stop.wait(pause):
            try:
                with sole(self._cases.engine, "reconciling") as alone:
                    if alone:
                        self.reconcile_if_due(stop)
                pause = _EVERY_SECONDS
            except Exception as error:
                log.error("the PACS cannot be reconciled with: %s", describe(error))
                pause = _AFTER_A_FAILURE_SECONDS

    def reconcile_if_due(self, stop: threading.Event) -> None:
        now = self._cases.clock()
        day = (datetime.fromtimestamp(now) - timedelta(hours=self._hour)).date()
        due = datetime.combine(day, time(self._hour)).timestamp()
        since_then = recent_events(self._cases.engine, ACTION, due)
        if any(event.party == _PARTY and event.at <= now for event in since_then):
            return
        done = self._reconciler.reconcile(_PARTY, stop)
        if not stop.is_set():
            level = logging.INFO if done.is_clean else logging.WARNING
            log.log(level, "reconciled. %s", " ".join([done.summary, *done.problems]))
