"""Whether an alert is worth a radiologist's attention."""

from dataclasses import dataclass

from pydicom import Dataset

from node.config.destinations import Hl7Destination
from node.ledger.deliveries import Deliveries, Parcel
from node.ledger.overview import outcome_counts
from pipeline.base.verdict import Outcome
from pipeline.ingest.header import taken_at

UNCALIBRATED = "the node has no site profile; run atcxr calibrate, or set allow_uncalibrated = true"


@dataclass(frozen=True)
class AlertPolicy:
    destination: Hl7Destination
    deliveries: Deliveries
    site_calibrated: bool

    def objection(self, parcel: Parcel, header: Dataset) -> str | None:
        rules, now = self.destination, self.deliveries.clock()
        taken = taken_at(header)
        if not (self.site_calibrated or rules.allow_uncalibrated):
            return UNCALIBRATED
        if taken and now - taken.timestamp() > rules.max_film_age_hours * 3600:
            return f"the film was taken more than {rules.max_film_age_hours:g} hours ago"
        if now - parcel.waiting_since > rules.max_wait_seconds:
            return f"the alert waited more than {rules.max_wait_seconds:g} seconds"
        if self.deliveries.sent_for_study(rules.name, parcel) & {Outcome.POSITIVE, parcel.outcome}:
            return "the study already has an alert of this priority or a higher one"
        if parcel.outcome is Outcome.ABSTAIN and self._is_surge(parcel.finished_at):
            return "there is a surge of abstains; check the sending device, or calibrate again"
        return None

    def _is_surge(self, moment: float) -> bool:
        counts = outcome_counts(
            self.deliveries.engine, moment - self.destination.surge_seconds, moment
        )
        accepted = counts[Outcome.POSITIVE] + counts[Outcome.NEGATIVE]
        return counts[Outcome.ABSTAIN] > max(self.destination.surge_abstains, accepted)
