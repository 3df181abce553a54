"""What the ledger knows of the films that a PACS lists."""

from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from node.ledger.audit import Event, record
from node.ledger.database import reading
from node.ledger.reading_order import live, unindexed
from node.ledger.tables import (
    UNDELIVERED,
    DeliveryState,
    Role,
    deliveries,
    images,
    runs,
    studies,
)

_OF_A_STUDY = runs.join(images).join(studies)


@dataclass(frozen=True)
class Result:
    """One object of a standing live run, which was stored at a destination or is still to be."""

    id: int
    case_id: str
    attempt: int
    item: str
    stored: bool


def received_instances(engine: sa.Engine, study_uid: str) -> set[str]:
    """A replaced image counts, so that it is not fetched back. One that a backfill fetched does not."""
    query = (
        sa.select(images.c.instance_uid)
        .select_from(_OF_A_STUDY)
        .where(studies.c.study_uid == study_uid)
        .where(unindexed(runs.c.role).in_((Role.LIVE, Role.SHADOW)))
    )
    with reading(engine) as db:
        return set(db.scalars(query))


def results_for(engine: sa.Engine, study_uid: str, destinations: Collection[str]) -> list[Result]:
    state = unindexed(deliveries.c.state)
    query = (
        sa.select(deliveries.c.id, runs.c.id, runs.c.attempt, deliveries.c.item)
        .add_columns(state == DeliveryState.STORED)
        .select_from(_OF_A_STUDY.join(deliveries))
        .where(studies.c.study_uid == study_uid, live())
        .where(deliveries.c.destination.in_(destinations))
        .where(state.in_((DeliveryState.STORED, *UNDELIVERED)))
    )
    with reading(engine) as db:
        return [Result(*row) for row in db.execute(query.order_by(deliveries.c.id))]


def send_again(engine: sa.Engine, now: float, result: Result, user: str) -> bool:
    """False if its run has been replaced meanwhile."""
    standing = sa.exists().where(runs.c.id == result.case_id, live())
    update = (
        deliveries.update()
        .where(deliveries.c.id == result.id, deliveries.c.state == DeliveryState.STORED, standing)
        .values(state=DeliveryState.PENDING, failures=0, refusals=0, settled_at=None)
        .values(due_at=now, waiting_since=now, detail="the PACS no longer has it")
        .values(offered_at=sa.func.coalesce(deliveries.c.offered_at, deliveries.c.settled_at))
    )
    with engine.begin() as db:
        if destination := db.scalar(update.returning(deliveries.c.destination)):
            detail = f'{result.item} to "{destination}", which no longer has it'
            record(db, Event(now, "retry", result.case_id, user, detail))
    return bool(destination)
