"""The outbox's rows."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from node.ledger.audit import Event, record
from node.ledger.database import reading
from node.ledger.tables import UNDELIVERED, DeliveryState, cases, deliveries, events, results
from pipeline.base.verdict import Outcome

_other, _other_result = cases.alias(), results.alias()
# The other live cases of the same study and patient.
_SAME_STUDY = sa.and_(
    _other.c.study_uid == cases.c.study_uid,
    _other.c.patient_id == cases.c.patient_id,
    _other.c.study_uid != "",
    _other.c.id != cases.c.id,
    _other_result.c.case_id == _other.c.id,
    ~_other.c.shadow,
)


@dataclass(frozen=True)
class Parcel:
    """One item of one case, on its way to one destination."""

    id: int
    destination: str
    item: str
    failures: int
    refusals: int
    waiting_since: float
    """When the image arrived, or when someone last asked for a retry."""
    case_id: str
    attempt: int
    sender: str
    origin: str
    finished_at: float
    outcome: Outcome
    study_is_positive: bool
    """Another image of its study is."""


@dataclass(frozen=True)
class Deliveries:
    engine: sa.Engine
    clock: Callable[[], float] = time.time

    def due(self, destination: str, limit: int) -> list[Parcel]:
        """From both ends of the queue, so that today's patients do not wait behind a backlog."""
        positive = sa.exists().where(_SAME_STUDY, _other_result.c.outcome == Outcome.POSITIVE)
        query = (
            sa.select(
                *deliveries.c[
                    "id", "destination", "item", "failures", "refusals", "waiting_since", "case_id"
                ],
                *cases.c["attempt", "sender", "origin"],
                *results.c["finished_at", "outcome"],
                positive.label("study_is_positive"),
            )
            .select_from(deliveries.join(cases).join(results))
            .where(_pending(destination), deliveries.c.due_at <= self.clock())
            .limit(max(limit // 2, 1))
        )
        oldest = (deliveries.c.due_at, deliveries.c.id)
        with reading(self.engine) as db:
            rows = {
                row["id"]: row
                for order in (oldest, [column.desc() for column in oldest])
                for row in db.execute(query.order_by(*order)).mappings()
            }
        return [
            Parcel(**{**row, "outcome": Outcome(row["outcome"])}) for _, row in sorted(rows.items())
        ]

    def seconds_until_due(self, destination: str) -> float | None:
        with reading(self.engine) as db:
            due_at: float | None = db.scalar(
                sa.select(sa.func.min(deliveries.c.due_at)).where(_pending(destination))
            )
        return None if due_at is None else max(due_at - self.clock(), 0)

    def is_pending(self, parcel: Parcel) -> bool:
        with reading(self.engine) as db:
            state = db.scalar(sa.select(deliveries.c.state).where(deliveries.c.id == parcel.id))
        return bool(state == DeliveryState.PENDING)

    def sent_for_study(self, destination: str, parcel: Parcel) -> set[Outcome]:
        """The outcomes of the study's other images that have reached this destination."""
        query = sa.select(_other_result.c.outcome).where(
            cases.c.id == parcel.case_id,
            _SAME_STUDY,
            _other.c.accession == cases.c.accession,
            deliveries.c.case_id == _other.c.id,
            deliveries.c.destination == destination,
            deliveries.c.state == DeliveryState.STORED,
        )
        with reading(self.engine) as db:
            return set(map(Outcome, db.scalars(query)))

    def settle(self, parcel: Parcel, state: DeliveryState, detail: str) -> None:
        """What was cancelled while it was on its way has still been stored."""
        now = self.clock()
        update = deliveries.update().where(deliveries.c.id == parcel.id)
        if state is not DeliveryState.STORED:
            update = update.where(deliveries.c.state == DeliveryState.PENDING)
        with self.engine.begin() as db:
            if db.execute(update.values(state=state, detail=detail, settled_at=now)).rowcount:
                record(
                    db,
                    Event(
                        now, state, parcel.case_id, parcel.destination, f"{parcel.item}: {detail}"
                    ),
                )

    def postpone(
        self,
        parcel: Parcel,
        seconds: float,
        detail: str,
        *,
        failed: bool = True,
        refused: bool = False,
    ) -> None:
        counts = {"failures": parcel.failures + failed, "refusals": parcel.refusals + refused}
        self._update([parcel], due_at=self.clock() + seconds, detail=detail, **counts)

    def note(self, parcels: Sequence[Parcel], detail: str) -> None:
        """Say why these are still waiting."""
        self._update(parcels, detail=detail)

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

    def _update(self, parcels: Sequence[Parcel], **values: object) -> None:
        chosen = deliveries.c.id.in_([parcel.id for parcel in parcels])
        with self.engine.begin() as db:
            db.execute(
                deliveries.update()
                .where(chosen, deliveries.c.state == DeliveryState.PENDING)
                .values(**values)
            )


def _pending(destination: str) -> sa.ColumnElement[bool]:
    return (deliveries.c.destination == destination) & (deliveries.c.state == DeliveryState.PENDING)
