"""Recent runs, counted by the outcome of their lead finding."""

from collections import Counter

import sqlalchemy as sa

from node.ledger.database import reading
from node.ledger.reading_order import PLACES, live, places
from node.ledger.tables import Role, runs
from pipeline.base.verdict import Outcome, Urgency


def live_results(
    engine: sa.Engine, since: float, until: float
) -> Counter[tuple[Urgency | None, Outcome | None]]:
    """The live runs that finished between those times."""
    query = (
        sa.select(runs.c.priority, sa.func.count())
        .where(runs.c.finished_at.between(since, until), live())
        .group_by(runs.c.priority)
    )
    with reading(engine) as db:
        return Counter({PLACES[priority]: count for priority, count in db.execute(query)})


def arrival_counts(engine: sa.Engine, since: float, role: Role) -> dict[str, int]:
    """The finished images that first arrived since then."""
    query = (
        sa.select(runs.c.priority, sa.func.count())
        .where(runs.c.role == role, runs.c.priority.in_(places(list(Outcome))))
        .where(runs.c.received_at >= since, runs.c.superseded_by.is_(None))
        .group_by(runs.c.priority)
        .order_by(runs.c.priority)
    )
    counts: Counter[str] = Counter()
    with reading(engine) as db:
        for priority, count in db.execute(query):
            counts[str(PLACES[priority][1])] += count
    return dict(counts)
