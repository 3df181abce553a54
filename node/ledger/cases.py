"""A case's life in the ledger: admitted, claimed under a lease, and finished once."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import sqlalchemy as sa

from node.ledger import tallies
from node.ledger.arrivals import Arrival, add_case, supersede
from node.ledger.audit import Event, record
from node.ledger.database import reading
from node.ledger.tables import (
    BY_PRIORITY,
    UNDELIVERED,
    CaseState,
    DeliveryState,
    cases,
    deliveries,
    is_past,
    results,
    seen_files,
)
from pipeline.base.verdict import Verdict


@dataclass(frozen=True)
class Lease:
    case_id: str
    attempt: int
    crashes: int
    sender: str
    shadow: bool
    predecessor_id: str | None
    may_repeat: bool
    past: bool


@dataclass(frozen=True)
class Planned:
    destination: str
    item: str
    state: DeliveryState = DeliveryState.PENDING
    detail: str = ""


@dataclass(frozen=True)
class Completion:
    verdict: Verdict
    out_of_distribution: bool | None = None
    measurements: Mapping[str, Any] | None = None
    outbox: Sequence[Planned] = ()
    pixels_sha256: str | None = None
    shadow: bool = False
    calibration: str | None = None


@dataclass(frozen=True)
class Cases:
    engine: sa.Engine
    clock: Callable[[], float] = time.time

    def add(self, case_id: str, arrival: Arrival, file_key: str | None = None) -> str:
        """A watched file is remembered with its case, since a picture has no UID to repeat."""
        with self.engine.begin() as db:
            if file_key:
                db.execute(seen_files.insert().values(key=file_key))
            return add_case(db, self.clock(), case_id, arrival)

    def note(self, action: str, party: str, detail: str, case_id: str | None = None) -> None:
        """Audit something that changed nothing else in the ledger."""
        with self.engine.begin() as db:
            record(db, Event(self.clock(), action, case_id, party, detail))

    def claim(
        self, worker: str, seconds: float, *, newest: bool = False, past_only: bool = False
    ) -> Lease | None:
        now = self.clock()
        waiting = (
            sa.select(cases.c.id)
            .where(cases.c.state == CaseState.WAITING, is_past(True) if past_only else sa.true())
            .order_by(cases.c.received_at.desc() if newest else cases.c.received_at)
            .limit(1)
            .with_for_update(skip_locked=True)
        )
        claim = (
            cases.update()
            .where(cases.c.id == waiting.scalar_subquery())
            .values(state=CaseState.WORKING, attempt=cases.c.attempt + 1)
            .values(worker=worker, lease_until=now + seconds)
            .returning(cases.c.id, *(cases.c[field.name] for field in fields(Lease)[1:]))
        )
        with self.engine.begin() as db:
            db.execute(_returned(crashed=True).where(cases.c.lease_until < now))
            row = db.execute(claim).first()
        return Lease(*row) if row else None

    def finish(self, lease: Lease, completion: Completion) -> bool:
        """Record the verdict and its deliveries together, if the lease still holds."""
        now, verdict, case_id = self.clock(), completion.verdict, lease.case_id
        done = (
            cases.update()
            .where(_held(lease))
            .values(
                state=CaseState.DONE, lease_until=None, shadow=cases.c.shadow | completion.shadow
            )
            .values(priority=BY_PRIORITY.index(verdict.outcome))
            .returning(*cases.c["received_at", "superseded_by", "device"])
        )
        result = {
            "case_id": case_id,
            "finished_at": now,
            **{
                name: getattr(verdict, name)
                for name in ("outcome", "cause", "reason", "label", "probability")
            },
            "out_of_distribution": completion.out_of_distribution,
            "pixels_sha256": completion.pixels_sha256,
            "measurements": completion.measurements,
            "calibration": completion.calibration,
        }
        with self.engine.begin() as db:
            if not (case := db.execute(done).first()):
                return False
            db.execute(results.insert(), result)
            record(db, Event(now, "triaged", case_id, detail=f"{verdict.outcome}, {verdict.cause}"))
            fresh = {"failures": 0, "refusals": 0, "waiting_since": case.received_at, "due_at": now}
            for planned in completion.outbox:
                if case.superseded_by and planned.state in UNDELIVERED:
                    detail = f"superseded by case {case.superseded_by}"
                    planned = replace(planned, state=DeliveryState.CANCELLED, detail=detail)
                settled = None if planned.state is DeliveryState.PENDING else now
                db.execute(
                    deliveries.insert(),
                    {"case_id": case_id, "settled_at": settled, **fresh, **vars(planned)},
                )
                if settled is not None:
                    what = f"{planned.item}: {planned.detail}"
                    record(db, Event(now, planned.state, case_id, planned.destination, what))
            if lease.may_repeat and completion.pixels_sha256 and not case.superseded_by:
                supersede(db, now, case_id)
            if not lease.past:  # last, since every worker wants this row
                far = completion.out_of_distribution
                tallies.count(db, case.device, case.received_at, verdict, far)
        return True

    def release(self, worker: str | None = None, *, crashed: bool) -> int:
        """Put back what one worker holds, or what any does. A crash counts against the image."""
        returned = _returned(crashed=crashed)
        with self.engine.begin() as db:
            return db.execute(
                returned.where(cases.c.worker == worker) if worker else returned
            ).rowcount

    def has_seen_file(self, key: str) -> bool:
        with reading(self.engine) as db:
            return (
                db.execute(seen_files.select().where(seen_files.c.key == key)).first() is not None
            )


def _held(lease: Lease) -> sa.ColumnElement[bool]:
    same_claim = (cases.c.id == lease.case_id) & (cases.c.attempt == lease.attempt)
    return same_claim & (cases.c.state == CaseState.WORKING)


def _returned(*, crashed: bool) -> sa.Update:
    return (
        cases.update()
        .where(cases.c.state == CaseState.WORKING)
        .values(state=CaseState.WAITING, lease_until=None, crashes=cases.c.crashes + int(crashed))
    )
