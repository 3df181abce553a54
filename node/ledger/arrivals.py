"""How an image becomes a case, and what becomes of earlier cases of the same instance."""

import logging
from dataclasses import asdict, dataclass
from typing import Any

import sqlalchemy as sa

from node.ledger.audit import Event, record
from node.ledger.database import take_turns
from node.ledger.tables import (
    UNDELIVERED,
    CaseState,
    DeliveryState,
    Kept,
    cases,
    deliveries,
    is_past,
    results,
)
from node.logs import about
from pipeline.base.verdict import Cause, Outcome

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arrival:
    sender: str
    origin: str
    fingerprint: str
    instance_uid: str = ""
    study_uid: str = ""
    patient_id: str = ""
    accession: str = ""
    subject: str = ""
    syntax: str = ""
    device: str = ""
    shadow: bool = False
    past: bool = False
    """We fetched it, to validate on. It is also in shadow mode."""

    @property
    def party(self) -> str:
        """A watched file's path may name its patient."""
        return f"{self.sender}@{self.origin}" if self.sender else "watched folder"


def add_case(db: sa.Connection, now: float, case_id: str, arrival: Arrival) -> str:
    """The case that holds this image: the new one, unless it repeats a current one."""
    take_turns(db, f"instance {arrival.instance_uid}")  # two receivers may have it at once
    current = (
        db.execute(_current(arrival.instance_uid, arrival.past)).all()
        if arrival.instance_uid
        else []
    )
    # A film that only a shadowed sender has sent is still new when a live one sends it.
    current = [case for case in current if arrival.shadow or not case.shadow]
    if arrival.past:  # it was fetched for its pixels
        current = [case for case in current if case.kept == Kept.EVERYTHING]
    for case in current:
        if (case.subject, case.fingerprint) == (arrival.subject, arrival.fingerprint):
            record(db, Event(now, "received again", case.id, arrival.party))
            return str(case.id)
    earlier = current[0] if current else None
    # Other bytes in another transfer syntax may be the same picture. Only a worker can tell.
    recoded = bool(earlier) and all(
        case.subject == arrival.subject and _is_not_comparable(case, arrival) for case in current
    )
    insert_case(db, now, case_id, arrival, earlier.id if earlier else None, may_repeat=recoded)
    record(db, Event(now, "received", case_id, arrival.party))
    if earlier and not recoded:
        supersede(db, now, case_id)
    return case_id


def _is_not_comparable(case: sa.Row[Any], arrival: Arrival) -> bool:
    """Revision 0001 hashed pixels with SHA-256."""
    return bool(case.syntax != arrival.syntax) or len(case.fingerprint) == 64


def insert_case(
    db: sa.Connection,
    now: float,
    case_id: str,
    arrival: Arrival,
    predecessor: str | None,
    *,
    may_repeat: bool = False,
) -> None:
    fresh = {"state": CaseState.WAITING, "attempt": 0, "crashes": 0, "kept": Kept.EVERYTHING}
    links = {"predecessor_id": predecessor, "may_repeat": may_repeat}
    db.execute(
        cases.insert(), {"id": case_id, "received_at": now, **fresh, **links, **asdict(arrival)}
    )


def supersede(db: sa.Connection, now: float, case_id: str) -> None:
    """This case replaces the earlier ones of its instance. What they have not sent is cancelled."""
    new = db.execute(cases.select().where(cases.c.id == case_id)).one()
    earlier = db.execute(_current(new.instance_uid, new.past)).all() if new.instance_uid else []
    if not earlier or new.predecessor_id not in [case.id for case in earlier]:
        earlier = db.execute(cases.select().where(cases.c.id == new.predecessor_id)).all()
    for old in earlier:
        if (
            old.id == case_id
            or old.received_at > new.received_at
            or (new.shadow and not old.shadow)
        ):
            continue  # shadow mode changes nothing that is live
        db.execute(cases.update().where(cases.c.id == old.id).values(superseded_by=case_id))
        its = deliveries.c.case_id == old.id
        db.execute(
            deliveries.update()
            .where(its, deliveries.c.state.in_(UNDELIVERED))
            .values(
                state=DeliveryState.CANCELLED,
                detail=f"superseded by case {case_id}",
                settled_at=now,
            )
        )
        sent = db.execute(
            deliveries.select().where(its, deliveries.c.state == DeliveryState.STORED)
        )
        listed = "; ".join(f'{d.item} at "{d.destination}" ({d.detail})' for d in sent) or "nothing"
        detail = f"by case {case_id}. Already sent: {listed}"
        record(db, Event(now, "superseded", old.id, detail=detail))
        log.warning("superseded %s", detail, extra=about(old.id))


def _current(instance_uid: str, past: bool) -> sa.Select[tuple[object, ...]]:
    """Past studies and live ones neither repeat nor replace each other."""
    same = (cases.c.instance_uid == instance_uid) & cases.c.superseded_by.is_(None)
    # What was skipped may be sent again once its header, or the config, has been put right.
    skipped = sa.exists().where(
        results.c.case_id == cases.c.id,
        results.c.outcome == Outcome.SKIPPED,
        results.c.cause != Cause.REPEAT,
    )
    return (
        cases.select()
        .where(same, ~skipped, is_past(past))
        .order_by(cases.c.shadow, cases.c.received_at)
    )
