"""Reviews as a label table that a spreadsheet can open safely."""

import csv
import io
from collections.abc import Sequence
from datetime import UTC, datetime

from node.ledger.labels import Review, ReviewedImage
from pipeline.datasets.formulas import inert
from pipeline.datasets.labels import REVIEW_HEADING

_HEADINGS = (
    *("image", "label", "patient", "accession", "device", REVIEW_HEADING),
    *("node_outcome", "node_probability", "reviewer", "reviewed_at", "issuer", "label_finding"),
)


def review_table(reviewed: Sequence[ReviewedImage]) -> bytes:
    """A row for each image, and a column for each finding that has a review.

    `image` is a path below the spool. `label` and the node's answer are about `label_finding`, the
    bundle's first. The mark at the start tells Excel that this is UTF-8.
    """
    findings = sorted({finding for image in reviewed for finding in image.reviews})
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL)
    writer.writerow(map(inert, (*_HEADINGS, *findings)))
    for image in reviewed:
        run, first = image.run, image.run.first_verdict
        latest = max(image.reviews.values(), key=lambda review: review.at)
        cells = (
            f"{run.image_id[:2]}/{run.image_id}",
            _label(image.reviews.get(run.first_finding or "")),
            run.patient_id or f"case {run.id}",
            run.accession,
            run.device,
            latest.sample,
            first.outcome if first else "",
            f"{first.probability:.4f}" if first and first.probability is not None else "",
            latest.reviewer,
            datetime.fromtimestamp(latest.at, UTC).isoformat(timespec="seconds"),
            run.known_issuer or "",
            run.first_finding or "",
            *(_label(image.reviews.get(finding)) for finding in findings),
        )
        writer.writerow(map(inert, cells))
    return text.getvalue().encode("utf-8-sig")


def _label(review: Review | None) -> str:
    return "" if review is None or review.label is None else str(int(review.label))
