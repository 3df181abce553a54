"""A table of reports in; and a table of labels, or reports for the ledger, out."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path

from node.config.report_phrases import ReportPhrases
from node.labels.reports.final_report import LONGEST_IDENTIFIER, FinalReport
from node.labels.reports.labeller import ReportLabel, label_report
from node.labels.reports.vocabulary import FINDINGS
from node.ledger.reports import PatientId, Source
from pipeline.base.errors import DataError
from pipeline.datasets.formulas import inert
from pipeline.datasets.labels import ACCESSION_HEADINGS, PATIENT_HEADINGS, patient_of
from pipeline.datasets.tables import Row, fold, read_table

_COLUMNS = {
    "accession": ACCESSION_HEADINGS,
    "report": ("report", "report text", "reports", "radiology report", "final report"),
}
_FOR_THE_LEDGER = {
    "patient": (*PATIENT_HEADINGS, "MRN"),
    "issuer": ("issuer", "Issuer of Patient ID"),
    "signed": ("signed", "signed at", "reported at", "report time"),
}


def label_table(path: Path, phrases: ReportPhrases) -> dict[str, dict[str, ReportLabel]]:
    """Labels by accession number. A later row of the same number is an addendum."""
    studies: dict[str, dict[str, ReportLabel]] = {}
    spellings: dict[str, str] = {}
    for row in _rows(path, _COLUMNS):
        number = spellings.setdefault(row.cells["accession"].casefold(), row.cells["accession"])
        studies[number] = label_report(row.cells["report"], phrases, studies.get(number))
    return studies


def table_reports(path: Path) -> list[FinalReport]:
    """Every row is checked before any is returned."""
    return [
        FinalReport(
            row.cells["accession"], row.cells["report"], Source.TABLE, _patients(row), _signed(row)
        )
        for row in _rows(path, {**_COLUMNS, **_FOR_THE_LEDGER})
    ]


def _rows(path: Path, columns: Mapping[str, Sequence[str]]) -> Iterator[Row]:
    for row in read_table(path, columns, required=list(_COLUMNS)):
        number = row.cells["accession"]
        if not (row.cells["report"] or fold(number)):  # a rule or a border
            continue
        if not number:
            raise DataError(f"{row.where}: the accession is empty; fill it in, or delete the row")
        for column in row.cells.keys() - {"report"}:
            if len(row.cells[column]) > LONGEST_IDENTIFIER:
                raise DataError(
                    f"{row.where}: the {column} is longer than {LONGEST_IDENTIFIER} characters; "
                    "check that the cells are under the right headings"
                )
        yield row


def _patients(row: Row) -> list[PatientId]:
    patient, issuer = patient_of(row), row.cells.get("issuer")
    return [PatientId(patient, [issuer] if issuer else [])] if patient else []


def _signed(row: Row) -> float | None:
    """A date alone tells no waiting time, and cannot order a day's addenda."""
    if not (cell := row.cells.get("signed")):
        return None
    try:
        seconds = datetime.fromisoformat(cell).timestamp()
    except (ValueError, OverflowError):
        raise DataError(
            f"{row.where}: the time of signing is not like 2026-01-31 14:05; "
            "write it so, or remove that column"
        ) from None
    return seconds if len(cell) > len("2026-01-31") else None


def as_csv(studies: Mapping[str, Mapping[str, ReportLabel]]) -> bytes:
    """With no report text. The mark at the start tells Excel that this is UTF-8."""
    writer = csv.writer(text := io.StringIO())
    writer.writerow(("accession", *FINDINGS))
    for number, labels in studies.items():
        values = (labels[finding].value for finding in FINDINGS)
        writer.writerow((inert(number), *("" if v is None else int(v) for v in values)))
    return text.getvalue().encode("utf-8-sig")
