"""Which runs count, and in which order they are read."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from node.ledger.tables import Role, runs
from pipeline.base.verdict import Outcome, Urgency

PLACES: tuple[tuple[Urgency | None, Outcome | None], ...] = (
    (Urgency.CRITICAL, Outcome.POSITIVE),
    (Urgency.URGENT, Outcome.POSITIVE),
    (Urgency.REVIEW, Outcome.POSITIVE),
    (Urgency.REVIEW, Outcome.ABSTAIN),
    (None, None),  # unfinished, so it may still turn out urgent
    (Urgency.ROUTINE, Outcome.NOT_ASSESSED),
    (Urgency.ROUTINE, Outcome.POSITIVE),
    (Urgency.ROUTINE, Outcome.ABSTAIN),
    (Urgency.ROUTINE, Outcome.NEGATIVE),
    (Urgency.ROUTINE, Outcome.SKIPPED),
)
"""Each urgency and lead outcome, in reading order. `runs.priority` is a place in here."""

WAITING = PLACES.index((None, None))
EVERY_OUTCOME = (None, *Outcome)


def places(outcomes: Collection[Outcome | None]) -> list[int]:
    """The priorities of the runs with these lead outcomes. None stands for unfinished."""
    return [place for place, (_, outcome) in enumerate(PLACES) if outcome in outcomes]


def unindexed(column: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    """The same value as an expression, so that SQLite does not choose this column's index."""
    return column.concat("") if isinstance(column.type, sa.String) else column + 0


def shown_role(shadow_mode: bool) -> Role:
    """Whose runs the lists and counts show. A node in shadow mode has no live ones."""
    return Role.SHADOW if shadow_mode else Role.LIVE


def current(*roles: Role, run: sa.FromClause = runs) -> sa.ColumnElement[bool]:
    """The run has one of these roles, and nothing has replaced it."""
    return unindexed(run.c.role).in_(roles) & run.c.superseded_by.is_(None)


def live(run: sa.FromClause = runs) -> sa.ColumnElement[bool]:
    """The one definition of a run that may affect what is sent."""
    return current(Role.LIVE, run=run)
