"""The cells of an Excel workbook, as text."""

import re
import zipfile
import zlib
from datetime import date, time
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from pipeline.base.errors import DataError

SUFFIXES = (".xlsx", ".xlsm")
MAX_UNPACKED_BYTES = 256 * 2**20
MAX_CELLS = 20_000_000
_LAST_CELL = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """Each visible sheet by name, from cell A1 on."""
    try:
        _refuse_if_too_large(path)
        with CalamineWorkbook.from_path(path) as book:
            return {
                sheet.name: [
                    list(map(_text, row))
                    for row in book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
                ]
                for sheet in book.sheets_metadata
                if (sheet.typ, sheet.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
            }
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise DataError(
            f"{path}: is not an Excel workbook, or is damaged or has a password ({error}). "
            'Save it again as .xlsx or as "CSV UTF-8"'
        ) from error


def _refuse_if_too_large(path: Path) -> None:
    """The library holds a sheet as one block, with every empty cell up to the last one used."""
    with zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise DataError(
                f"{path}: unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20} MiB"
            )
        for name in archive.namelist():
            with archive.open(name) as part:
                last = _LAST_CELL.search(part.read(4096))
            if last and _column_number(last[1]) * int(last[2]) > MAX_CELLS:
                raise DataError(
                    f"{path}: a sheet reaches cell {(last[1] + last[2]).decode()}, past the limit "
                    f"of {MAX_CELLS:,} cells; copy the table alone into a new workbook"
                )


def _column_number(letters: bytes) -> int:
    return sum(int(letter - ord("@")) * int(26**n) for n, letter in enumerate(reversed(letters)))


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return cell.isoformat() if isinstance(cell, date | time) else str(cell)
