"""What readers said of cases."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

import sqlalchemy as sa

from node.ledger.audit import Event, record
from node.ledger.database import reading, upsert
from node.ledger.tables import Kept, cases, results, reviews
from pipeline.base.verdict import Outcome

_PAGE = 1000


class Sample(StrEnum):
    """How the reader came to the case."""

    QUEUE = "queue"
    AUDIT = "audit"
    CHOSEN = "chosen"


@dataclass(frozen=True)
class Review:
    at: float
    reviewer: str
    label: bool | None
    """None if the reader could not tell."""
    sample: Sample


@dataclass(frozen=True)
class ReviewedCase:
    case_id: str
    patient_id: str
    accession: str
    device: str
    outcome: str
    probability: float | None
    usable: bool
    """It has a label and an image that could be assessed, and nothing has replaced it."""
    review: Review


def save_review(engine: sa.Engine, case_id: str, review: Review) -> None:
    said = {True: "present", False: "absent", None: "cannot tell"}[review.label]
    # A second look does not change how the case was drawn.
    changes = {"at": review.at, "reviewer": review.reviewer, "label": review.label}
    with engine.begin() as db:
        upsert(db, reviews, {"case_id": case_id, **vars(review)}, changes)
        record(
            db, Event(review.at, "reviewed", case_id, review.reviewer, f"{said}, {review.sample}")
        )


def review_of(engine: sa.Engine, case_id: str) -> Review | None:
    with reading(engine) as db:
        row = db.execute(reviews.select().where(reviews.c.case_id == case_id)).first()
    return Review(row.at, row.reviewer, row.label, Sample(row.sample)) if row else None


def reviewed_cases(engine: sa.Engine) -> Iterator[ReviewedCase]:
    usable = reviews.c.label.is_not(None) & (cases.c.kept == Kept.EVERYTHING)
    query = (
        sa.select(
            *cases.c["id", "patient_id", "accession", "device"],
            *results.c["outcome", "probability"],
            usable & cases.c.superseded_by.is_(None) & (results.c.outcome != Outcome.NOT_ASSESSED),
            *reviews.c["at", "reviewer", "label", "sample"],
        )
        .select_from(reviews.join(cases).join(results))
        .order_by(reviews.c.case_id)
        .limit(_PAGE)
    )
    last = ""
    while True:
        with reading(engine) as db:
            rows = db.execute(query.where(reviews.c.case_id > last)).all()
        if not rows:
            return
        for row in rows:
            yield ReviewedCase(
                *row[:7], Review(row.at, row.reviewer, row.label, Sample(row.sample))
            )
        last = rows[-1].id


def agreement(engine: sa.Engine, since: float) -> list[tuple[str, str, int, int, int]]:
    """For each sample and outcome: how many were read as present, as absent, and as neither."""
    counts = (sa.func.count().filter(reviews.c.label.is_(said)) for said in (True, False, None))
    query = (
        sa.select(reviews.c.sample, results.c.outcome, *counts)
        .select_from(reviews.join(results, results.c.case_id == reviews.c.case_id))
        .where(reviews.c.at >= since)
        .group_by(reviews.c.sample, results.c.outcome)
        .order_by(reviews.c.sample, results.c.outcome)
    )
    with reading(engine) as db:
        return [tuple(row) for row in db.execute(query)]
