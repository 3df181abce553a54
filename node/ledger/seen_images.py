"""What the node has measured, for site calibration."""

import sqlalchemy as sa

from node.ledger.database import reading
from node.ledger.tables import cases, results
from pipeline.evaluation.site_images import SiteImage

NEWEST = 5000


def seen_images(engine: sa.Engine, size: int) -> dict[str, SiteImage]:
    """The newest judged cases whose radiomics were computed at `size`, by case ID."""
    query = (
        sa.select(*cases.c["id", "patient_id"], results.c.measurements)
        .select_from(cases.join(results))
        .where(results.c.measurements["size"].as_integer() == size)
        .order_by(results.c.finished_at.desc())
        .limit(NEWEST)
    )
    with reading(engine) as db:
        distinct = {tuple(row.measurements["radiomics"].values()): row for row in db.execute(query)}
    return {
        row.id: SiteImage(row.measurements["radiomics"], row.patient_id)
        for row in distinct.values()
    }
