"""What a question asks for, read from its words. A word that is not listed here asks for nothing."""

import re
from dataclasses import dataclass
from enum import StrEnum

from pipeline.models.manifest import Finding

MAX_CHARACTERS = 2000


class Topic(StrEnum):
    PRESENCE = "presence"
    """Of the bundle's own finding."""
    PLACE = "place"
    WHITENESS = "whiteness"
    SIZE = "size"
    OTHER_FINDING = "other finding"
    REPORT = "report"
    BEYOND = "beyond"
    """Something that only a VLM might answer."""


# By the names in NIH's labels.
FINDING_WORDS = {
    "Edema": (
        r"o?edema\w*|congest\w*|fluid overload|wet lungs?|lungs? (look |are )?wet|"
        r"(fluid|water) (in|on) the lungs?"
    ),
    "Effusion": r"effusions?|pleural fluid|fluid (in the pleura\w*|around)|hydrothorax",
    "Cardiomegaly": (
        r"cardiomegaly|(enlarged|big|large) heart|heart (\w+ ){0,2}(enlarged|big|large|size)|"
        r"size of the heart|cardiac enlargement"
    ),
    "Atelectasis": r"atelecta\w+",
    "Consolidation": r"consolidat\w+",
    "Infiltration": r"infiltrat\w+",
    "Pneumonia": r"pneumonia",
    "Pneumothorax": r"pneumothora\w+",
    "Emphysema": r"emphysema\w*",
    "Fibrosis": r"fibro(sis|tic)",
    "Hernia": r"hernia",
    "Mass": r"mass(es)?",
    "Nodule": r"nodul\w+",
    "Pleural_Thickening": r"pleural thickening|thickened pleura",
    "AP": r"ap|pa|projection|portable|(which|what) view",
}
_PLACE = (
    r"where|side|sided|left|right|zones?|lobes?|locat\w+|locali[sz]\w+|bilateral|unilateral|"
    r"distribut\w+|which (lung|part)|region"
)
_WHITENESS = r"white\w*|lwi|bright\w*|opaque|dense\w*|density|haz[yi]\w*|dark\w*"
_SIZE = (
    r"larger|bigger|smaller|large|big|size|area|share|fraction|occup\w+|cover\w*|segment\w*|outline"
)
_REPORT = r"report|summar\w+|describe|impression|findings|overview|what do you see|write.?up"
# What no tool here measures, even of a finding that one detects.
_BEYOND = (
    r"why|cause\w*|treat\w*|therapy|dose|prescri\w+|prognos\w+|surviv\w+|die|discharg\w+|worse\w*|better|improv\w+|"
    r"prior|previous|yesterday|chang\w+|sever\w+|how bad|grade|cardiogenic|malignan\w+|cancer\w*|tumou?r\w*|"
    r"fractur\w+|tubes?|lines?|catheters?|pacemakers?|tubercul\w+|covid|cerebral|brain|leg|ankle|peripheral|"
    r"subcutaneous|pericardial|soft tissue|ml|litres?|liters?|cm|mm|normal|healthy"
)


@dataclass(frozen=True)
class Meaning:
    topics: frozenset[Topic]
    others: tuple[str, ...]
    """The other findings that it names."""


def _has(pattern: str, text: str) -> bool:
    return bool(re.search(rf"\b({pattern})\b", text.casefold()))


def _findings(text: str, own: Finding) -> list[str]:
    words = {own.label: f"{re.escape(own.label.casefold())}|{re.escape(own.name.casefold())}"}
    words |= {
        own.label if name.casefold() == own.label.casefold() else name: p
        for name, p in FINDING_WORDS.items()
    }
    return [name for name, pattern in words.items() if _has(pattern, text)]


def understand(question: str, context: str, own: Finding) -> Meaning:
    """The context only says what "it" is."""
    named = _findings(question, own)
    if not named and re.search(
        r"\b(is|see|find|confirm|rule|locate) it\b(?! (an?|the)\b)", question.casefold()
    ):
        named = _findings(context, own)[:1] if len(question.split()) <= 6 else []
    others = tuple(name for name in named if name != own.label)
    about_lungs = _has(r"lungs?|lwi|whiteness|hemithora\w+|side", question)
    asked = {
        Topic.PRESENCE: own.label in named,
        Topic.PLACE: own.label in named and _has(_PLACE, question),
        Topic.WHITENESS: about_lungs and not named and _has(_WHITENESS, question),
        Topic.SIZE: about_lungs and not named and _has(_SIZE, question),
        Topic.OTHER_FINDING: bool(others),
        Topic.REPORT: not named and _has(_REPORT, question),
    }
    topics = {topic for topic, is_asked in asked.items() if is_asked}
    if _has(_BEYOND, question) or not topics:
        return Meaning(frozenset({Topic.BEYOND}), ())
    return Meaning(frozenset(topics), others)
