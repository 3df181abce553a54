"""A sentence as terms: the longest known phrase at each place, with its role."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from node.config.report_phrases import ReportPhrases
from node.labels.reports import vocabulary
from node.labels.reports.vocabulary import FINDINGS, Role
from node.labels.reports.words import words_of


@dataclass(frozen=True)
class Term:
    text: str
    role: Role
    findings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Lexicon:
    known: Mapping[tuple[str, ...], Term]
    longest: Mapping[str, int]
    """The length of the longest phrase that starts with each word."""

    def terms(self, words: Sequence[str]) -> list[Term]:
        found, place = [], 0
        while place < len(words):
            term, length = self._at(words, place)
            found.append(term)
            place += length
        return found

    def _at(self, words: Sequence[str], place: int) -> tuple[Term, int]:
        for length in range(min(self.longest.get(words[place], 0), len(words) - place), 0, -1):
            if term := self.known.get(tuple(words[place : place + length])):
                return term, length
        return Term(words[place], Role.WORD), 1


@lru_cache(maxsize=8)
def lexicon(site: ReportPhrases) -> Lexicon:
    known = {phrase: Term(" ".join(phrase), role) for phrase, role in vocabulary.cues()}
    site_names = [(tuple(words_of(text)), f) for f in FINDINGS for text in getattr(site, f)]
    for phrase, finding in (*vocabulary.names(), *site_names):
        others = known[phrase].findings if phrase in known else ()
        known[phrase] = Term(" ".join(phrase), Role.FINDING, (*others, finding))
    for role, texts in (
        (Role.NEGATION, site.negations),
        (Role.NEGATION_AFTER, site.negations_after),
        (Role.HEDGE, site.hedges),
        (Role.HEDGE_AFTER, site.hedges_after),
        (Role.OTHER, site.exclusions),
    ):
        for words in map(words_of, texts):
            known[tuple(words)] = Term(" ".join(words), role)
    return Lexicon(known, {p[0]: len(p) for p in sorted(filter(None, known), key=len)})
