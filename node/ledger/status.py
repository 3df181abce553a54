"""What an administrator asks of the ledger. No answer holds a patient identifier."""

from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from node.ledger.audit import Event, recent_events
from node.ledger.backlog import Faults, node_faults
from node.ledger.counts import arrival_counts
from node.ledger.database import reading
from node.ledger.tables import (
    UNDELIVERED,
    UNFINISHED,
    DeliveryState,
    Role,
    RunState,
    deliveries,
    runs,
)
from pipeline.base.verdict import Cause

DAY = 86400
_LISTED = 50


@dataclass(frozen=True)
class Queue:
    destination: str
    pending: int
    parked: int
    oldest_seconds: float | None
    problem: str


@dataclass(frozen=True)
class DeliveryStatus:
    case_id: str
    destination: str
    item: str
    state: str
    detail: str


@dataclass(frozen=True)
class Status:
    waiting: int
    oldest_seconds: float | None
    outcomes: dict[str, int]
    """Of the last day, as are `superseded` and `rejected`."""
    destinations: list[Queue]
    parked: list[DeliveryStatus]
    superseded: list[Event]
    rejected: list[Event]
    faults: Faults


def node_status(
    engine: sa.Engine, configured: Sequence[str], now: float, role: Role = Role.LIVE
) -> Status:
    outcomes, faults = arrival_counts(engine, now - DAY, role), node_faults(engine)
    superseded = recent_events(engine, "superseded", now - DAY)
    rejected = recent_events(engine, "rejected", now - DAY)
    unfinished = runs.c.state.in_(UNFINISHED)
    parked = deliveries.c.state == DeliveryState.PARKED
    with reading(engine) as db:
        waiting, oldest = db.execute(
            sa.select(sa.func.count(), sa.func.min(runs.c.queued_at)).where(unfinished)
        ).one()
        strays = db.scalars(
            sa.select(deliveries.c.destination)
            .where(deliveries.c.state.in_(UNDELIVERED))
            .distinct()
        )
        return Status(
            waiting=waiting,
            oldest_seconds=now - oldest if waiting else None,
            outcomes=outcomes,
            destinations=[_queue(db, name, now) for name in dict.fromkeys([*configured, *strays])],
            parked=_deliveries(db, parked),
            superseded=superseded,
            rejected=rejected,
            faults=faults,
        )


def deliveries_of(engine: sa.Engine, case_id: str) -> list[DeliveryStatus]:
    with reading(engine) as db:
        return _deliveries(db, deliveries.c.case_id == case_id)[::-1]


def failed_cases(engine: sa.Engine) -> list[str]:
    """Those that a fault of ours left with no assessment or no report, and that nothing replaced."""
    no_report = (runs.c.state == RunState.DONE) & (runs.c.fault != "")
    query = sa.select(runs.c.id).where(
        (runs.c.cause == Cause.FAILED) | no_report, runs.c.superseded_by.is_(None)
    )
    with reading(engine) as db:
        return list(db.scalars(query))


def _queue(db: sa.Connection, name: str, now: float) -> Queue:
    def those(state: DeliveryState) -> sa.ColumnElement[bool]:
        return (deliveries.c.state == state) & (deliveries.c.destination == name)

    pending, oldest, problem = db.execute(
        sa.select(
            sa.func.count(),
            sa.func.min(deliveries.c.waiting_since),
            sa.func.max(deliveries.c.detail),
        ).where(those(DeliveryState.PENDING))
    ).one()
    parked = db.scalar(sa.select(sa.func.count()).where(those(DeliveryState.PARKED))) or 0
    return Queue(name, pending, parked, now - oldest if pending else None, problem or "")


def _deliveries(db: sa.Connection, which: sa.ColumnElement[bool]) -> list[DeliveryStatus]:
    query = sa.select(*deliveries.c["case_id", "destination", "item", "state", "detail"]).where(
        which
    )
    return [
        DeliveryStatus(*row)
        for row in db.execute(query.order_by(deliveries.c.id.desc()).limit(_LISTED))
    ]
