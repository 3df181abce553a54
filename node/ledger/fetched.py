"""What a backfill has already fetched, and what it must wait for."""

import hashlib

import sqlalchemy as sa

from node.ledger.database import reading, upsert
from node.ledger.tables import CaseState, cases, fetched_series


def _key(series_uid: str) -> str:
    return hashlib.sha256(series_uid.encode()).hexdigest()


def was_fetched(engine: sa.Engine, series_uid: str) -> bool:
    with reading(engine) as db:
        return bool(
            db.scalar(sa.select(sa.exists().where(fetched_series.c.key == _key(series_uid))))
        )


def note_fetched(engine: sa.Engine, series_uid: str, now: float) -> None:
    with engine.begin() as db:
        upsert(db, fetched_series, {"key": _key(series_uid), "at": now}, {"at": now})


def unfinished(engine: sa.Engine) -> tuple[int, int]:
    """How many live cases, and how many past ones, have no result yet."""
    query = sa.select(sa.func.count().filter(~cases.c.past), sa.func.count().filter(cases.c.past))
    with reading(engine) as db:
        live, past = db.execute(
            query.where(cases.c.state.in_([CaseState.WAITING, CaseState.WORKING]))
        ).one()
    return live, past
