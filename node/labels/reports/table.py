"""A table of reports in, and a table of labels out."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path

from node.config.report_phrases import ReportPhrases
from node.labels.reports.labeller import ReportLabel, label_report
from node.labels.reports.vocabulary import FINDINGS
from pipeline.base.errors import DataError
from pipeline.datasets.formulas import inert
from pipeline.datasets.labels import ACCESSION_HEADINGS
from pipeline.datasets.tables import fold, read_table

_COLUMNS = {
    "accession": ACCESSION_HEADINGS,
    "report": ("report", "report text", "reports", "radiology report", "final report"),
}
_LONGEST_ACCESSION = 64


def label_table(path: Path, phrases: ReportPhrases) -> dict[str, dict[str, ReportLabel]]:
    """Labels by accession number. A later row of the same number is an addendum."""
    studies: dict[str, dict[str, ReportLabel]] = {}
    spellings: dict[str, str] = {}
    for row in read_table(path, _COLUMNS, required=list(_COLUMNS)):
        number = row.cells["accession"]
        if not (row.cells["report"] or fold(number)):  # a rule or a border
            continue
        if not number:
            raise DataError(f"{row.where}: the accession is empty; fill it in, or delete the row")
        if len(number) > _LONGEST_ACCESSION:
            raise DataError(
                f"{row.where}: the accession is longer than {_LONGEST_ACCESSION} characters; "
                "check that the cells are under the right headings"
            )
        number = spellings.setdefault(number.casefold(), number)
        studies[number] = label_report(row.cells["report"], phrases, studies.get(number))
    return studies


def as_csv(studies: Mapping[str, Mapping[str, ReportLabel]]) -> bytes:
    """With no report text. The mark at the start tells Excel that this is UTF-8."""
    writer = csv.writer(text := io.StringIO())
    writer.writerow(("accession", *FINDINGS))
    for number, labels in studies.items():
        values = (labels[finding].value for finding in FINDINGS)
        writer.writerow((inert(number), *("" if v is None else int(v) for v in values)))
    return text.getvalue().encode("utf-8-sig")
