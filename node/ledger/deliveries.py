"""The outbox's rows."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from node.ledger.database import reading
from node.ledger.tables import DeliveryState, cases, deliveries, results
from pipeline.verdict import Outcome


@dataclass(frozen=True)
class Parcel:
    """One item of one case, on its way to one destination."""

    id: int
    item: str
    failures: int
    case_id: str
    attempt: int
    sender: str
    origin: str
    outcome: Outcome


@dataclass(frozen=True)
class Deliveries:
    engine: sa.Engine
    clock: Callable[[], float] = time.time

    def due(self, destination: str, limit: int) -> list[Parcel]:
        query = (
            sa.select(
                *deliveries.c["id", "item", "failures", "case_id"],
                *cases.c["attempt", "sender", "origin"],
                results.c.outcome,
            )
            .select_from(deliveries.join(cases).join(results))
            .where(_pending(destination), deliveries.c.due_at <= self.clock())
            .order_by(deliveries.c.due_at, deliveries.c.id)
            .limit(limit)
        )
        with reading(self.engine) as db:
            return [
                Parcel(**{**row, "outcome": Outcome(row["outcome"])})
                for row in db.execute(query).mappings()
            ]

    def seconds_until_due(self, destination: str) -> float | None:
        with reading(self.engine) as db:
            due_at: float | None = db.scalar(
                sa.select(sa.func.min(deliveries.c.due_at)).where(_pending(destination))
            )
        return None if due_at is None else max(due_at - self.clock(), 0)

    def settle(self, parcel: Parcel, state: DeliveryState, detail: str) -> None:
        self._update(parcel, state=state, detail=detail, settled_at=self.clock())

    def postpone(self, parcel: Parcel, seconds: float, detail: str) -> None:
        self._update(
            parcel, failures=parcel.failures + 1, due_at=self.clock() + seconds, detail=detail
        )

    def note(self, parcels: Sequence[Parcel], detail: str) -> None:
        """Say why these are still waiting."""
        self._update(*parcels, detail=detail)

    def _update(self, *parcels: Parcel, **values: object) -> None:
        with self.engine.begin() as db:
            chosen = deliveries.c.id.in_([parcel.id for parcel in parcels])
            db.execute(deliveries.update().where(chosen).values(**values))


def _pending(destination: str) -> sa.ColumnElement[bool]:
    return (deliveries.c.destination == destination) & (deliveries.c.state == DeliveryState.PENDING)
