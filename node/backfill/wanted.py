"""Which studies to ask for."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from pipeline.base.errors import DataError, SettingsError
from pipeline.datasets.labels import ACCESSION_HEADINGS
from pipeline.datasets.tables import NoHeaderError, read_list, read_table

MOST_DAYS = 3660


@dataclass(frozen=True)
class Wanted:
    name: str
    """For messages, so it is never the accession number itself."""
    keyword: str
    value: str


def days(first: date, last: date) -> list[Wanted]:
    """One at a time, since a PACS cuts a long answer short without saying so."""
    if (span := (last - first).days) < 0:
        raise SettingsError("--to is before --from")
    if span >= MOST_DAYS:
        raise SettingsError(f"the range is over the limit of {MOST_DAYS} days")
    each = (first + timedelta(number) for number in range(span + 1))
    return [Wanted(day.isoformat(), "StudyDate", f"{day:%Y%m%d}") for day in each]


def listed(file: Path) -> Iterator[tuple[str, str]]:
    """Where each number stands, and the number: a column of a table, or one to a line."""
    try:
        rows = read_table(file, {"accession": ACCESSION_HEADINGS}, ["accession"])
    except NoHeaderError:
        rows = read_list(file, "accession")
    return ((row.where, row.cells["accession"]) for row in rows)


def accessions(numbers: Iterable[tuple[str, str]]) -> list[Wanted]:
    wanted: dict[str, Wanted] = {}
    for where, number in numbers:
        # The first two would match many studies, or all (PS3.4 C.2.2.2).
        if not number.strip():
            raise DataError(f"{where}: the accession number is empty")
        if re.search(r"[*?\\]", number):
            raise DataError(f"{where}: an accession number cannot hold *, ? or \\")
        if not number.isprintable():
            raise DataError(f"{where}: the accession number holds a character that does not print")
        if re.fullmatch(r"\d[.,]\d+E\+\d+", number):
            raise DataError(
                f"{where}: a spreadsheet has rounded the number; format its column as text"
            )
        wanted.setdefault(number.strip(), Wanted(where, "AccessionNumber", number.strip()))
    return list(wanted.values())
