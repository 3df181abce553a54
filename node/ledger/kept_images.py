"""The images that a node still holds, for labelled work."""

import sqlalchemy as sa

from node.ledger.copies import is_skipped
from node.ledger.reading_order import current, unindexed
from node.ledger.records import RECORDS, RunRecord, read
from node.ledger.tables import Kept, Role, RunState, images, runs


def kept_images(engine: sa.Engine) -> list[RunRecord]:
    """The current run of each film, once, though it may have come live and by backfill too."""
    query = RECORDS.where(
        images.c.kept == Kept.EVERYTHING,
        current(Role.LIVE, Role.SHADOW, Role.BACKFILL),
        unindexed(runs.c.state) == RunState.DONE,
    )
    best_last = sorted(read(engine, query), key=lambda run: (not is_skipped(run), run.queued_at))
    films = {(r.person, r.study_uid, r.instance_uid or r.image_id): r for r in best_last}
    return sorted(films.values(), key=lambda run: run.image_id)
