"""What a question asks for, read from its words. A word that is not listed here is for the VLM."""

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
        r"cardiomegaly|(enlarged|big|large) heart|heart (is |looks? |appears? |too )*"
        r"(enlarged|big|large|size)|size of the heart|cardiac enlargement"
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
_LUNGS = r"lungs?|lwi|whiteness|hemithora\w+|side"
_FILLER = """
a about all also alveolar an and any anything appear appears are at be both by call can chest
clear confirm could cxr detect detected do does draft evidence exclude features field fields film
for free from give has have her here his how i image in index interstitial is it its likelihood
likely look looks me more most much no not of on one or out patient picture please pleural
possible presence present probability pulmonary radiograph ray rule s see seen show shows sign
signs suggest suspect suspected taken takes tell than that the their there these think this to up
vascular view visible we what whether which with would write x xray you your
"""


@dataclass(frozen=True)
class Meaning:
    topics: frozenset[Topic]
    others: tuple[str, ...]
    """The other findings that it names."""


def _has(pattern: str, text: str) -> bool:
    return bool(re.search(rf"\b({pattern})\b", text.casefold()))


def _words_for(own: Finding) -> dict[str, str]:
    words = {own.label: f"{re.escape(own.label.casefold())}|{re.escape(own.name.casefold())}"}
    words |= {
        own.label if name.casefold() == own.label.casefold() else name: p
        for name, p in FINDING_WORDS.items()
    }
    return words


def _findings(text: str, own: Finding) -> list[str]:
    return [name for name, pattern in _words_for(own).items() if _has(pattern, text)]


def _is_understood(question: str, own: Finding) -> bool:
    """One unknown word can change everything: "laryngeal edema", "has the edema improved"."""
    known = "|".join([*_words_for(own).values(), _PLACE, _WHITENESS, _SIZE, _REPORT, _LUNGS])
    rest = re.sub(rf"\b({known})\b", " ", question.casefold())
    return set(re.findall(r"\w+", rest)) <= set(_FILLER.split())


def understand(question: str, context: str, own: Finding) -> Meaning:
    """The context only says what "it" is, and only if it names one finding."""
    named = _findings(question, own)
    if not named and _has("it", question) and len(meant := _findings(context, own)) == 1:
        named = meant
    others = tuple(name for name in named if name != own.label)
    about_lungs = _has(_LUNGS, question) and not named
    asked = {
        Topic.PRESENCE: own.label in named,
        Topic.PLACE: own.label in named and _has(_PLACE, question),
        Topic.WHITENESS: about_lungs and _has(_WHITENESS, question),
        Topic.SIZE: about_lungs and _has(_SIZE, question),
        Topic.OTHER_FINDING: bool(others),
        Topic.REPORT: not named and _has(_REPORT, question),
    }
    topics = frozenset(topic for topic, is_asked in asked.items() if is_asked)
    if not (topics and _is_understood(question, own)):
        return Meaning(frozenset({Topic.BEYOND}), ())
    return Meaning(topics, others)
