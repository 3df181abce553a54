"""Delimited text as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.base.errors import DataError

MAX_TABLE_BYTES = 256 * 2**20
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50


class NoHeaderError(DataError):
    """No line names the required columns."""


@dataclass(frozen=True)
class Row:
    where: str
    cells: Mapping[str, str]


def fold(text: str) -> str:
    """A name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", text.casefold())


def read_table(
    path: Path, columns: Mapping[str, Sequence[str]], required: Collection[str]
) -> list[Row]:
    """The rows under the first line that names every required column.

    `columns` gives the headings that each column may have. Other columns are ignored.
    """
    names = {fold(heading): name for name, headings in columns.items() for heading in headings}
    lines, missing = _lines(path), list(required)
    try:
        for number, line in enumerate(lines[:_HEADER_WITHIN], 1):
            for separator in _SEPARATORS:
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                header = [names.get(fold(cell)) for cell in cells]
                if set(required) <= set(header) and "\0" not in line:
                    return _rows(path, lines[number:], number, separator, header, names)
                missing = min(missing, [n for n in required if n not in header] or missing, key=len)
    except csv.Error as error:
        raise DataError(f"{path}: is not a readable table: {error}") from error
    wanted = ", ".join(" or ".join(f'"{h}"' for h in columns[name][:2]) for name in missing)
    if len(missing) < len(required) and "\0" not in lines[0]:
        raise NoHeaderError(f"{path}: the header row lacks a column; name it {wanted}")
    raise NoHeaderError(
        f"{path}: no header row names the columns {wanted}. "
        'If it has them, save the sheet as "CSV UTF-8"'
    )


def read_list(path: Path, column: str) -> list[Row]:
    """One value to a line, with no header."""
    rows = []
    for number, line in enumerate(_lines(path), 1):
        value = line.strip(_SEPARATORS + " \r\n").strip('"').strip()
        if set(value) & set(_SEPARATORS + "\0"):
            raise DataError(
                f'{path}, line {number}: has more than one value, and no header row names "{column}". '
                'If there is one, save the sheet as "CSV UTF-8"'
            )
        if value:
            rows.append(Row(f"{path}, line {number}", {column: value}))
    if not rows:
        raise DataError(f"{path}: is empty")
    return rows


def _lines(path: Path) -> list[str]:
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise DataError(f"{path}: is larger than the limit of {MAX_TABLE_BYTES >> 20} MiB")
        text = path.read_text(encoding="utf-8-sig", errors="backslashreplace")
    except OSError as error:
        raise DataError(f"{path}: cannot be read: {error.strerror}") from error
    return io.StringIO(text).readlines()


def _rows(
    path: Path,
    lines: list[str],
    header_line: int,
    separator: str,
    header: list[str | None],
    names: Mapping[str, str],
) -> list[Row]:
    for name in filter(None, header):
        if header.count(name) > 1:
            raise DataError(f'{path}, line {header_line}: two columns could be "{name}"; keep one')
    rows = []
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    for raw in reader:
        cells = [cell.strip() for cell in raw]
        if not any(cells) or [names.get(fold(cell)) for cell in cells] == header:
            continue
        where = f"{path}, line {header_line + reader.line_num}"
        if any(cells[len(header) :]):
            raise DataError(
                f"{where}: has more cells than the header; quote cells that hold {separator!r}"
            )
        cells += [""] * (len(header) - len(cells))
        rows.append(Row(where, {n: cell for n, cell in zip(header, cells, strict=False) if n}))
    if not rows:
        raise DataError(f"{path}: has a header and no rows")
    return rows
