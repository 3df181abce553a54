"""The images that a node still holds, for labelled work."""

from dataclasses import dataclass

import sqlalchemy as sa

from node.ledger.database import reading
from node.ledger.tables import Kept, cases, results
from pipeline.base.verdict import Outcome


@dataclass(frozen=True)
class KeptImage:
    case_id: str
    accession: str
    patient_id: str
    device: str
    outcome: str


def kept_images(engine: sa.Engine) -> list[KeptImage]:
    """Each instance once, though it may have come live and by backfill too."""
    skipped = results.c.outcome == Outcome.SKIPPED
    query = (
        sa.select(
            *cases.c["instance_uid", "id", "accession", "patient_id", "device"], results.c.outcome
        )
        .join(results)
        .where(cases.c.kept == Kept.EVERYTHING, cases.c.superseded_by.is_(None))
        .order_by(skipped.desc(), cases.c.received_at)
    )
    with reading(engine) as db:
        newest = {uid or facts[0]: KeptImage(*facts) for uid, *facts in db.execute(query)}
    return sorted(newest.values(), key=lambda image: image.case_id)
