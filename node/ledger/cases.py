"""A case's life in the ledger: admitted, claimed under a lease, and finished once."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import sqlalchemy as sa

from node.ledger.database import reading
from node.ledger.tables import CaseState, DeliveryState, cases, deliveries, results, seen_files
from pipeline.verdict import Verdict


@dataclass(frozen=True)
class Arrival:
    sender: str
    origin: str
    fingerprint: str
    instance_uid: str = ""
    study_uid: str = ""
    patient_id: str = ""
    accession: str = ""


@dataclass(frozen=True)
class Lease:
    case_id: str
    attempt: int
    crashes: int
    sender: str


@dataclass(frozen=True)
class Completion:
    verdict: Verdict
    out_of_distribution: bool | None = None
    measurements: Mapping[str, Any] | None = None
    outbox: Sequence[tuple[str, str]] = ()
    """A destination and an item for each delivery."""


@dataclass(frozen=True)
class Cases:
    engine: sa.Engine
    clock: Callable[[], float] = time.time

    def add(self, case_id: str, arrival: Arrival) -> str:
        """The case that holds this image: the new one, unless it repeats the instance's latest."""
        latest = (
            sa.select(cases.c.id, cases.c.fingerprint)
            .where(cases.c.instance_uid == arrival.instance_uid)
            .order_by(cases.c.received_at.desc())
            .limit(1)
        )
        with self.engine.begin() as db:
            earlier = db.execute(latest).first() if arrival.instance_uid else None
            if earlier and earlier.fingerprint == arrival.fingerprint:
                return str(earlier.id)
            fresh = {"state": CaseState.WAITING, "attempt": 0, "crashes": 0}
            db.execute(
                cases.insert().values(
                    id=case_id, received_at=self.clock(), **fresh, **asdict(arrival)
                )
            )
        return case_id

    def claim(self, worker: str, seconds: float, *, newest: bool = False) -> Lease | None:
        now = self.clock()
        waiting = (
            sa.select(cases.c.id)
            .where(cases.c.state == CaseState.WAITING)
            .order_by(cases.c.received_at.desc() if newest else cases.c.received_at)
            .limit(1)
            .with_for_update(skip_locked=True)
        )
        claim = (
            cases.update()
            .where(cases.c.id == waiting.scalar_subquery())
            .values(state=CaseState.WORKING, attempt=cases.c.attempt + 1)
            .values(worker=worker, lease_until=now + seconds)
            .returning(cases.c.id, cases.c.attempt, cases.c.crashes, cases.c.sender)
        )
        with self.engine.begin() as db:
            db.execute(_returned(crashed=True).where(cases.c.lease_until < now))
            row = db.execute(claim).first()
        return Lease(*row) if row else None

    def finish(self, lease: Lease, completion: Completion) -> bool:
        """Record the verdict and its deliveries together, if the lease still holds."""
        now, verdict = self.clock(), completion.verdict
        done = cases.update().where(_held(lease)).values(state=CaseState.DONE, lease_until=None)
        result = results.insert().values(
            case_id=lease.case_id,
            finished_at=now,
            outcome=verdict.outcome,
            cause=verdict.cause,
            reason=verdict.reason,
            label=verdict.label,
            probability=verdict.probability,
            out_of_distribution=completion.out_of_distribution,
            measurements=completion.measurements,
        )
        pending = deliveries.insert().values(
            case_id=lease.case_id, state=DeliveryState.PENDING, failures=0, due_at=now, detail=""
        )
        with self.engine.begin() as db:
            if not db.execute(done).rowcount:
                return False
            db.execute(result)
            for destination, item in completion.outbox:
                db.execute(pending.values(destination=destination, item=item))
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

    def remember_file(self, key: str) -> None:
        with self.engine.begin() as db:
            db.execute(seen_files.insert().values(key=key))


def _held(lease: Lease) -> sa.ColumnElement[bool]:
    same_claim = (cases.c.id == lease.case_id) & (cases.c.attempt == lease.attempt)
    return same_claim & (cases.c.state == CaseState.WORKING)


def _returned(*, crashed: bool) -> sa.Update:
    return (
        cases.update()
        .where(cases.c.state == CaseState.WORKING)
        .values(state=CaseState.WAITING, lease_until=None, crashes=cases.c.crashes + int(crashed))
    )
