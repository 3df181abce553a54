"""Keeping a spreadsheet from running a cell as a formula, and reading such a cell back."""

import re

# A formula can also start after a separator that another locale splits at.
_START, _FORMULA = r"(^|[;,\t\r\n])", r'(?=[\s"]*[=+@＝＋－＠-])'


def inert(cell: str) -> str:
    """With an apostrophe before whatever a spreadsheet would run."""
    return re.sub(_START + _FORMULA, r"\1'", cell)


def restored(cell: str) -> str:
    """Without the apostrophes that `inert` added."""
    return re.sub(f"{_START}'{_FORMULA}", r"\1", cell) if "'" in cell else cell
