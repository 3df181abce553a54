"""Triaging a kept image again, as a new case that replaces the old one."""

import time
import uuid
from dataclasses import fields

import sqlalchemy as sa

from node.ledger.arrivals import Arrival, insert_case, supersede
from node.ledger.audit import Event, record
from node.ledger.tables import CaseState, cases
from node.storage.durable import make_folder, sync
from node.storage.spool import Spool
from pipeline.base.errors import DataError


def reprocess(engine: sa.Engine, spool: Spool, case_id: str, user: str) -> str:
    """The new case. One that arrived in shadow mode stays in it."""
    new_id, now = uuid.uuid4().hex, time.time()
    with engine.begin() as db:
        old = db.execute(cases.select().where(cases.c.id == case_id).with_for_update()).one()
        if old.superseded_by:
            raise DataError(
                f"case {case_id} was superseded; reprocess case {old.superseded_by} instead"
            )
        if old.state != CaseState.DONE:
            raise DataError(f"case {case_id} has no result yet")
        if not spool.image(case_id).exists():
            raise DataError(
                f"case {case_id} was skipped or is past retention, so its image is gone"
            )
        image = spool.image(new_id)
        make_folder(image.parent)
        image.hardlink_to(spool.image(case_id))
        sync(image.parent)
        insert_case(
            db, now, new_id, Arrival(*(getattr(old, f.name) for f in fields(Arrival))), case_id
        )
        record(db, Event(now, "reprocess", new_id, user, f"of case {case_id}"))
        supersede(db, now, new_id)
    return new_id
