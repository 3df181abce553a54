"""A run as the lists and the JSON API show it. These fields are promised to users."""

from dataclasses import dataclass
from typing import Self

from node.ledger.records import RunRecord
from node.ledger.tables import Role
from pipeline.base.verdict import Cause, Outcome, Urgency


@dataclass(frozen=True)
class FindingResult:
    outcome: Outcome
    label: bool | None
    probability: float | None
    reason: str
    cause: Cause


@dataclass(frozen=True)
class Listed:
    case_id: str
    received_at: float
    """When the film first arrived, in seconds since 1970. A correction or a reprocess keeps it."""
    patient_id: str
    issuer: str | None
    """Of the patient ID. None if an earlier release stored the case, and its files were gone."""
    accession: str
    study_uid: str
    sender: str
    device: str
    role: Role
    shadow: bool
    """Nothing is sent for it."""
    past: bool
    """`atcxr backfill` fetched it."""
    superseded_by: str | None
    outcome: Outcome | None
    """Of the bundle's first finding, as the next three are. None while it waits for a worker."""
    reason: str | None
    label: bool | None
    probability: float | None
    urgency: Urgency | None
    findings: dict[str, FindingResult]
    lead_finding: str | None
    """The most urgent of `findings`."""
    out_of_distribution: bool | None
    reviewed: bool

    @classmethod
    def of(cls, run: RunRecord, **more: object) -> Self:
        """`more` are the fields of a subclass."""
        first = run.first_verdict
        return cls(
            case_id=run.id,
            received_at=run.received_at,
            patient_id=run.patient_id,
            issuer=run.known_issuer,
            accession=run.accession,
            study_uid=run.study_uid,
            sender=run.sender,
            device=run.device,
            role=run.role,
            shadow=run.role is not Role.LIVE,
            past=run.role is Role.BACKFILL,
            superseded_by=run.superseded_by,
            outcome=first.outcome if first else None,
            reason=first.reason if first else None,
            label=first.label if first else None,
            probability=first.probability if first else None,
            urgency=run.urgency,
            findings={
                key: FindingResult(v.outcome, v.label, v.probability, v.reason, v.cause)
                for key, v in run.verdicts.items()
            },
            lead_finding=run.lead_finding,
            out_of_distribution=run.out_of_distribution,
            reviewed=run.reviewed,
            **more,
        )

    @property
    def lead(self) -> FindingResult | None:
        return self.findings[self.lead_finding] if self.lead_finding else None


@dataclass(frozen=True)
class ListedStudy(Listed):
    """A study, as the image that gives it its priority."""

    other_images: list[Listed]
