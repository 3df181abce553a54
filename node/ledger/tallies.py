"""Live results, counted by sending device and week."""

from bisect import bisect_right
from dataclasses import dataclass
from datetime import date, timedelta

import sqlalchemy as sa

from node.ledger.database import reading, upsert
from node.ledger.tables import SCORE_BINS, SCORE_EDGES, tallies
from pipeline.base.verdict import Outcome, Verdict

_FIRST_MONDAY = date(1970, 1, 5)


@dataclass(frozen=True)
class Week:
    device: str
    monday: date
    """Weeks are in UTC."""
    images: int
    """That ended positive, negative or abstain."""
    out_of_distribution: int
    abstain: int
    positive: int
    scores: list[int]
    """Images by probability: under 1%, 3%, 10% and 30%, and the rest."""


def week_of(seconds: float) -> int:
    return int((seconds / 86400 - 4) // 7)


def count(db: sa.Connection, device: str, at: float, verdict: Verdict, far: bool | None) -> None:
    names = [verdict.outcome.value, *(["out_of_distribution"] if far else [])]
    if verdict.probability is not None:
        names.append(SCORE_BINS[bisect_right(SCORE_EDGES, verdict.probability)])
    first = {"week": week_of(at), "device": device, **dict.fromkeys(names, 1)}
    upsert(db, tallies, first, {name: tallies.c[name] + 1 for name in names})


def recent_weeks(engine: sa.Engine, now: float, weeks: int) -> list[Week]:
    """By device, the newest first."""
    judged = tallies.c.positive + tallies.c.negative + tallies.c.abstain
    query = (
        sa.select(
            *tallies.c["device", "week"],
            judged,
            *tallies.c["out_of_distribution", "abstain", "positive", *SCORE_BINS],
        )
        .where(tallies.c.week > week_of(now) - weeks, judged > 0)
        .order_by(tallies.c.device, tallies.c.week.desc())
    )
    with reading(engine) as db:
        return [
            Week(
                device, _FIRST_MONDAY + timedelta(weeks=week), images, far, abstain, positive, bins
            )
            for device, week, images, far, abstain, positive, *bins in db.execute(query)
        ]


def totals(engine: sa.Engine) -> dict[Outcome, int]:
    sums = (sa.func.coalesce(sa.func.sum(tallies.c[outcome.value]), 0) for outcome in Outcome)
    with reading(engine) as db:
        return dict(zip(Outcome, db.execute(sa.select(*sums)).one(), strict=True))
