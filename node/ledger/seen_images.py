"""What the node has measured, for site calibration."""

from typing import Any

import sqlalchemy as sa

from node.ledger.database import reading
from node.ledger.tables import cases, results
from pipeline.base.verdict import Cause, Outcome
from pipeline.calibration.rates import Fate
from pipeline.calibration.site_images import SiteImage

NEWEST = 5000


def seen_images(
    engine: sa.Engine, size: int, calibration: str, since: float
) -> dict[str, SiteImage]:
    """The newest judged cases whose radiomics were computed at `size`, by case ID."""
    query = (
        sa.select(*cases.c["id", "patient_id", "device"], results)
        .select_from(cases.join(results))
        .where(results.c.measurements["size"].as_integer() == size, cases.c.received_at >= since)
        .order_by(results.c.finished_at.desc())
        .limit(NEWEST)
    )
    with reading(engine) as db:
        rows = db.execute(query).all()
    distinct = {tuple(row.measurements["radiomics"].values()): row for row in reversed(rows)}
    return {
        row.id: SiteImage(
            row.measurements["radiomics"],
            row.patient_id,
            device=row.device,
            fate=_fate(row, calibration),
        )
        for row in distinct.values()
    }


def _fate(row: sa.Row[Any], calibration: str) -> Fate | None:
    """Other thresholds, or an old reference's cap, say nothing of what to expect from now on."""
    if (row.calibration or "").startswith(calibration) and row.cause != Cause.FAR_FROM_REFERENCE:
        return Outcome(row.outcome), row.probability
    return None
