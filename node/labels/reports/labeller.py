"""A label for each finding from the text of a report. Pure: nothing is stored or logged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import pairwise

from node.config.report_phrases import ReportPhrases
from node.labels.reports.layout import Part, parts, says_something
from node.labels.reports.statements import Claim, claims, takes_back
from node.labels.reports.terms import Lexicon, lexicon
from node.labels.reports.vocabulary import FINDINGS
from node.labels.reports.words import is_english, is_foreign, words_of

MAX_REPORT_CHARACTERS = 50_000
_BUILT_IN = ReportPhrases()


class Basis(StrEnum):
    """Why a label is what it is. The last four come with no value."""

    STATED = "stated"
    NOT_MENTIONED = "not mentioned"
    HEDGED = "hedged"
    NO_FINDINGS = "empty or with no findings"
    NOT_ENGLISH = "not recognised as English"
    TOO_LONG = "too long"


@dataclass(frozen=True)
class ReportLabel:
    value: bool | None
    """None is for a person to decide."""
    basis: Basis
    sentence: str = field(default="", repr=False)
    """It can identify a patient, so it is kept out of the repr."""


_Said = dict[str, tuple[Claim, str]]


def label_report(
    report: str,
    phrases: ReportPhrases = _BUILT_IN,
    earlier: Mapping[str, ReportLabel] | None = None,
) -> dict[str, ReportLabel]:
    """A label for each of the five findings.

    With the `earlier` labels of the same study, `report` is an addendum: it replaces the labels of
    the findings that it mentions. One that cannot be read may have changed any, and empties all.
    """
    if len(report) > MAX_REPORT_CHARACTERS:
        return _undecided(Basis.TOO_LONG)
    labels = dict(earlier or _undecided(Basis.NO_FINDINGS))
    found = parts(report)
    words = words_of(" ".join(s for part in found for s in (*part.findings, *part.impression)))
    read = [_read(part, lexicon(phrases)) for part in found]
    if not is_english(words) and (any(read) or not earlier or is_foreign(words)):
        return _undecided(Basis.NOT_ENGLISH)
    original = [*found[0].findings, *found[0].impression]
    # Only a whole report can deny a finding by silence: an addendum alone cannot.
    if read[0] or says_something(original):
        for finding, label in labels.items():
            if label.basis is Basis.NO_FINDINGS:
                labels[finding] = ReportLabel(False, Basis.NOT_MENTIONED)
    for said in read:
        for finding, (claim, sentence) in said.items():
            labels[finding] = _amended(labels[finding], claim, sentence)
    return labels


def _undecided(basis: Basis) -> dict[str, ReportLabel]:
    return dict.fromkeys(FINDINGS, ReportLabel(None, basis))


def _amended(earlier: ReportLabel, claim: Claim, sentence: str) -> ReportLabel:
    if claim is Claim.UNSURE:
        return ReportLabel(None, Basis.HEDGED, sentence)
    if claim is Claim.PARTLY_ABSENT and earlier.value and _other_side(earlier.sentence, sentence):
        return earlier
    return ReportLabel(claim is Claim.PRESENT, Basis.STATED, sentence)


def _other_side(affirmed: str, denied: str) -> bool:
    """Whether the denial names another side or size than the finding had."""
    kinds = {"left", "right", "large", "tension", "new"}.intersection(words_of(denied))
    return bool(kinds.difference(words_of(affirmed)))


def _read(part: Part, known: Lexicon) -> _Said:
    """The impression is the radiologist's last word, where it is a plain yes or no."""
    said = _strongest(part.findings, known)
    for finding, (claim, sentence) in _strongest(part.impression, known).items():
        if claim is Claim.ABSENT or finding not in said or claim >= said[finding][0]:
            said[finding] = claim, sentence
    return said


def _strongest(sentences: Sequence[str], known: Lexicon) -> _Said:
    said: _Said = {}
    tagged = [known.terms(words_of(sentence)) for sentence in sentences]
    for sentence, (terms, following) in zip(sentences, pairwise([*tagged, []]), strict=True):
        found = list(claims(terms))
        if len(found) == 1 and takes_back(following):
            found = [(found[0][0], Claim.ABSENT)]
        for finding, claim in found:
            if finding not in said or claim > said[finding][0]:
                said[finding] = claim, sentence
    return said
