"""Finding cases by what people know them by."""

import re

import sqlalchemy as sa

from node.ledger.database import reading
from node.ledger.tables import cases
from pipeline.base.errors import DataError

_IDENTIFIERS = ("accession", "patient_id", "study_uid", "instance_uid")


def matches(text: str) -> sa.ColumnElement[bool]:
    """By accession number, patient ID or UID. Failing those, by case ID or its first 8 digits."""
    if not (text := text.replace("\0", "").strip()):
        return sa.false()

    def named(table: sa.FromClause) -> sa.ColumnElement[bool]:
        spellings = sorted({text, text.upper(), text.lower()})
        return sa.or_(*(table.c[name].in_(spellings) for name in _IDENTIFIERS))

    if not re.fullmatch("[0-9a-f]{8,32}", start := text.lower()):
        return named(cases)
    nobody = ~sa.exists().where(named(cases.alias()))
    return named(cases) | (cases.c.id.between(start, start.ljust(32, "f")) & nobody)


def find_cases(engine: sa.Engine, text: str) -> list[str]:
    query = sa.select(cases.c.id).where(matches(text)).order_by(cases.c.received_at)
    with reading(engine) as db:
        if found := list(db.scalars(query)):
            return found
    raise DataError("no case has that case ID, accession number, patient ID or UID")
