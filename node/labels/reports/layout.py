"""A report as its original text and its addenda, each as sentences of findings and impression."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import pairwise

from node.labels.reports.words import word_set, words_of


class _Section(Enum):
    FINDINGS = auto()
    IMPRESSION = auto()
    HISTORY = auto()
    TECHNIQUE = auto()
    ADDENDUM = auto()
    ORIGINAL = auto()


@dataclass(frozen=True)
class Part:
    findings: list[str] = field(default_factory=list)
    impression: list[str] = field(default_factory=list)


_HEADINGS = {
    _Section.IMPRESSION: r"(?:findings? ?(?:/|and|&) ?|final |overall )?"
    r"(?:impressions?|conclusions?|opinion|summary|imp)",
    _Section.FINDINGS: r"findings?|report|results?|interpretation|comments?|description",
    _Section.HISTORY: r"(?:clinical |patient |medical |relevant ){0,2}(?:history|hx|indications?)"
    r"(?: for \w{1,12})?|reason(?: for (?:the |this )?\w{1,12})?|(?:signs and )?symptoms"
    r"|clinical(?: (?:details|information|info|data|question|notes?|statement|findings|summary))?"
    r"|(?:admitting|admission|clinical|working|referring) diagnosis|question|recommendations?"
    r"|(?:underlying )?medical condition|(?:chief )?complaint",
    _Section.TECHNIQUE: r"comparisons?(?: study| studies)?|technique|exam|examination|procedure",
    _Section.ADDENDUM: r"(?:report )?(?:addend(?:um|a)|amendment|correction)(?: begins| report)?"
    r"|(?:amended|corrected|addended|supplementary) report",
    _Section.ORIGINAL: r"(?:original|initial) report|end (?:of )?addendum|addendum ends",
}
_ANY = "|".join(f"(?P<{section.name}>{names})" for section, names in _HEADINGS.items())
# Every repeat is bounded, so no text makes these patterns backtrack far.
_HEADING = re.compile(
    rf"(?P<start>^[\W_]{{0,40}}?|\b)(?:{_ANY})\b(?:\(s\))?(?P<end>[ *]{{0,3}}:| - |[^\w\n]{{0,40}}$|)",
    re.IGNORECASE | re.MULTILINE,
)
_ORGAN_HEADING = re.compile(
    r"^(?=(?:lungs?|heart|pleura|cardi|mediastin|chest|lines)[a-z /,&]{0,30}:)", re.I | re.M
)
_BULLET = re.compile(r"[-*•]|\(?\d{1,2}[.)](?!\d)|[A-Za-z][A-Za-z /]{0,30}:")
_SENTENCE_END = re.compile(
    r"(?<!\bvs)(?<!\bdr)(?<!\bapprox)(?<!\be\.g)(?<!\bi\.e)(?<!\bpl)[.!](?!\d|[a-z]\.)"
    r"|(?<=\w\?) (?!yes\b|none\b|no(?:[.,]|$))",
    re.IGNORECASE,
)
_OPEN_ENDS = word_set(
    """no not without or nor and of for the a an to is are be been has have with in may possible
    cannot evidence definite focal pleural pericardial pulmonary tissue soft significant large"""
)
_OPEN_STARTS = word_set("or nor and of is are has have be been seen identified cannot excluded")
_SHORTEST_WRAP = 30
_DESCRIBING = word_set(
    """lung lungs heart cardiac pulmonary cardiopulmonary cardiomediastinal pleural pleura lobe
    mediastinum normal negative unremarkable clear abnormality abnormalities disease process acute
    active nad wnl opacity opacities infiltrate infiltrates pneumonia atelectasis emphysema nodule
    edema pneumothorax ptx effusion cardiomegaly consolidation tuberculosis copd"""
)


def parts(report: str) -> list[Part]:
    """The original text, and then each addendum in the order written."""
    text = "\n".join(" ".join(line.split()) for line in report.splitlines())
    text = re.sub(r"\n{3,}", "\n\n", text)
    sections = list(_sections(text))
    headed = any(section is _Section.FINDINGS for section, _ in sections[1:])
    found = [part := Part()]
    on_top = False
    for section, body in sections:
        if section is _Section.ADDENDUM:
            # Some systems put the addendum above the report. It then ends at the next heading.
            on_top = not (found[0].impression or says_something(found[0].findings))
            found.append(part := Part())
        elif section is _Section.ORIGINAL or (on_top and (part.findings or part.impression)):
            part, on_top = found[0], False
        if section in (_Section.HISTORY, _Section.TECHNIQUE):
            part.findings.extend(() if headed else _unheaded_findings(section, body))
        elif section is _Section.IMPRESSION:
            part.impression.extend(_sentences(body))
        else:
            part.findings.extend(_sentences(body))
    return found


def says_something(sentences: Iterable[str]) -> bool:
    """Whether the chest is described at all. "Report to follow" and "no change" do not do that."""
    return any(_DESCRIBING.intersection(words_of(sentence)) for sentence in sentences)


def _sections(text: str) -> Iterator[tuple[_Section, str]]:
    """Text before the first heading counts as findings."""
    section, start = _Section.FINDINGS, 0
    for match in _HEADING.finditer(text):
        named = next(s for s in _Section if match[s.name])
        if _is_heading(match, named):
            yield section, text[start : match.start()]
            section, start = named, match.end()
    yield section, text[start:]


def _is_heading(match: re.Match[str], section: _Section) -> bool:
    """A hard wrap can leave "findings." alone on a line, or "comparison" at its start."""
    name, end = match[section.name], match["end"]
    before = match.string[max(match.start() - 2, 0) : match.start()]
    starts_line = not before or before.endswith("\n")
    starts = starts_line or before.rstrip()[-1:] in ".;*"
    if section is _Section.ADDENDUM and starts and name.lower().startswith("addend"):
        return True
    if end.endswith(":"):
        return starts or name.isupper() or (name[0].isupper() and section is not _Section.TECHNIQUE)
    return starts_line and bool(end or _ends_line(match)) and "." not in end and name[0].isupper()


def _ends_line(match: re.Match[str]) -> bool:
    return match.string[match.end() : match.end() + 1] in ("", "\n")


def _unheaded_findings(section: _Section, body: str) -> list[str]:
    """Without a heading of their own, the findings follow the history or the technique."""
    if section is _Section.TECHNIQUE:
        return _sentences(body)[1:]
    return _sentences(_ORGAN_HEADING.sub("\n", body.strip()).partition("\n\n")[2])


def _sentences(body: str) -> list[str]:
    lines = [line for line in body.replace("\n\n", "\n\0").split("\n") if line.strip("\0")]
    pieces = lines[:1]
    for line, following in pairwise(lines):
        pieces += [" " if _is_wrapped(line, following) else "\n", following]
    unwrapped = "".join(pieces).replace("\0", "")
    found = (s.strip() for line in unwrapped.split("\n") for s in _SENTENCE_END.split(line))
    return [sentence for sentence in found if any(c.isalpha() for c in sentence)]


def _is_wrapped(line: str, following: str) -> bool:
    """Whether a sentence runs on. Many reports put one statement on a line, with no full stop."""
    new_paragraph, following = following.startswith("\0"), following.lstrip("\0")
    if _BULLET.match(following):
        return False
    last, first = line.rpartition(" ")[2], following.partition(" ")[0]
    if last.lower() == "no" and ":" in line[-5:]:
        return False
    if last.lower() in _OPEN_ENDS or last.endswith((",", ":", "-", "/")):
        return True
    if new_paragraph or (first.istitle() and len(first) > 1):
        return False
    runs_on = first.lower().strip(".,") in _OPEN_STARTS or (first.islower() and not line.islower())
    return runs_on or len(line) + len(first) >= _SHORTEST_WRAP
