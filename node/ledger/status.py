"""What an administrator asks of the ledger. No answer holds a patient identifier."""

from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from node.ledger.audit import Event, recent_events
from node.ledger.backlog import Faults, node_faults
from node.ledger.counts import arrival_counts
from node.ledger.database import reading
from node.ledger.deliveries import MISSED
from node.ledger.reading_order import unindexed
from node.ledger.removals import Removal, open_removals, removal_counts
from node.ledger.tables import (
    UNDELIVERED,
    UNFINISHED,
    DeliveryState,
    Role,
    RunState,
    deliveries,
    events,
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
    """The latest that still holds."""
    missed: int
    """The alerts that ran out of time in the last day."""
    to_remove: int
    """The replaced results that it may still show."""
    ready: bool
    """Nothing is parked, nothing has failed and waits, and it has taken an alert since any was missed."""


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
    missed: list[Event]
    """The alerts that ran out of time in the last day."""
    to_remove: list[Removal]
    """The oldest, up to 50. Each destination has the full count."""


def node_status(
    engine: sa.Engine, configured: Sequence[str], now: float, role: Role = Role.LIVE
) -> Status:
    outcomes, faults = arrival_counts(engine, now - DAY, role), node_faults(engine)
    superseded = recent_events(engine, "superseded", now - DAY)
    rejected = recent_events(engine, "rejected", now - DAY)
    missed = recent_events(engine, MISSED, now - DAY)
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
        counts = removal_counts(db)
        names = dict.fromkeys([*configured, *strays, *counts])
        return Status(
            waiting=waiting,
            oldest_seconds=now - oldest if waiting else None,
            outcomes=outcomes,
            destinations=[_queue(db, name, now, counts.get(name, 0)) for name in names],
            parked=_deliveries(db, parked),
            superseded=superseded,
            rejected=rejected,
            faults=faults,
            missed=missed,
            to_remove=open_removals(db, _LISTED),
        )


def destination_status(engine: sa.Engine, name: str, now: float) -> Queue:
    with reading(engine) as db:
        return _queue(db, name, now, removal_counts(db).get(name, 0))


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


def _queue(db: sa.Connection, name: str, now: float, to_remove: int) -> Queue:
    def those(*states: DeliveryState) -> sa.ColumnElement[bool]:
        return deliveries.c.state.in_(states) & (deliveries.c.destination == name)

    pending, oldest = db.execute(
        sa.select(sa.func.count(), sa.func.min(deliveries.c.waiting_since)).where(
            those(DeliveryState.PENDING)
        )
    ).one()
    parked = db.scalar(sa.select(sa.func.count()).where(those(DeliveryState.PARKED))) or 0
    when = sa.func.coalesce(deliveries.c.settled_at, deliveries.c.noted_at, deliveries.c.due_at)
    failures = db.execute(
        sa.select(when, deliveries.c.detail)
        .where(those(*UNDELIVERED), deliveries.c.detail != "")
        .order_by(when.desc())
        .limit(1)
    ).all()
    missed, latest_miss = _missed(db, name, now)
    _, problem = max([*map(tuple, failures), *latest_miss], default=(0, ""))
    waited = max(now - oldest, 0) if pending else None
    return Queue(name, pending, parked, waited, problem, missed, to_remove, not (parked or problem))


def _missed(db: sa.Connection, name: str, now: float) -> tuple[int, list[tuple[float, str]]]:
    """Their count; and the time and cause of the latest, unless an alert got through after it."""
    theirs = events.c.party == name
    misses = theirs & (events.c.action == MISSED) & (events.c.at > now - DAY)
    count, last_id = db.execute(
        sa.select(sa.func.count(), sa.func.max(unindexed(events.c.id))).where(misses)
    ).one()
    if not count:
        return 0, []
    stored = unindexed(events.c.action) == DeliveryState.STORED
    if db.scalar(sa.select(sa.exists().where(events.c.id > last_id, theirs, stored))):
        return count, []
    at, detail = db.execute(
        sa.select(*events.c["at", "detail"]).where(events.c.id == last_id)
    ).one()
    return count, [(at, detail)]


def _deliveries(db: sa.Connection, which: sa.ColumnElement[bool]) -> list[DeliveryStatus]:
    query = sa.select(*deliveries.c["case_id", "destination", "item", "state", "detail"]).where(
        which
    )
    return [
        DeliveryStatus(*row)
        for row in db.execute(query.order_by(deliveries.c.id.desc()).limit(_LISTED))
    ]
