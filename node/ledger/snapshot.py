"""A consistent copy of an SQLite ledger, made while the node runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from node.ledger.expiry import delete_empty_studies
from node.ledger.tables import UNFINISHED, images, runs


def write_snapshot(engine: sa.Engine, file: Path) -> None:
    with engine.connect() as db:
        db.connection.cursor().execute("VACUUM INTO ?", [str(file)])


@contextmanager
def opened_snapshot(file: Path) -> Iterator[sa.Engine]:
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(file)), hide_parameters=True)
    try:
        yield engine
    finally:
        engine.dispose()


def forget_missing_images(snapshot: Path, has_file: Callable[[str], bool]) -> None:
    """An image that waited in the snapshot, and whose file has gone since, was skipped in between."""
    other = runs.alias()
    only_run = ~sa.exists().where(other.c.image_id == runs.c.image_id, other.c.id != runs.c.id)
    waiting = sa.select(runs.c.image_id).where(runs.c.state.in_(UNFINISHED), only_run)
    with opened_snapshot(snapshot) as engine, engine.begin() as db:
        gone = [image_id for image_id in db.scalars(waiting).all() if not has_file(image_id)]
        db.execute(runs.delete().where(runs.c.image_id.in_(gone)))
        deleted = images.delete().where(images.c.id.in_(gone)).returning(images.c.study_key)
        delete_empty_studies(db, db.scalars(deleted).all())
