"""Lists of cases in reading order."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Any

import sqlalchemy as sa

from node.ledger.database import reading
from node.ledger.search import matches
from node.ledger.tables import BY_PRIORITY, Kept, cases, is_past, results, reviews
from pipeline.base.verdict import Outcome

NEEDS_A_HUMAN = (Outcome.ABSTAIN, Outcome.NOT_ASSESSED)
_MOST_SIBLINGS = 2000


@dataclass(frozen=True)
class Listed:
    case_id: str
    received_at: float
    """In seconds since 1970."""
    patient_id: str
    accession: str
    study_uid: str
    sender: str
    device: str
    shadow: bool
    past: bool
    superseded_by: str | None
    outcome: Outcome | None
    """None while it waits for a worker."""
    reason: str | None
    label: bool | None
    probability: float | None
    out_of_distribution: bool | None
    reviewed: bool


@dataclass(frozen=True)
class Study(Listed):
    """The image that gives a study its priority."""

    other_images: list[Listed]


@dataclass(frozen=True)
class Filter:
    since: float = 0
    outcomes: Collection[Outcome | None] = BY_PRIORITY
    device: str | None = None
    reviewed: bool | None = None
    past: bool = False


_OWN = [field.name for field in fields(Listed) if field.name in cases.c]
_LISTED = sa.select(
    cases.c.id.label("case_id"),
    *cases.c[tuple(_OWN)],
    *results.c["outcome", "reason", "label", "probability", "out_of_distribution"],
    reviews.c.case_id.is_not(None).label("reviewed"),
).select_from(cases.outerjoin(results).outerjoin(reviews))
_CURRENT = cases.c.superseded_by.is_(None)
_UNREVIEWED = reviews.c.case_id.is_(None)


def studies(engine: sa.Engine, wanted: Filter, limit: int, offset: int = 0) -> list[Study]:
    """By priority, and within one the longest waiting first.

    An image from another time or device than is wanted does not lead its study.
    """
    other = cases.alias()
    outranked = sa.exists().where(
        other.c.study_uid == sa.func.nullif(cases.c.study_uid, ""),
        other.c.patient_id.concat("") == cases.c.patient_id,  # so not the index to use
        other.c.superseded_by.is_(None),
        is_past(wanted.past, other),
        other.c.received_at + 0 >= wanted.since,
        sa.true() if wanted.device is None else other.c.device.concat("") == wanted.device,
        _place(other) < _place(cases),
    )
    leading = _listed(engine, _chosen(wanted).where(~outranked).limit(limit).offset(offset))
    siblings = defaultdict(list)
    query = _LISTED.where(
        cases.c.study_uid.in_({c.study_uid for c in leading} - {""}), is_past(wanted.past), _CURRENT
    )
    for case in _listed(engine, query.limit(_MOST_SIBLINGS)):
        siblings[case.study_uid, case.patient_id].append(case)
    return [
        Study(**vars(c), other_images=[s for s in siblings[c.study_uid, c.patient_id] if s != c])
        for c in leading
    ]


def to_review(
    engine: sa.Engine,
    since: float,
    limit: int,
    offset: int = 0,
    *,
    outcomes: Collection[Outcome | None] = NEEDS_A_HUMAN,
    past: bool = False,
) -> list[Listed]:
    """Each image, in reading order."""
    wanted = Filter(since, outcomes, reviewed=False, past=past)
    return _listed(engine, _chosen(wanted).limit(limit).offset(offset))


def audit_sample(engine: sa.Engine, limit: int) -> list[Listed]:
    """Case IDs are random, so their order is a shuffle that every reader shares."""
    negative = cases.c.priority == BY_PRIORITY.index(Outcome.NEGATIVE)
    query = _LISTED.where(
        cases.c.kept == Kept.EVERYTHING, negative, is_past(False), _CURRENT, _UNREVIEWED
    )
    return _listed(engine, query.order_by(cases.c.id).limit(limit))


def search(engine: sa.Engine, text: str, limit: int, offset: int = 0) -> list[Listed]:
    """Every image that matches, whatever became of it. The newest come first."""
    query = _LISTED.where(matches(text)).order_by(cases.c.received_at.desc())
    return _listed(engine, query.limit(limit).offset(offset))


def one_case(engine: sa.Engine, case_id: str) -> Listed | None:
    return next(iter(_listed(engine, _LISTED.where(cases.c.id == case_id))), None)


def same_patient(engine: sa.Engine, case: Listed, limit: int) -> list[Listed]:
    """With no patient ID, the same study. A case that was replaced may be another patient's."""
    ties = [cases.c.id == _predecessor(case.case_id)]
    if case.patient_id:
        ties.append(cases.c.patient_id == case.patient_id)
    elif case.study_uid:
        ties.append(cases.c.study_uid == case.study_uid)
    query = _LISTED.where(sa.or_(*ties), cases.c.id != case.case_id)
    return _listed(engine, query.order_by(cases.c.received_at.desc()).limit(limit))


def _predecessor(case_id: str) -> sa.ScalarSelect[str]:
    own = cases.alias()
    return sa.select(own.c.predecessor_id).where(own.c.id == case_id).scalar_subquery()


def _place(table: sa.FromClause) -> sa.Tuple:
    return sa.tuple_(*table.c["priority", "received_at", "id"])


def _chosen(wanted: Filter) -> sa.Select[Any]:
    query = _LISTED.where(
        cases.c.past == wanted.past,
        cases.c.priority.in_([BY_PRIORITY.index(outcome) for outcome in wanted.outcomes]),
        cases.c.received_at >= wanted.since,
        _CURRENT,
    )
    if wanted.device is not None:
        query = query.where(cases.c.device.concat("") == wanted.device)
    if wanted.reviewed is not None:
        query = query.where(~_UNREVIEWED if wanted.reviewed else _UNREVIEWED)
    return query.order_by(cases.c.priority, cases.c.received_at)


def _listed(engine: sa.Engine, query: sa.Select[Any]) -> list[Listed]:
    with reading(engine) as db:
        return [
            Listed(**{**row, "outcome": row["outcome"] and Outcome(row["outcome"])})
            for row in db.execute(query).mappings()
        ]
