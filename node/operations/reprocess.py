"""Triaging a kept image again, as a new run that replaces the old one when it has finished."""

import uuid

import sqlalchemy as sa

from node.ledger.cases import Cases
from node.ledger.records import get_run
from node.storage.spool import Spool
from pipeline.base.errors import DataError


def reprocess(engine: sa.Engine, spool: Spool, case_id: str, user: str) -> str:
    """The new case. One that arrived in shadow mode stays in it."""
    old = get_run(engine, case_id)
    if not (old.superseded_by or spool.image(old.image_id).exists()):
        raise DataError(f"case {case_id} was skipped or is past retention, so its image is gone")
    Cases(engine).add_rerun(case_id, new_id := uuid.uuid4().hex, user)
    return new_id
