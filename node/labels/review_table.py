"""Reviews as a label table that a spreadsheet can open safely."""

import csv
import io
import re
from collections.abc import Iterable
from datetime import UTC, datetime

from node.ledger.reviews import ReviewedCase
from pipeline.datasets.labels import REVIEW_HEADING

_HEADINGS = (
    *("image", "label", "patient", "accession", "device", REVIEW_HEADING),
    *("node_outcome", "node_probability", "reviewer", "reviewed_at"),
)


def review_table(reviewed: Iterable[ReviewedCase]) -> bytes:
    """`image` is a path below the spool. The mark at the start tells Excel that this is UTF-8."""
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL)
    writer.writerow(_HEADINGS)
    for case in reviewed:
        cells = (
            f"{case.case_id[:2]}/{case.case_id}",
            "" if case.review.label is None else str(int(case.review.label)),
            case.patient_id or f"case {case.case_id}",
            case.accession,
            case.device,
            case.review.sample,
            case.outcome,
            "" if case.probability is None else f"{case.probability:.4f}",
            case.review.reviewer,
            datetime.fromtimestamp(case.review.at, UTC).isoformat(timespec="seconds"),
        )
        writer.writerow(map(_inert, cells))
    return text.getvalue().encode("utf-8-sig")


def _inert(cell: str) -> str:
    """A formula can also start after a separator that another locale splits at."""
    return re.sub(r'(^|[;,\t\r\n])(?=[\s"]*[=+@＝＋－＠-])', r"\1'", cell)
