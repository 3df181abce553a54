"""The final reports in an ORU message."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from node.config.reports import ReportSettings
from node.labels.reports.final_report import LONGEST_IDENTIFIER, FinalReport, Kind
from node.labels.reports.hl7_text import MessageError, Segment
from node.ledger.reports import PatientId, Source
from pipeline.base.product import CODING_SCHEME

MAX_ORDERS = 100
_TEXT_TYPES = ("TX", "FT", "ST", "")
_WITHDRAWN = ("W", "D")  # HL7 table 0085: wrong, and deleted
_TIME = re.compile(r"(\d{12})(\d\d)?(?:\.\d{1,4})?([+-]\d{4})?")
# By OBX-3: a suffix of HL7 7.2.3, a LOINC code, or a name.
_SECTIONS = {
    "IMPRESSION": r"imp|19005-8|55110-1|impressions?|conclusions?",
    "ADDENDUM": r"adt|add|55107-7|addend(um|a)",
    "HISTORY": r"11329-0|55752-0|18785-6|(clinical )?(history|indications?|information)"
    r"|reason for (study|exam)",
    "RECOMMENDATION": r"rec|18783-1|recommendations?",
    "COMPARISON": r"18834-2|comparisons?",
}


@dataclass
class _Order:
    pid: Segment | None
    orc: Segment | None
    obr: Segment
    observations: list[Segment] = field(default_factory=list)


def final_reports(
    segments: Sequence[Segment], settings: ReportSettings
) -> tuple[list[FinalReport], MessageError | None]:
    """One order's fault does not cost the others, so it is returned beside them."""
    orders = list(_orders(segments))
    if not 0 < len(orders) <= MAX_ORDERS:
        raise MessageError(100, f"a message has 1 to {MAX_ORDERS} OBR segments, not {len(orders)}")
    found: list[FinalReport] = []
    fault = None
    for order in orders:
        try:
            found += filter(None, [_report(order, settings)])
        except MessageError as error:
            fault = error
    return found, fault


def _orders(segments: Sequence[Segment]) -> Iterator[_Order]:
    pid = orc = order = None
    for segment in segments:
        match segment.name:
            case "MSH":
                raise MessageError(100, "an MLLP block holds one message, not several")
            case "PID":
                pid, orc, order = segment, None, None
            case "ORC":
                orc = segment
            case "OBR":
                yield (order := _Order(pid, orc, segment))
                orc = None
            case "OBX" if order:
                order.observations.append(segment)


def _report(order: _Order, settings: ReportSettings) -> FinalReport | None:
    """None for what is not final, and for our own alert, which a RIS may send back as final."""
    if order.obr.value(4, 3) == CODING_SCHEME:
        return None
    texts = [obx for obx in order.observations if obx.value(2).upper() in _TEXT_TYPES]
    if any(obx.value(3, 3) == CODING_SCHEME for obx in order.observations):
        texts = [obx for obx in texts if obx.value(3, 3) not in (CODING_SCHEME, "DCM")]
    status, final = order.obr.value(25).upper(), settings.final_statuses
    own = [obx.value(11).upper() or status for obx in texts]
    standing = [obx for obx, its in zip(texts, own, strict=True) if its in final]
    if own and all(its in _WITHDRAWN for its in own):
        kind = Kind.WITHDRAWAL
    elif (status and status not in final) or not (status or standing):
        return None
    elif not any(obx.text(5).strip() for obx in standing):
        if order.observations and not texts:
            raise MessageError(101, "a final report has no text; send it as OBX of type TX or FT")
        return None
    else:
        kind = Kind.CORRECTION if {status, *own} & (set(final) - {"F"}) else Kind.FINAL
    return FinalReport(
        _accession(order, settings.accession_fields),
        _text(standing),
        Source.HL7,
        _patients(order.pid, with_issuers=settings.match_issuer),
        _seconds(order.obr.value(22)),
        kind,
    )


def _accession(order: _Order, places: Sequence[str]) -> str:
    for place in places:
        segment = order.obr if place.startswith("OBR") else order.orc
        if segment and (number := segment.value(int(place[4:]))):
            if len(number) > LONGEST_IDENTIFIER:
                raise MessageError(102, f"{place} is too long for an accession number")
            return number
    problem = f"no accession number is in {', '.join(places)}; see reports.accession_fields"
    raise MessageError(101, problem)


def _patients(pid: Segment | None, *, with_issuers: bool) -> list[PatientId]:
    """PID-3; or, as before HL7 v2.3.1, PID-2 and PID-4. Component 4 names the issuer."""
    if not pid:
        return []
    given = [cx for cx in pid.repetitions(3) if cx[0][0]]
    given = given or [cx for number in (2, 4) for cx in pid.repetitions(number) if cx[0][0]]
    patients = []
    for cx in given:
        issuers = [name for name in cx[3][:2] if name] if with_issuers and len(cx) > 3 else []
        if any(len(text) > 4 * LONGEST_IDENTIFIER for text in (cx[0][0], *issuers)):
            raise MessageError(102, "PID-3 is too long for a patient ID")
        patients.append(PatientId(cx[0][0], issuers))
    return patients


def _text(observations: Sequence[Segment]) -> str:
    """A line for each OBX, under a heading wherever OBX-3 starts another section."""
    lines, section = [], None
    for obx in observations:
        names = [name for component in obx.repetitions(3)[0][:2] for name in component]
        its = next(
            (
                s
                for s, pattern in _SECTIONS.items()
                for n in names
                if re.fullmatch(pattern, n, re.I)
            ),
            None,
        )
        if its != section:
            lines.append(f"{its or 'FINDINGS'}:")
        lines.append(obx.text(5))
        section = its
    return "\n".join(lines)


def _seconds(stamp: str) -> float | None:
    """A date alone cannot order a day's addenda. With no offset, the time is the node's."""
    with suppress(ValueError, OverflowError, OSError):
        if found := _TIME.fullmatch(stamp):
            minute, second, offset = found[1], found[2] or "00", found[3] or ""
            form = "%Y%m%d%H%M%S" + "%z" * bool(offset)
            return datetime.strptime(minute + second + offset, form).timestamp()
    return None
