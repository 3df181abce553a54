"""What the node has measured, for site calibration."""

from dataclasses import dataclass

import sqlalchemy as sa

from node.ledger.database import reading
from node.ledger.records import RECORDS, RunRecord, load
from node.ledger.tables import runs

NEWEST = 5000


@dataclass(frozen=True)
class SeenImage:
    run: RunRecord
    radiomics: dict[str, float]


def seen_images(engine: sa.Engine, size: int, since: float) -> list[SeenImage]:
    """The newest judged films whose radiomics were computed at `size`, each once."""
    wanted = (runs.c.measurements["size"].as_integer() == size, runs.c.received_at >= since)
    newest = sa.select(runs.c.id, runs.c.measurements).where(*wanted)
    with reading(engine) as db:
        rows = db.execute(newest.order_by(runs.c.finished_at.desc()).limit(NEWEST)).all()
        distinct = {tuple(row.measurements["radiomics"].values()): row for row in reversed(rows)}
        measured = {row.id: row.measurements["radiomics"] for row in distinct.values()}
        found = {run.id: run for run in load(db, RECORDS.where(runs.c.id.in_(measured)))}
    return [SeenImage(found[case_id], radiomics) for case_id, radiomics in measured.items()]
