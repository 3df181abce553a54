"""What one sentence says of each finding. Cues have a scope, as in the NegEx method."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import pairwise

from node.labels.reports.heart import SIZES, is_heart_size
from node.labels.reports.terms import Term
from node.labels.reports.vocabulary import PARTIAL, Role

_SCOPE = 60
"""In terms. It keeps the work linear in text that has no full stops."""
_VERBS = frozenset({Role.SINGULAR, Role.PLURAL})
_NOUNS = frozenset({Role.FINDING, Role.OTHER})
_ENDINGS = frozenset({Role.NEGATION_AFTER, Role.HEDGE_AFTER, Role.ASIDE_AFTER})
_EITHER_WAY = frozenset({Role.GONE, Role.DOUBT})
_DENIALS = frozenset({Role.NEGATION, Role.NEGATION_AFTER, Role.GONE})
_HEDGES = frozenset({Role.HEDGE, Role.HEDGE_AFTER, Role.DOUBT, Role.VERSUS})
_LISTS = ("differential", "considerations", "possibilities", "ddx")
"""Every item of such a list is hedged, however it is described."""
_CUES = _DENIALS | _HEDGES | {Role.ASIDE, Role.ASIDE_AFTER}


class Claim(IntEnum):
    """Among sentences the highest counts: "no left effusion" leaves a right one standing."""

    PARTLY_ABSENT = 1
    ABSENT = 2
    UNSURE = 3
    PRESENT = 4


def claims(terms: Sequence[Term]) -> Iterator[tuple[str, Claim]]:
    for place, term in enumerate(terms):
        if term.role in SIZES and is_heart_size(terms, place):
            findings: tuple[str, ...] = ("cardiomegaly",)
        elif not (findings := term.findings):
            continue
        before, after = terms[max(place - _SCOPE, 0) : place], terms[place + 1 : place + _SCOPE]
        if claim := _claim(before, term, after):
            yield from ((finding, claim) for finding in findings)


def takes_back(terms: Sequence[Term]) -> bool:
    """Whether the sentence denies the subject of the one before: "This has resolved"."""
    roles = {term.role for term in terms}
    return (
        1 < len(terms) <= 6
        and terms[0].text in ("this", "these", "it", "they")
        and terms[-1].role in (Role.GONE, Role.NEGATION_AFTER)
        and not roles & _NOUNS
    )


def _claim(before: Sequence[Term], term: Term, after: Sequence[Term]) -> Claim | None:
    if term.role is Role.NORMAL:
        denied = any(t.text == "not" for t in before[-2:])
        return Claim.UNSURE if denied else Claim.ABSENT
    if [t.role for t in after] == [Role.COLON]:
        return None
    leading = list(_cues_before(before, term, after))
    trailing = _cue_after(before, after)
    roles = {*leading, trailing}
    if Role.ASIDE in roles:
        return None
    if trailing is Role.ASIDE_AFTER:
        return Claim.UNSURE
    if roles & _DENIALS:
        partly = PARTIAL.intersection(t.text for t in (*_item(before[::-1]), *_item(after)))
        return Claim.PARTLY_ABSENT if partly else Claim.ABSENT
    if roles & _HEDGES or term.role is Role.PROMINENT or _is_one_option(before, after):
        return Claim.UNSURE
    return Claim.PRESENT


def _is_one_option(before: Sequence[Term], after: Sequence[Term]) -> bool:
    """As in "atelectasis or consolidation"."""
    return not any(map(_denies_a_change, before)) and any(
        len(near) > 1 and near[0].role is Role.OR and any(t.role in _NOUNS for t in near[1:3])
        for near in (before[:-4:-1], after[:3])
    )


def _denies_a_change(term: Term) -> bool:
    return term.role is Role.STOP and term.text.startswith(("no ", "without ", "with no "))


def _item(terms: Sequence[Term]) -> Sequence[Term]:
    """Up to the end of one item of a list."""
    ends = (Role.AND, Role.OR, Role.STOP)
    return terms[: next((i for i, t in enumerate(terms) if t.role in ends), len(terms))]


def _cues_before(before: Sequence[Term], term: Term, after: Sequence[Term]) -> Iterator[Role]:
    """The cues whose scope reaches the finding, the nearest first."""
    clause = [*before, term, *after]
    likely = False
    listing = any(t.text.startswith(_LISTS) for t in before)
    for place in reversed(range(len(before))):
        role = clause[place].role
        if _denies_a_change(clause[place]) and ("or", "new") in pairwise(t.text for t in before):
            yield Role.NEGATION
        if role is Role.STOP or role in _ENDINGS:
            return
        if not listing and _starts_anew(clause, place + 1):
            return
        likely |= role is Role.LIKELY
        if role in _EITHER_WAY and not _points_forward(clause, place):
            return
        if clause[place].text == "?":
            yield Role.HEDGE
        if role in _CUES and not (likely and role in _HEDGES):
            if clause[place].text == "not" and _denies_an_adjective(
                clause[place + 1 : len(before)]
            ):
                return
            yield role


def _denies_an_adjective(between: Sequence[Term]) -> bool:
    """As in "the heart is not enlarged and an effusion is seen"."""
    item = _item(between)
    return len(item) < len(between) and not any(t.role in _NOUNS for t in item)


def _starts_anew(clause: Sequence[Term], place: int) -> bool:
    """Whether a new statement starts here, as after "no pneumothorax," in "..., small effusion"."""
    previous, rest = clause[place - 1], clause[place:]
    if previous.role is Role.COLON:
        return place < 2 or not (
            clause[place - 2].role in _CUES or clause[place - 2].text in ("of", "for", "include")
        )
    if previous.role is Role.FINDING:
        return rest[0].role is Role.AFFIRMING
    if previous.role is not Role.AND:
        return False
    item = _item(rest)
    roles = {t.role for t in item}
    if previous.text == "and" and _lists_what_resolved(clause[:place], item):
        return False
    if item and (item[0].text in ("the", "a", "an") or item[0].role is Role.HEART):
        has_verb = bool(roles & _VERBS)
    else:
        has_verb = Role.SINGULAR in roles and any(t.role in _VERBS for t in clause[:place])
    if not (has_verb or roles & {Role.AFFIRMING, Role.LIKELY, Role.DOUBT, Role.HEDGE}):
        sided = any(t.text in ("left", "right", "new") for t in item)
        if not (sided or Role.HEART in roles):
            return False
    for term in rest:
        if term.role is Role.OR:
            return False
        if term.role is Role.STOP or term.role in _CUES or term.role in _VERBS:
            break
    return True


def _lists_what_resolved(before: Sequence[Term], item: Sequence[Term]) -> bool:
    """What has gone keeps its size: "resolution of the edema and small effusions"."""
    return any(t.text.endswith("resolution of") for t in before) and all(
        t.text in ("small", "tiny", "trace", "mild", "bilateral")
        for t in item
        if t.role is Role.AFFIRMING or t.role in _VERBS or t.text == "new"
    )


def _points_forward(clause: Sequence[Term], place: int) -> bool:
    """Whether it is "resolved effusion" and not "effusion resolved"."""
    if any(t.role in _NOUNS for t in _item(clause[:place][::-1])):
        previous = clause[place - 1].role
        if previous in _VERBS or previous in (Role.FINDING, Role.COLON):
            return False
    return any(t.role in _NOUNS or t.role in SIZES for t in _item(clause[place + 1 :]))


def _cue_after(before: Sequence[Term], after: Sequence[Term]) -> Role | None:
    """A cue that follows the finding and describes it."""
    if len(after) > 1 and after[0].role is Role.COLON and after[1].role is Role.NEGATION:
        return Role.NEGATION
    clause = [*before, Term("", Role.FINDING), *after]
    for place, term in enumerate(after):
        between = after[:place]
        if term.text == "?" and place == len(after) - 1:
            return Role.HEDGE_AFTER
        if [t.text for t in after[place:]] in (["no"], ["nil"]):
            return Role.NEGATION
        if term.role is Role.VERSUS:
            return None if any(t.role in (Role.AND, Role.LIKELY) for t in between) else term.role
        if term.role in _ENDINGS or (
            term.role in _EITHER_WAY and not _points_forward(clause, len(before) + 1 + place)
        ):
            return term.role if _reaches_back(before, between, after[place + 1 :]) else None
        if term.role in _CUES or (term.role is Role.STOP and not _is_parenthetic(term, between)):
            return None
    return None


def _is_parenthetic(stop: Term, between: Sequence[Term]) -> bool:
    """As in "the effusion which was seen before has resolved"."""
    return stop.text in ("which", "since", "after", "following") and Role.AND not in {
        t.role for t in between[:-1]
    }


def _reaches_back(before: Sequence[Term], between: Sequence[Term], rest: Sequence[Term]) -> bool:
    """Whether the cue's subject includes the finding, which `between` separates from it."""
    if _is_about_another_study(between, rest):
        return False
    joints = [i for i, t in enumerate(between) if t.role is Role.AND]
    if not joints:
        # "Effusion is present where the opacity has cleared" has a second subject.
        verbs = [i for i, t in enumerate(between) if t.role in _VERBS]
        return not (verbs and any(t.role in _NOUNS for t in between[verbs[0] :]))
    first, last = between[: joints[0]], between[joints[-1] + 1 :]
    if not any(t.role in _NOUNS or t.role is Role.WORD for t in last):
        return not any(t.role in _NOUNS for t in between)
    if any(t.role in _VERBS or t.role is Role.AFFIRMING for t in first):
        return False
    roles = {t.role for t in last}
    if Role.OR in roles:
        return True
    if between[joints[-1]].text == "," or Role.SINGULAR in roles:
        return False
    return Role.PLURAL in roles or all(t.role is not Role.AFFIRMING for t in _item(before[::-1]))


def _is_about_another_study(between: Sequence[Term], rest: Sequence[Term]) -> bool:
    """An effusion that was "not seen on the prior film" is new, and not absent."""
    words = {t.text for t in _item(rest)[:5]}
    earlier = words & {"prior", "previous", "previously", "earlier", "before", "comparison"}
    compared = words & {"compared", "from", "relative"} or (rest and rest[0].text == "in")
    return bool(earlier and not compared) and all(t.text not in ("has", "have") for t in between)
