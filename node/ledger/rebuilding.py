"""What `atcxr recover` asks of the ledger, beyond what a running node does."""

import sqlalchemy as sa

from node.ledger.cases import Lease
from node.ledger.database import reading
from node.ledger.records import RECORDS, RunRecord, read
from node.ledger.tables import UNDELIVERED, UNFINISHED, RunState, deliveries, runs, studies


def unfinished_ids(engine: sa.Engine) -> set[str]:
    with reading(engine) as db:
        return set(db.scalars(sa.select(runs.c.id).where(runs.c.state.in_(UNFINISHED))))


def current_runs_of_study(engine: sa.Engine, study_uid: str) -> list[RunRecord]:
    return read(
        engine, RECORDS.where(studies.c.study_uid == study_uid, runs.c.superseded_by.is_(None))
    )


def lease_again(engine: sa.Engine, run: RunRecord, attempt: int) -> Lease:
    """The lease under which a run's stored results were made."""
    taken = runs.update().where(runs.c.id == run.id).values(state=RunState.WORKING, attempt=attempt)
    with engine.begin() as db:
        db.execute(taken.values(lease_until=0, suspect=False))
    return Lease(run.id, run.image_id, attempt, crashes=0, faults=0, given_up=False)


def note_perhaps_sent(engine: sa.Engine, case_id: str, at: float) -> None:
    """So that a correction lists these among what has to be removed from the PACS."""
    theirs = (deliveries.c.case_id == case_id) & deliveries.c.state.in_(UNDELIVERED)
    with engine.begin() as db:
        db.execute(deliveries.update().where(theirs).values(offered_at=at))
