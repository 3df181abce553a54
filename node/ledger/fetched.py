"""What a backfill has already fetched."""

import hashlib

import sqlalchemy as sa

from node.ledger.database import reading, upsert
from node.ledger.tables import fetched_series


def _key(series_uid: str) -> str:
    return hashlib.sha256(series_uid.encode()).hexdigest()


def was_fetched(engine: sa.Engine, series_uid: str) -> bool:
    with reading(engine) as db:
        return bool(
            db.scalar(sa.select(sa.exists().where(fetched_series.c.key == _key(series_uid))))
        )


def note_fetched(engine: sa.Engine, series_uid: str, now: float) -> None:
    """An earlier mark stays, since the images that it stands for are no younger now."""
    with engine.begin() as db:
        upsert(
            db, fetched_series, {"key": _key(series_uid), "at": now}, {"at": fetched_series.c.at}
        )
