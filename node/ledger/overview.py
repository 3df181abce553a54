"""Read-only questions to the ledger."""

from dataclasses import dataclass

import sqlalchemy as sa

from node.ledger.database import reading
from node.ledger.tables import CaseState, DeliveryState, cases, deliveries, results
from pipeline.verdict import Outcome


@dataclass(frozen=True)
class Finished:
    case_id: str
    attempt: int
    instance_uid: str
    outcome: Outcome
    reason: str
    probability: float | None


def finished_cases(engine: sa.Engine) -> list[Finished]:
    query = (
        sa.select(
            *cases.c["id", "attempt", "instance_uid"],
            *results.c["outcome", "reason", "probability"],
        )
        .select_from(cases.join(results))
        .order_by(cases.c.received_at)
    )
    with reading(engine) as db:
        return [
            Finished(
                row.id,
                row.attempt,
                row.instance_uid,
                Outcome(row.outcome),
                row.reason,
                row.probability,
            )
            for row in db.execute(query)
        ]


def is_idle(engine: sa.Engine) -> bool:
    """Every case has its result, and nothing waits in the outbox."""
    unfinished = sa.exists().where(cases.c.state.in_([CaseState.WAITING, CaseState.WORKING]))
    undelivered = sa.exists().where(deliveries.c.state == DeliveryState.PENDING)
    with reading(engine) as db:
        return not db.scalar(sa.select(unfinished | undelivered))
