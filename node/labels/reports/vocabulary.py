"""The phrases that the rules know. They are model-written.

Commas separate phrases, and `a|b` is a choice of words, where an empty choice leaves the word out.
`_` joins words within one choice.
"""

from collections.abc import Iterator
from enum import Enum, auto
from itertools import product

FINDINGS = ("edema", "pneumothorax", "effusion", "cardiomegaly", "consolidation")


class Role(Enum):
    WORD = auto()
    FINDING = auto()
    OTHER = auto()
    """Another organ or disease, or a look-alike of a finding."""
    NEGATION = auto()
    NEGATION_AFTER = auto()
    GONE = auto()
    """Denies the finding after it, or else the one before it."""
    HEDGE = auto()
    HEDGE_AFTER = auto()
    DOUBT = auto()
    """Hedges the finding after it, or else the one before it."""
    VERSUS = auto()
    LIKELY = auto()
    ASIDE = auto()
    """What follows is a question, a condition or history, and not a finding on this film."""
    ASIDE_AFTER = auto()
    STOP = auto()
    AFFIRMING = auto()
    """Describes something that is there, so it seldom stands in a list of things denied."""
    AND = auto()
    OR = auto()
    COLON = auto()
    SINGULAR = auto()
    PLURAL = auto()
    HEART = auto()
    ENLARGED = auto()
    LARGE = auto()
    PROMINENT = auto()
    NORMAL = auto()


_NAMES = {
    "edema": "edema, edematous lungs, alveolar flooding",
    "pneumothorax": """pneumothorax, ptx, pneumo thorax, hydropneumothorax, hemopneumothorax,
        pyopneumothorax, pleural air|gas, air|gas in|within the| left|right| pleural space|cavity""",
    "effusion": """effusion, pleural fluid, pleural|pl eff|effs, hydrothorax, hydropneumothorax,
        pleural and|or pericardial effusion|fluid, subpulmonic|subpulmonary fluid,
        fluid in|within the| left|right|both| pleural space|spaces|cavity""",
    "cardiomegaly": "cardiomegaly, cardio megaly, megalocardia, cardiomegalic",
    "consolidation": "consolidation, consolidative, consolidated, consolidating",
}

_SEEN = """seen|identified|visualized|visible|evident|present|apparent|appreciated|demonstrated\
|detected|noted|observed|shown|found|confirmed|suspected|discernible|appreciable|redemonstrated"""
_CLEARLY = "definitely|definitively|clearly|convincingly|currently|radiographically|well|"
_EXCLUDED = "entirely|completely|totally|definitely|definitively|fully|"
_BODY = """soft_tissue|subcutaneous|chest_wall|body_wall|wall|leg|legs|limb|extremity|extremities\
|ankle|ankles|pedal|peripheral|breast|neck|facial|scrotal|laryngeal|airway|subglottic|cerebral\
|marrow|arm|pitting"""

_CUES = {
    Role.OTHER: f"""{_BODY} edema, edema of|in|within|involving the| left|right| {_BODY},
        pericardial|joint|shoulder|glenohumeral|knee|peritoneal effusion|fluid,
        non consolidative|consolidating|consolidated, extra pleural air|gas|fluid,
        fracture|bony|osseous|callus consolidation, consolidated|consolidating rib| fracture|fractures,
        consolidation of the| rib| fracture|fractures, consolidation chemotherapy|therapy,
        pneumothorax catheter|drain|tube, heart|cardiac failure|surgery|valve|border|borders|device,
        cardiac pacemaker|pacer|monitor|leads|apex|stent|fat, aorta|aortic|artery|arteries|hilum|hila,
        hilar|mediastinum|mediastinal|node|nodes|hernia|thyroid|goiter|vessels|vasculature|vascularity,
        lung|lungs|liver|spleen|mass|nodule|nodules|opacity|opacities|markings|bones|vascular,
        atelectasis|collapse|scarring|fibrosis|thickening|infection|aspiration|infiltrate|infiltrates|pneumonia""",
    Role.NEGATION: """no, not, without, w / o, nor, neither, nil, never, negative|neg|ve for,
        free|clear of, absence|lack of, resolution|clearing|clearance|disappearance|evacuation of,
        rather than, instead of, against, fail|fails|failed to, mimic|mimics|mimicking|simulating,
        with no, with complete|interval| resolution of, unremarkable for""",
    Role.NEGATION_AFTER: f"""not {_CLEARLY} {_SEEN}, no longer {_CLEARLY} {_SEEN},
        cannot|can_not|not be {_SEEN}, excluded, ruled out, skin fold|folds, skinfold, artifactual,
        is|was an| artifact, in error, not thought|felt|considered likely|to_be_present""",
    Role.GONE: "resolved, absent, cleared, disappeared, gone, none, negative, unlikely",
    Role.HEDGE: f"""may|might|could, possibly, perhaps, maybe, question, query, queried,
        questionably, differential|differentials|considerations|possibility|possibilities, ddx,
        cannot|can_not|not|unable_to {_EXCLUDED} exclude|rule_out, unclear|uncertain if|whether,
        whether, can represent|reflect,
        concern|concerning|worrisome|suspicious|suspicion for|of""",
    Role.HEDGE_AFTER: f"""cannot|can_not|not {_EXCLUDED} be| {_EXCLUDED} excluded|ruled_out,
        may|might|could also| be present, a possibility|consideration, also| be considered,
        in|within the differential""",
    Role.DOUBT: f"""possible, questionable, questioned, equivocal, indeterminate, doubtful,
        less likely, difficult|hard|impossible to {_EXCLUDED} exclude|rule_out""",
    Role.VERSUS: "versus, and / or, alternatively",
    Role.LIKELY: """likely, probable, probably, presumed, presumably, favored, favor, favour,
        consistent|compatible|keeping with, c / w, suggestive|indicative of, suggesting, suggests""",
    Role.ASIDE: """history|hx of, h / o, r / o, remote, patient had, rule out, to exclude,
        if, in case of, risk of|for,
        evaluate|evaluation|assess|assessment|correlate|correlation|monitor|watch|check|look for,
        correlate clinically for, sensitivity|insensitive|sensitive for, detection of,
        to assess|evaluate|detect, to ensure|document|confirm, treatment|treated for""",
    Role.ASIDE_AFTER: "cannot|can_not|not be| assessed|evaluated",
    Role.STOP: """but, however, although, though, yet, except, whereas, while, with, which, ;,
        apart|aside from, other than, besides, despite, there, otherwise, because, given, since,
        following, after, status post, only, now shows""",
    Role.AFFIRMING: """small|tiny|trace|minimal|mild|moderate|marked|severe|slight|extensive|massive,
        stable|unchanged|persistent|persisting|persists|persist|continued|remains|remain,
        improved|improving|worsened|worsening|decreased|decreasing|increasing|resolving|bilateral,
        mildly|moderately|markedly|severely|larger|smaller""",
    Role.AND: "and, plus, as well as",
    Role.OR: "or, /",
    Role.COLON: ":",
    Role.SINGULAR: "is, has, was, appears, seems",
    Role.PLURAL: "are, have, were, appear",
    Role.HEART: """heart, cardiac, cardiomediastinal, cardiopericardial, cardio mediastinal,
        cardiomediastinum, cardiothoracic|cardio_thoracic ratio|index, ctr""",
    Role.ENLARGED: "enlarged, enlargement, enlarging",
    Role.LARGE: """large, big, borderline, dilated, increased, above|exceeds the| upper| limit_of| normal,
        larger|greater than normal""",
    Role.PROMINENT: "prominent, prominence, generous",
    Role.NORMAL: """normal, unremarkable, wnl, non enlarged, nonenlarged,
        borderline normal, upper limit""",
}

# These deny a change, or say that a finding is only partly gone. The finding is there.
_PSEUDO_NEGATIONS = """no|without|with_no significant|appreciable|substantial|definite|real|major|\
 interval| change|increase|decrease|improvement|worsening|progression|difference,
    not significantly|substantially|appreciably|much| changed|increased|decreased|improved|worsened,
    not yet|completely|fully|entirely| resolved|cleared, not only,
    nearly|almost|partially|partly|largely|mostly|incompletely|near completely|entirely| resolved|cleared,
    partial|incomplete|near|near_complete|nearly_complete|almost_complete|near_total|some|slight|no\
 interval| resolution|clearing|clearance of|"""

PARTIAL = frozenset(
    ("left", "right", "contralateral", "large", "sizable", "sizeable", "significant", "tension",
     "new", "additional", "other", "further", "gross", "larger")
)  # fmt: skip
"""After a negation these deny only one side, size or kind: "no large effusion"."""


def phrases(listing: str) -> Iterator[tuple[str, ...]]:
    for entry in listing.split(","):
        for choice in product(*(word.split("|") for word in entry.split())):
            yield tuple(" ".join(choice).replace("_", " ").split())


def names() -> Iterator[tuple[tuple[str, ...], str]]:
    return ((phrase, finding) for finding in FINDINGS for phrase in phrases(_NAMES[finding]))


def cues() -> Iterator[tuple[tuple[str, ...], Role]]:
    yield (",",), Role.AND
    for role, listing in _CUES.items():
        yield from ((phrase, role) for phrase in phrases(listing))
    yield from ((phrase, Role.STOP) for phrase in phrases(_PSEUDO_NEGATIONS))
