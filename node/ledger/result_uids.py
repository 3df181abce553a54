"""Removing our objects' UIDs from the ledger. Each one finds its patient in the PACS."""

import re
from collections.abc import Collection

import sqlalchemy as sa

from node.ledger.tables import deliveries, events

# Longer than any IP address. A UID of ours has at least 30 characters.
_UID = re.compile(r"(?=[\d.]{16})\d+(?:\.\d+){2,}")
_CONTROL_ID = re.compile(r"(?<=control ID )[^\s;)]+")


def forget_result_uids(db: sa.Connection, case_ids: Collection[str]) -> None:
    """The audit record goes on saying what was sent, where and when."""
    sent = deliveries.update().where(deliveries.c.case_id.in_(case_ids))
    db.execute(sent.values(object_uid=None, checksums=None))
    for table in (deliveries, events):
        theirs = sa.select(table.c.id, table.c.detail).where(table.c.case_id.in_(case_ids))
        changes = [
            {"row": row_id, "without": without}
            for row_id, detail in db.execute(theirs)
            if (without := _CONTROL_ID.sub("deleted", _UID.sub("a deleted UID", detail))) != detail
        ]
        if changes:
            update = table.update().where(table.c.id == sa.bindparam("row"))
            db.execute(update.values(detail=sa.bindparam("without")), changes)
