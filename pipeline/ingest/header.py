"""Values from a header that may hold anything."""

import re
from datetime import date, datetime, time, tzinfo

from pydicom import Dataset
from pydicom.multival import MultiValue

_YEARS_PER_UNIT = {"D": 1 / 365.25, "W": 7 / 365.25, "M": 1 / 12, "Y": 1, "": 1}


def header_text(header: Dataset, keyword: str) -> str:
    """An element as text, or nothing if it is absent or cannot be parsed."""
    try:
        value = header.get(keyword)
        if keyword.endswith("Sequence"):
            return " ".join(str(item.get("CodeMeaning", "")) for item in value or ())
        parts = value if isinstance(value, MultiValue) else [value]
        return " ".join(str(part).strip() for part in parts if part is not None)
    except Exception:  # pydicom parses an element on first use, and fails in many ways
        return ""


def stored_text(header: Dataset, keyword: str) -> str:
    """As any database can hold it. The standard allows 64 characters, and senders write more."""
    return header_text(header, keyword)[:200].replace("\0", "").encode(errors="replace").decode()


def device_name(header: Dataset) -> str:
    return stored_text(header, "StationName") or stored_text(header, "ManufacturerModelName")


def header_date(header: Dataset, keyword: str) -> date | None:
    try:
        return datetime.strptime(
            re.sub(r"[.-]", "", header_text(header, keyword))[:8], "%Y%m%d"
        ).date()
    except ValueError:
        return None


def header_zone(header: Dataset) -> tzinfo | None:
    """PS3.3 C.12.1.1.8. None means local time."""
    try:
        return datetime.strptime(header_text(header, "TimezoneOffsetFromUTC"), "%z").tzinfo
    except ValueError:
        return None


def taken_at(header: Dataset) -> datetime | None:
    """When the film was exposed. With a date and no time, the end of that day.

    An import or a capture gives an old film a new series and content date, so those come last.
    """
    sources = {"AcquisitionDateTime": header_text(header, "AcquisitionDateTime")[8:]} | {
        f"{stem}Date": header_text(header, f"{stem}Time")
        for stem in ("Acquisition", "Study", "Series", "Content")
    }
    for keyword, clock in sources.items():
        if day := header_date(header, keyword):
            stated = re.match(r"([01]\d|2[0-3]):?([0-5]\d)?:?([0-5]\d)?", clock)
            hour, minute, second = map(int, stated.groups("0")) if stated else (23, 59, 59)
            zone = header_zone(header) or datetime.now().astimezone().tzinfo
            return datetime.combine(day, time(hour, minute, second), zone)
    return None


def age_in_years(header: Dataset) -> float | None:
    stated = re.fullmatch(r"(\d{1,3}) ?([DWMY]?)", header_text(header, "PatientAge").upper())
    # Anonymisers write zero years; an infant's age comes in days, weeks or months.
    if stated and (int(stated[1]) or stated[2] in ("D", "W", "M")):
        return int(stated[1]) * _YEARS_PER_UNIT[stated[2]]
    born, taken = header_date(header, "PatientBirthDate"), taken_at(header)
    # An anonymiser may give both dates one value, which a newborn's age of zero tells apart.
    if born and taken and (born < (studied := taken.date()) or (stated and born == studied)):
        return studied.year - born.year - ((studied.month, studied.day) < (born.month, born.day))
    return None
