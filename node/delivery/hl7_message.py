"""The ORU^R01 alert, in HL7 v2.5.1. The same case always gives the same bytes."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from pydicom import Dataset

from node.config.destinations import Hl7Destination
from node.config.hl7_fields import DEFAULT_FIELDS, PLACEHOLDER
from pipeline.base.product import CODING_SCHEME
from pipeline.base.verdict import Outcome, Urgency
from pipeline.ingest.header import header_date, header_text, taken_at

ENCODINGS = {"UNICODE UTF-8": "utf-8", "8859/1": "latin-1", "ASCII": "ascii"}
FLAGS = {Urgency.CRITICAL: "AA", Urgency.URGENT: "AA", Urgency.REVIEW: "A"}
_ORDER_PRIORITIES = {Urgency.CRITICAL: "S", Urgency.URGENT: "S", Urgency.REVIEW: "A"}
_PRELIMINARY = "P"
_LINE_LENGTH = 160  # many receivers take no more than 199 characters in one value
_TRIAGE = f"AI_TRIAGE^AI triage, not a radiology report^{CODING_SCHEME}"

# HL7 2.7.1. The library's own escaping would also turn every non-ASCII letter into a hex code.
_ESCAPES = str.maketrans(
    {"|": "\\F\\", "^": "\\S\\", "&": "\\T\\", "~": "\\R\\", "\\": "\\E\\"}
    | {chr(code): f"\\X{code:02X}\\" for code in (*range(32), 127)}
)


@dataclass(frozen=True)
class Alert:
    control_id: str
    made_at: datetime
    outcome: Outcome
    """Of the lead finding, as `probability` is."""
    urgency: Urgency
    headline: str
    probability: float | None
    comment: str


def escape(text: str) -> str:
    return text.translate(_ESCAPES)


def build_message(alert: Alert, header: Dataset, destination: Hl7Destination) -> bytes:
    """Raises UnicodeEncodeError rather than alter a patient's ID."""
    now, taken = _stamp(alert.made_at), taken_at(header)
    fields = {
        "MSH-2": "^~\\&",
        "MSH-7": now,
        "MSH-9": "ORU^R01^ORU_R01",
        "MSH-10": alert.control_id,
        "MSH-12": "2.5.1",
        "MSH-18": destination.character_set,
        "PID-1": "1",
        "OBR-1": "1",
        "OBR-4": _TRIAGE,
        "OBR-7": _stamp(taken) if taken else "",
        "OBR-22": now,
        "OBR-25": _PRELIMINARY,
    }
    if destination.order_priority:
        priority = _ORDER_PRIORITIES[alert.urgency]
        fields |= {"ORC-1": "RE", "TQ1-1": "1", "TQ1-9": priority}
        fields |= dict.fromkeys(("ORC-7", "OBR-27"), f"^^^^^{priority}")
    encoding = ENCODINGS[destination.character_set]
    for name, template in {**DEFAULT_FIELDS, **destination.fields}.items():
        filled = PLACEHOLDER.sub(lambda found: _value(header, found[1], encoding), template)
        fields[name] = filled.rstrip("^&")
    segments: dict[str, dict[int, str]] = defaultdict(dict)
    for name, value in fields.items():
        segments[name[:3]][int(name[4:])] = value
    order = ("MSH", "PID", "PV1", "ORC", "OBR", "TQ1")
    lines = [_segment(name, segments[name]) for name in order if name in segments]
    lines += [
        _segment("OBX", {1: str(number), 11: _PRELIMINARY, **observation})
        for number, observation in enumerate(_observations(alert, header), 1)
    ]
    return "".join(f"{line}\r" for line in lines).encode(encoding)


def _observations(alert: Alert, header: Dataset) -> list[dict[int, str]]:
    outcome = f"{alert.outcome.upper()}^{escape(alert.headline)}^{CODING_SCHEME}"
    observations = [{2: "CWE", 3: _TRIAGE, 5: outcome, 8: FLAGS[alert.urgency]}]
    if alert.probability is not None:
        observations.append({2: "NM", 3: "122157^Probability^DCM", 5: f"{alert.probability:.4f}"})
    if study := header_text(header, "StudyInstanceUID"):
        observations.append({2: "ST", 3: "110180^Study Instance UID^DCM", 5: escape(study)})
    lines = textwrap.wrap(alert.comment, _LINE_LENGTH)
    return observations + [
        {2: "TX", 3: "121106^Comment^DCM", 4: str(n), 5: escape(line)}
        for n, line in enumerate(lines, 1)
    ]


def _segment(name: str, fields: Mapping[int, str]) -> str:
    first = 2 if name == "MSH" else 1  # MSH-1 is the separator itself
    return "|".join([name, *(fields.get(place, "") for place in range(first, max(fields) + 1))])


def _stamp(moment: datetime) -> str:
    return moment.strftime("%Y%m%d%H%M%S%z")


def _value(header: Dataset, keyword: str, encoding: str) -> str:
    text = header_text(header, keyword)
    if keyword.endswith("Date"):
        return f"{day:%Y%m%d}" if (day := header_date(header, keyword)) else ""
    if keyword in ("PatientName", "ReferringPhysicianName"):
        # The first of the name's three scripts that is filled. HL7 has the suffix before the prefix.
        name = (
            re.sub(r"^[\^=]*=", "", text).split("=")[0].encode(encoding, "replace").decode(encoding)
        )
        family, given, middle, prefix, suffix = [*name.split("^"), *[""] * 4][:5]
        return "^".join(map(escape, (family, given, middle, suffix, prefix)))
    return escape(text)
