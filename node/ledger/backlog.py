"""What waits for a worker."""

import sqlalchemy as sa

from node.ledger.database import reading
from node.ledger.tables import UNFINISHED, CaseState, DeliveryState, cases, deliveries, results


def is_idle(engine: sa.Engine) -> bool:
    """Every case has its result, and nothing waits in the outbox."""
    unfinished = sa.exists().where(cases.c.state.in_(UNFINISHED))
    undelivered = sa.exists().where(deliveries.c.state == DeliveryState.PENDING)
    with reading(engine) as db:
        return not db.scalar(sa.select(unfinished | undelivered))


def claimable(engine: sa.Engine, now: float, most: int) -> int:
    """Cases that wait, or whose lease has run out."""
    lapsed = (cases.c.state == CaseState.WORKING) & (cases.c.lease_until < now)
    some = sa.select(cases.c.id).where((cases.c.state == CaseState.WAITING) | lapsed).limit(most)
    with reading(engine) as db:
        return db.scalar(sa.select(sa.func.count()).select_from(some.subquery())) or 0


def is_stalled(engine: sa.Engine, since: float) -> bool:
    unfinished = cases.c.state.in_(UNFINISHED)
    overdue = sa.exists().where(unfinished, cases.c.received_at < since)
    with reading(engine) as db:
        return bool(
            db.scalar(sa.select(overdue & ~sa.exists().where(results.c.finished_at >= since)))
        )


def unfinished(engine: sa.Engine) -> tuple[int, int]:
    """How many live cases, and how many past ones, have no result yet."""
    query = sa.select(sa.func.count().filter(~cases.c.past), sa.func.count().filter(cases.c.past))
    with reading(engine) as db:
        live, past = db.execute(query.where(cases.c.state.in_(UNFINISHED))).one()
    return live, past
