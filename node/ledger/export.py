"""Every image's standing result with its ground truth, a page at a time."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import sqlalchemy as sa

from node.ledger.database import reading
from node.ledger.reading_order import current, unindexed
from node.ledger.records import RECORDS, RunRecord, load
from node.ledger.tables import LabelSource, Role, RunState, images, labels, runs
from pipeline.base.verdict import Cause

_PAGE = 1000
_STANDING = (
    current(Role.LIVE, Role.SHADOW, Role.BACKFILL)
    & (unindexed(runs.c.state) == RunState.DONE)
    & (runs.c.cause != Cause.REPEAT)
)


@dataclass(frozen=True)
class Truth:
    label: bool
    source: LabelSource


def assessed_findings(engine: sa.Engine, since: float = 0) -> list[str]:
    """Each finding that was chosen for any run since then, in the bundles' order."""
    chosen = sa.cast(runs.c.findings, sa.Text)  # PostgreSQL cannot compare JSON
    query = sa.select(sa.func.min(runs.c.id)).where(runs.c.finished_at >= since).group_by(chosen)
    with reading(engine) as db:
        lists = db.scalars(sa.select(runs.c.findings).where(runs.c.id.in_(query))).all()
    longest_first = sorted(filter(None, lists), key=lambda keys: (-len(keys), keys))
    return list(dict.fromkeys(key for keys in longest_first for key in keys))


def standing_results(
    engine: sa.Engine, since: float = 0
) -> Iterator[tuple[RunRecord, Mapping[str, Truth]]]:
    """In the order in which they were finished. No connection is held between pages."""
    order = (runs.c.finished_at, runs.c.id)
    page = (
        sa.select(*order)
        .join(images)
        .where(_STANDING, runs.c.received_at >= since, images.c.replaced_by.is_(None))
        .order_by(*order)
        .limit(_PAGE)
    )
    at, last = since, ""
    while True:
        with reading(engine) as db:
            after = (runs.c.finished_at >= at) & ((runs.c.finished_at > at) | (runs.c.id > last))
            if not (keys := db.execute(page.where(after)).all()):
                return
            found = load(db, RECORDS.where(runs.c.id.in_([k.id for k in keys])).order_by(*order))
            truths = _truths(db, [run.image_id for run in found])
        yield from ((run, truths[run.image_id]) for run in found)
        at, last = keys[-1]


def _truths(db: sa.Connection, image_ids: list[str]) -> dict[str, dict[str, Truth]]:
    """A reader's label comes before one that was derived from a report."""
    truths: dict[str, dict[str, Truth]] = defaultdict(dict)
    given = labels.select().where(labels.c.image_id.in_(image_ids), labels.c.label.is_not(None))
    for row in db.execute(given):
        if row.source == LabelSource.READER or row.finding not in truths[row.image_id]:
            truths[row.image_id][row.finding] = Truth(row.label, LabelSource(row.source))
    return truths
