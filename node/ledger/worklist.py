"""Lists of runs in reading order."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from node.ledger.database import reading
from node.ledger.reading_order import EVERY_OUTCOME, current, places, unindexed
from node.ledger.records import RECORDS, REVIEWED, RunRecord, load, read
from node.ledger.search import matches
from node.ledger.tables import Kept, Role, images, runs, studies
from pipeline.base.verdict import Outcome

NEEDS_A_HUMAN = (Outcome.ABSTAIN, Outcome.NOT_ASSESSED)
_MOST_SIBLINGS = 2000


@dataclass(frozen=True)
class Filter:
    since: float = 0
    """It arrived, was corrected or was reprocessed since then."""
    outcomes: Collection[Outcome | None] = EVERY_OUTCOME
    """Of the lead finding. None stands for unfinished."""
    device: str | None = None
    reviewed: bool | None = None
    role: Role = Role.LIVE


def by_study(
    engine: sa.Engine, wanted: Filter, limit: int, offset: int = 0
) -> list[tuple[RunRecord, list[RunRecord]]]:
    """Each study's most urgent run, and its others. Within a priority, the longest waiting is first.

    An image from another time or device than is wanted does not lead its study.
    """
    other, its_image = runs.alias(), images.alias()
    outranked = sa.exists().where(
        its_image.c.study_key == images.c.study_key,
        other.c.image_id == its_image.c.id,
        current(wanted.role, run=other),
        unindexed(other.c.queued_at) >= wanted.since,
        sa.true() if wanted.device is None else unindexed(its_image.c.device) == wanted.device,
        _place(other) < _place(runs),
    )
    siblings = defaultdict(list)
    with reading(engine) as db:
        leading = load(db, _chosen(db, wanted).where(~outranked).limit(limit).offset(offset))
        keys = {run.study_key for run in leading if run.study_key}
        query = RECORDS.where(images.c.study_key.in_(keys), current(wanted.role))
        for run in load(db, query.limit(_MOST_SIBLINGS)):
            siblings[run.study_key].append(run)
    return [(run, [s for s in siblings[run.study_key] if s.id != run.id]) for run in leading]


def by_image(engine: sa.Engine, wanted: Filter, limit: int, offset: int = 0) -> list[RunRecord]:
    with reading(engine) as db:
        return load(db, _chosen(db, wanted).limit(limit).offset(offset))


def audit_sample(engine: sa.Engine, limit: int) -> list[RunRecord]:
    """Unreviewed negatives. Image IDs are random, so their order is a shuffle that readers share."""
    query = RECORDS.where(
        images.c.kept == Kept.EVERYTHING,
        unindexed(runs.c.priority).in_(places([Outcome.NEGATIVE])),
        current(Role.LIVE, Role.SHADOW),
        ~REVIEWED,
    )
    return read(engine, query.order_by(images.c.id).limit(limit))


def search(engine: sa.Engine, text: str, limit: int, offset: int = 0) -> list[RunRecord]:
    """Every run that matches, whatever became of it. The newest come first."""
    query = RECORDS.where(matches(text)).order_by(runs.c.queued_at.desc())
    return read(engine, query.limit(limit).offset(offset))


def same_patient(engine: sa.Engine, run: RunRecord, limit: int) -> list[RunRecord]:
    """The other runs of this issuer and patient ID; with no patient ID, of this study.

    The run that it replaced is among them, though that may be another patient's.
    """
    if run.patient_key:
        tie = studies.c.patient_key == run.patient_key
    else:
        tie = images.c.study_key == run.study_key if run.study_key else images.c.id == run.image_id
    newest = RECORDS.where(tie, runs.c.id != run.id).order_by(runs.c.queued_at.desc())
    with reading(engine) as db:
        found = load(db, newest.limit(limit))
        if run.screening and run.predecessor_id not in (None, *(each.id for each in found)):
            found += load(db, RECORDS.where(runs.c.id == run.predecessor_id))
    return found


def _place(run: sa.FromClause) -> sa.Tuple:
    return sa.tuple_(*run.c["priority", "received_at", "id"])


def _chosen(db: sa.Connection, wanted: Filter) -> sa.Select[Any]:
    # The index is by first arrival, which only a run with a predecessor has before its own.
    carried_over = sa.select(sa.func.min(runs.c.received_at)).where(
        runs.c.predecessor_id > "", runs.c.queued_at >= wanted.since
    )
    earliest = db.scalar(carried_over) if wanted.since else None
    query = RECORDS.where(
        runs.c.role == wanted.role,
        runs.c.priority.in_(places(wanted.outcomes)),
        runs.c.received_at >= min(wanted.since, earliest or wanted.since),
        runs.c.queued_at >= wanted.since,
        current(wanted.role),
    )
    if wanted.device is not None:
        query = query.where(unindexed(images.c.device) == wanted.device)
    if wanted.reviewed is not None:
        query = query.where(REVIEWED if wanted.reviewed else ~REVIEWED)
    return query.order_by(runs.c.priority, runs.c.received_at)
