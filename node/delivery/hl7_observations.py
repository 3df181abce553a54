"""What an HL7 message says, as its OBX segments."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from pipeline.base.product import CODING_SCHEME, RESEARCH_USE
from pipeline.base.verdict import Outcome, Urgency

FLAGS = {Urgency.CRITICAL: "AA", Urgency.URGENT: "AA", Urgency.REVIEW: "A"}
PRELIMINARY, _WRONG = "P", "W"  # table 0085
TRIAGE = f"AI_TRIAGE^AI triage, not a radiology report^{CODING_SCHEME}"
_LINE_LENGTH = 160  # many receivers take no more than 199 characters in one value

# HL7 2.7.1. The library's own escaping would also turn every non-ASCII letter into a hex code.
_ESCAPES = str.maketrans(
    {"|": "\\F\\", "^": "\\S\\", "&": "\\T\\", "~": "\\R\\", "\\": "\\E\\"}
    | {chr(code): f"\\X{code:02X}\\" for code in (*range(32), 127)}
)

Observation = dict[int, str]
"""An OBX segment's fields, by number."""


@dataclass(frozen=True)
class FindingResult:
    key: str
    outcome: Outcome
    headline: str
    probability: float | None
    urgency: Urgency
    change: str | None = None
    prior_taken_at: datetime | None = None
    prior_probability: float | None = None


@dataclass(frozen=True)
class Alert:
    control_id: str
    made_at: datetime
    urgency: Urgency
    headline: str
    """Of the most urgent finding."""
    comment: str
    first: FindingResult
    """The observations that name no finding are about this one, the bundle's first."""
    findings: Sequence[FindingResult]
    """The most urgent first. Empty if the config names no findings."""


@dataclass(frozen=True)
class Correction:
    control_id: str
    made_at: datetime
    alert_id: str
    """The control ID of the alert that it withdraws."""
    standing: Urgency | None
    """The highest of the study's other alerts."""


def escape(text: str) -> str:
    return text.translate(_ESCAPES)


def observations(content: Alert | Correction, study_uid: str) -> list[Observation]:
    study = (
        [{2: "ST", 3: "110180^Study Instance UID^DCM", 5: escape(study_uid)}] if study_uid else []
    )
    made = _alert(content, study) if isinstance(content, Alert) else _correction(content, study)
    return [{11: PRELIMINARY, **observation} for observation in made]


def _alert(alert: Alert, study: Sequence[Observation]) -> Iterator[Observation]:
    first = alert.first
    # A worklist may show this segment alone, so its text also names what the flag is for.
    text = ", ".join(dict.fromkeys((first.headline, alert.headline)))
    yield {2: "CWE", 3: TRIAGE, 5: _coded(first.outcome, text), 8: FLAGS[alert.urgency]}
    if first.probability is not None:
        yield {2: "NM", 3: "122157^Probability^DCM", 5: f"{first.probability:.4f}"}
    yield from study
    yield from _comment(alert.comment)
    if alert.findings:
        yield _urgency(alert.urgency, alert.headline)
    for finding in alert.findings:
        yield from ({4: escape(finding.key), **each} for each in _finding(finding))


def _finding(finding: FindingResult) -> Iterator[Observation]:
    def name(code: str, meaning: str) -> str:
        return _coded(code, f"{meaning} of {finding.key}")

    outcome, flag = _coded(finding.outcome, finding.headline), FLAGS.get(finding.urgency, "")
    yield {2: "CWE", 3: name("AI_FINDING", "AI triage"), 5: outcome, 8: flag}
    if finding.probability is not None:
        yield {2: "NM", 3: name("AI_PROBABILITY", "Probability"), 5: f"{finding.probability:.4f}"}
    if change := finding.change:
        yield {
            2: "CWE",
            3: name("AI_CHANGE", "Change"),
            5: _coded(change, change.replace("_", " ")),
        }
    if finding.prior_taken_at:
        yield {
            2: "DT",
            3: name("AI_PRIOR_DATE", "Prior film"),
            5: f"{finding.prior_taken_at:%Y%m%d}",
        }
    if (before := finding.prior_probability) is not None:
        yield {2: "NM", 3: name("AI_PRIOR_PROBABILITY", "Prior probability"), 5: f"{before:.4f}"}


def _correction(correction: Correction, study: Sequence[Observation]) -> Iterator[Observation]:
    yield {2: "CWE", 3: TRIAGE, 5: _coded("WITHDRAWN", "AI RESULT WITHDRAWN"), 11: _WRONG}
    yield {2: "ST", 3: _coded("AI_WITHDRAWN_ID", "Withdrawn message"), 5: correction.alert_id}
    yield from study
    left = "Another alert for this study still holds." if correction.standing else ""
    yield from _comment(
        "The earlier AI alert is withdrawn, because its image or its result was replaced. "
        f"This does not say that the chest is normal. {left} {RESEARCH_USE}".replace("  ", " ")
    )
    if correction.standing:
        yield _urgency(correction.standing, left)


def _urgency(urgency: Urgency, text: str) -> Observation:
    name = _coded("AI_URGENCY", "AI triage urgency")
    return {2: "CWE", 3: name, 5: _coded(urgency, text), 8: FLAGS[urgency]}


def _comment(text: str) -> Iterator[Observation]:
    for number, line in enumerate(textwrap.wrap(text, _LINE_LENGTH), 1):
        yield {2: "TX", 3: "121106^Comment^DCM", 4: str(number), 5: escape(line)}


def _coded(code: str, text: str) -> str:
    return f"{code.upper()}^{escape(text)}^{CODING_SCHEME}"
