"""A final report on its way into the ledger, which keeps its labels and not its text."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial

import sqlalchemy as sa

from node.config.report_phrases import ReportPhrases
from node.labels.reports.labeller import MAX_REPORT_CHARACTERS, Basis, ReportLabel, label_report
from node.labels.reports.layout import parts, says_something
from node.ledger.matching import add_reports
from node.ledger.reports import KeptLabel, PatientId, Report, Source

LONGEST_IDENTIFIER = 64
_LONGEST_SENTENCE = 500


class Kind(Enum):
    FINAL = auto()
    CORRECTION = auto()
    """An addendum, or the whole report again."""
    WITHDRAWAL = auto()
    """The report was wrong, as when it was filed under another patient."""


@dataclass(frozen=True, repr=False)
class FinalReport:
    accession: str
    text: str
    source: Source
    patients: Sequence[PatientId] = ()
    signed_at: float | None = None
    kind: Kind = Kind.FINAL

    @property
    def digest(self) -> str:
        patients = sorted(patient.id for patient in self.patients)
        said = (self.accession, patients, self.signed_at, self.kind.name, self.text)
        return hashlib.sha256(ascii(said).encode()).hexdigest()


def store(
    ledger: sa.Engine, now: float, party: str, found: Sequence[FinalReport], phrases: ReportPhrases
) -> int:
    """In one transaction. Returns how many were new."""
    incoming = [
        (
            Report(each.digest, each.accession, each.patients, each.source, now, each.signed_at),
            partial(_labelled, each, phrases),
        )
        for each in found
    ]
    return add_reports(ledger, now, party, incoming)


def _labelled(
    final: FinalReport, phrases: ReportPhrases, report: Report, standing: Mapping[str, KeptLabel]
) -> Report:
    if final.kind is Kind.WITHDRAWAL:
        return replace(report, whole=True)
    whole = final.source is Source.HL7 and _is_whole(final.text)
    alone = label_report(final.text, phrases)
    earlier = {} if whole else {key: _as_made(kept) for key, kept in standing.items()}
    amended = label_report(final.text, phrases, alone | earlier) if earlier else alone
    unsaid = {Basis.NO_FINDINGS}
    if final.kind is Kind.CORRECTION and not whole:  # its original may never come
        unsaid.add(Basis.NOT_MENTIONED)
    labels = {}
    for key, label in amended.items():
        # The earlier report may prove to be another patient's, so this one's own reading is kept.
        unchanged = label is earlier.get(key)
        own = alone[key] if unchanged else label
        if own.basis not in unsaid:
            replaces = not unchanged and own.basis is not Basis.NOT_MENTIONED
            sentence = own.sentence[:_LONGEST_SENTENCE].replace("\0", "")
            labels[key] = KeptLabel(own.value, own.basis, sentence, replaces)
    return replace(report, whole=whole, labels=labels)


def _as_made(kept: KeptLabel) -> ReportLabel:
    return ReportLabel(kept.value, Basis(kept.basis), kept.sentence)


def _is_whole(text: str) -> bool:
    """It has findings and an impression, so what it no longer mentions is taken back."""
    if len(text) > MAX_REPORT_CHARACTERS:
        return False
    original = parts(text)[0]
    return bool(original.impression) and says_something(original.findings)
