"""Finished cases, one at a time and counted."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from node.ledger.database import reading
from node.ledger.tables import (
    BY_PRIORITY,
    cases,
    is_past,
    results,
)
from pipeline.base.verdict import Outcome


@dataclass(frozen=True)
class Finished:
    case_id: str
    attempt: int
    instance_uid: str
    outcome: Outcome
    reason: str
    probability: float | None


def finished_cases(engine: sa.Engine) -> list[Finished]:
    query = (
        sa.select(
            *cases.c["id", "attempt", "instance_uid"],
            *results.c["outcome", "reason", "probability"],
        )
        .select_from(cases.join(results))
        .order_by(cases.c.received_at)
    )
    with reading(engine) as db:
        return [
            Finished(
                row.id,
                row.attempt,
                row.instance_uid,
                Outcome(row.outcome),
                row.reason,
                row.probability,
            )
            for row in db.execute(query)
        ]


def outcome_counts(engine: sa.Engine, since: float, until: float) -> Counter[Outcome]:
    query = (
        sa.select(results.c.outcome, sa.func.count())
        .join(cases)
        .where(results.c.finished_at.between(since, until), is_past(False))
        .group_by(results.c.outcome)
    )
    with reading(engine) as db:
        return Counter({Outcome(outcome): count for outcome, count in db.execute(query)})


def arrival_counts(engine: sa.Engine, since: float, *, past: bool = False) -> dict[str, int]:
    """By outcome, of the finished images that arrived since then. It reads one index alone."""
    ranks = {rank: outcome.value for rank, outcome in enumerate(BY_PRIORITY) if outcome}
    query = (
        sa.select(cases.c.priority, sa.func.count())
        .where(cases.c.past == past, cases.c.priority.in_(ranks), cases.c.received_at >= since)
        .group_by(cases.c.priority)
        .order_by(cases.c.priority)
    )
    with reading(engine) as db:
        return {ranks[rank]: count for rank, count in db.execute(query)}


def case_row(engine: sa.Engine, case_id: str) -> sa.Row[Any] | None:
    """A case, with its result's columns if it has one."""
    query = (
        sa.select(cases, results).select_from(cases.outerjoin(results)).where(cases.c.id == case_id)
    )
    with reading(engine) as db:
        return db.execute(query).first()
