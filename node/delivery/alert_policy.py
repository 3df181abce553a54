"""Whether an alert is worth a radiologist's attention."""

from dataclasses import dataclass

from pydicom import Dataset

from node.config.destinations import Hl7Destination
from node.config.warnings import UNCALIBRATED
from node.ledger.counts import live_results
from node.ledger.deliveries import Deliveries, Delivery
from pipeline.base.verdict import Outcome, Urgency
from pipeline.ingest.header import taken_at


@dataclass(frozen=True)
class AlertPolicy:
    destination: Hl7Destination
    deliveries: Deliveries
    site_calibrated: bool

    def objection(self, delivery: Delivery, header: Dataset) -> str | None:
        rules, now = self.destination, self.deliveries.clock()
        taken = taken_at(header)
        if not (self.site_calibrated or rules.allow_uncalibrated):
            return UNCALIBRATED
        if taken and now - taken.timestamp() > rules.max_film_age_hours * 3600:
            return f"the film was taken more than {rules.max_film_age_hours:g} hours ago"
        if now - delivery.waiting_since > rules.max_wait_seconds:
            return f"the alert waited more than {rules.max_wait_seconds:g} seconds"
        if (sent := self.deliveries.sent_for_study(delivery)) and sent >= delivery.urgency:
            return "the study already has an alert of this priority or a higher one"
        if delivery.outcome is Outcome.ABSTAIN and self._is_surge(delivery.finished_at):
            return "there is a surge of abstains; check the sending device, or calibrate again"
        return None

    def _is_surge(self, moment: float) -> bool:
        since = moment - self.destination.surge_seconds
        counts = live_results(self.deliveries.engine, since, moment)
        abstains = counts.pop((Urgency.REVIEW, Outcome.ABSTAIN), 0)
        unjudged = (Outcome.NOT_ASSESSED, Outcome.SKIPPED)
        others = sum(count for (_, outcome), count in counts.items() if outcome not in unjudged)
        return abstains > max(self.destination.surge_abstains, others)
