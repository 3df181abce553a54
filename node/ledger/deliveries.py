"""The outbox's rows."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from node.ledger.audit import Event, record
from node.ledger.database import reading
from node.ledger.reading_order import PLACES, live, unindexed
from node.ledger.tables import (
    UNDELIVERED,
    DeliveryState,
    RunState,
    assessments,
    deliveries,
    events,
    images,
    runs,
)
from pipeline.base.verdict import Outcome, Urgency

_other, _its_image, _successor = runs.alias(), images.alias(), runs.alias()
_SAME_STUDY = sa.and_(
    _its_image.c.study_key == images.c.study_key,
    _other.c.image_id == _its_image.c.id,
    _other.c.id != runs.c.id,
)
# A result waits while a correction or a reprocess that would cancel it is in the queue.
_HELD = sa.exists().where(
    _successor.c.predecessor_id == deliveries.c.case_id,
    unindexed(_successor.c.state) != RunState.DONE,
    _successor.c.faults + _successor.c.crashes == 0,
)


@dataclass(frozen=True)
class Delivery:
    """One item of one run, on its way to one destination."""

    id: int
    destination: str
    item: str
    failures: int
    refusals: int
    waiting_since: float
    """When its run was queued, or when someone last asked for a retry."""
    case_id: str
    image_id: str
    attempt: int
    sender: str
    origin: str
    finished_at: float
    outcome: Outcome
    """Of the lead finding, as `probability` is."""
    probability: float | None
    urgency: Urgency
    study_urgency: Urgency
    """The highest among the live runs of its study."""


@dataclass(frozen=True)
class Deliveries:
    engine: sa.Engine
    clock: Callable[[], float] = time.time

    def due(self, destination: str, limit: int) -> list[Delivery]:
        """From both ends of the queue, so that today's patients do not wait behind a backlog."""
        study = sa.select(sa.func.min(unindexed(_other.c.priority))).where(
            _SAME_STUDY, live(_other)
        )
        lead = (assessments.c.case_id == runs.c.id) & (assessments.c.finding == runs.c.lead_finding)
        query = (
            sa.select(
                *deliveries.c[
                    "id", "destination", "item", "failures", "refusals", "waiting_since", "case_id"
                ],
                *runs.c["image_id", "attempt", "finished_at", "priority"],
                *images.c["sender", "origin"],
                assessments.c.probability,
                study.scalar_subquery().label("study_priority"),
            )
            .select_from(deliveries.join(runs).join(images).outerjoin(assessments, lead))
            .where(_sendable(destination), deliveries.c.due_at <= self.clock())
            .limit(max(limit // 2, 1))
        )
        oldest = (deliveries.c.due_at, deliveries.c.id)
        with reading(self.engine) as db:
            rows = {
                row["id"]: row
                for order in (oldest, [column.desc() for column in oldest])
                for row in db.execute(query.order_by(*order)).mappings()
            }
        return [_delivery(**row) for _, row in sorted(rows.items())]

    def seconds_until_due(self, destination: str) -> float | None:
        soonest = sa.select(deliveries.c.due_at).where(_sendable(destination))
        with reading(self.engine) as db:
            due_at: float | None = db.scalar(soonest.order_by(deliveries.c.due_at).limit(1))
        return None if due_at is None else max(due_at - self.clock(), 0)

    def is_sendable(self, delivery: Delivery) -> bool:
        still = sa.exists().where(deliveries.c.id == delivery.id, _sendable(delivery.destination))
        with reading(self.engine) as db:
            return bool(db.scalar(sa.select(still)))

    def sent_for_study(self, delivery: Delivery) -> Urgency | None:
        """The highest urgency that its destination has had for this study and accession number."""
        query = sa.select(_other.c.urgency).where(
            runs.c.id == delivery.case_id,
            images.c.id == runs.c.image_id,
            _SAME_STUDY,
            unindexed(_its_image.c.accession) == images.c.accession,
            deliveries.c.case_id == _other.c.id,
            deliveries.c.destination == delivery.destination,
            unindexed(deliveries.c.state) == DeliveryState.STORED,
        )
        with reading(self.engine) as db:
            return max(map(Urgency, db.scalars(query)), default=None)

    def settle(self, delivery: Delivery, state: DeliveryState, detail: str) -> None:
        """What was cancelled while it was on its way has still been stored."""
        now = self.clock()
        update = deliveries.update().where(deliveries.c.id == delivery.id)
        if state is not DeliveryState.STORED:
            update = update.where(deliveries.c.state == DeliveryState.PENDING)
        with self.engine.begin() as db:
            if db.execute(update.values(state=state, detail=detail, settled_at=now)).rowcount:
                record(
                    db,
                    Event(
                        now,
                        state,
                        delivery.case_id,
                        delivery.destination,
                        f"{delivery.item}: {detail}",
                    ),
                )

    def postpone(
        self,
        delivery: Delivery,
        seconds: float,
        detail: str,
        *,
        failed: bool = True,
        refused: bool = False,
    ) -> None:
        counts = {"failures": delivery.failures + failed, "refusals": delivery.refusals + refused}
        self._update([delivery], due_at=self.clock() + seconds, detail=detail, **counts)

    def note(self, batch: Sequence[Delivery], detail: str) -> None:
        """Say why these are still waiting."""
        self._update(batch, detail=detail)

    def park_strays(self, destinations: Collection[str]) -> None:
        """Nothing would ever send what waits for a destination that was renamed or removed."""
        stray = (deliveries.c.state == DeliveryState.PENDING) & deliveries.c.destination.not_in(
            destinations
        )
        detail = "the config has no destination of this name"
        with self.engine.begin() as db:
            db.execute(
                deliveries.update()
                .where(stray)
                .values(state=DeliveryState.PARKED, detail=detail, settled_at=self.clock())
            )

    def retry(
        self, user: str, destinations: Collection[str], case_ids: Collection[str] = ()
    ) -> int:
        """Make parked and waiting items due now. What was withheld stays so."""
        now = self.clock()
        chosen = deliveries.c.state.in_(UNDELIVERED) & deliveries.c.destination.in_(destinations)
        parked = deliveries.c.state == DeliveryState.PARKED
        update = (
            deliveries.update()
            .where(chosen & deliveries.c.case_id.in_(case_ids) if case_ids else chosen)
            .values(
                state=DeliveryState.PENDING, failures=0, refusals=0, due_at=now, settled_at=None
            )
            .values(waiting_since=sa.case((parked, now), else_=deliveries.c.waiting_since))
            .returning(*deliveries.c["case_id", "destination", "item"])
        )
        with self.engine.begin() as db:
            rows = db.execute(update).all()
            for row in rows:
                record(
                    db, Event(now, "retry", row.case_id, user, f'{row.item} to "{row.destination}"')
                )
        return len(rows)

    def was_retried(self, since: float) -> bool:
        with reading(self.engine) as db:
            return bool(
                db.scalar(
                    sa.select(sa.exists().where(events.c.action == "retry", events.c.at > since))
                )
            )

    def discard(self, user: str, destination: str | None, case_ids: Collection[str] = ()) -> int:
        """Give up parked items, so that retention may have their cases."""
        now = self.clock()
        update = (
            deliveries.update()
            .where(deliveries.c.state == DeliveryState.PARKED)
            .where(deliveries.c.destination == destination if destination else sa.true())
            .where(deliveries.c.case_id.in_(case_ids) if case_ids else sa.true())
            .values(state=DeliveryState.CANCELLED, settled_at=now)
            .returning(*deliveries.c["case_id", "destination", "item"])
        )
        with self.engine.begin() as db:
            rows = db.execute(update).all()
            for row in rows:
                record(
                    db,
                    Event(
                        now, "discarded", row.case_id, user, f'{row.item} to "{row.destination}"'
                    ),
                )
        return len(rows)

    def _update(self, batch: Sequence[Delivery], **values: object) -> None:
        chosen = deliveries.c.id.in_([delivery.id for delivery in batch])
        with self.engine.begin() as db:
            db.execute(
                deliveries.update()
                .where(chosen, deliveries.c.state == DeliveryState.PENDING)
                .values(**values)
            )


def _sendable(destination: str) -> sa.ColumnElement[bool]:
    pending = deliveries.c.state == DeliveryState.PENDING
    return (deliveries.c.destination == destination) & pending & ~_HELD


def _delivery(priority: int, study_priority: int | None, **row: Any) -> Delivery:
    urgency, outcome = PLACES[priority]
    assert urgency
    assert outcome
    others = None if study_priority is None else PLACES[study_priority][0]
    return Delivery(
        **row, outcome=outcome, urgency=urgency, study_urgency=max(urgency, others or urgency)
    )
