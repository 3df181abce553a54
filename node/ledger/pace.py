"""How much the node gets through, and how quickly."""

from dataclasses import dataclass

import sqlalchemy as sa

from node.ledger.database import reading
from node.ledger.reading_order import unindexed
from node.ledger.tables import DeliveryState, Role, deliveries, runs

_LATEST = 500


@dataclass(frozen=True)
class Latency:
    """In seconds from an image's arrival, over the latest 500 of the last day."""

    p50: float
    p99: float


@dataclass(frozen=True)
class Pace:
    by_hour: list[int]
    """Images finished in each of the last 24 hours, the latest first."""
    to_verdict: Latency | None
    to_first_delivery: Latency | None


def pace(engine: sa.Engine, now: float) -> Pace:
    today = runs.c.finished_at > now - 86400
    hour = sa.func.floor((now - runs.c.finished_at) / 3600).label("hour")
    stored = sa.select(sa.func.min(deliveries.c.settled_at)).where(
        deliveries.c.case_id == runs.c.id, unindexed(deliveries.c.state) == DeliveryState.STORED
    )
    latest = (
        sa.select(
            runs.c.finished_at - runs.c.queued_at,
            stored.scalar_subquery() - runs.c.queued_at,
        )
        .where(today, unindexed(runs.c.role) != Role.BACKFILL)
        .order_by(runs.c.finished_at.desc())
        .limit(_LATEST)
    )
    with reading(engine) as db:
        hours = db.execute(sa.select(hour, sa.func.count()).where(today).group_by(hour))
        counts = {int(ago): count for ago, count in hours}
        times = db.execute(latest).all()
    return Pace(
        [counts.get(ago, 0) for ago in range(24)],
        _latency([row[0] for row in times]),
        _latency([row[1] for row in times if row[1] is not None]),
    )


def _latency(seconds: list[float]) -> Latency | None:
    ranked = sorted(seconds)
    return Latency(ranked[len(ranked) // 2], ranked[len(ranked) * 99 // 100]) if ranked else None
