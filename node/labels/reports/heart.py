"""Cardiomegaly that is described and not named: "the heart is mildly enlarged"."""

from collections.abc import Sequence

from node.labels.reports.terms import Term
from node.labels.reports.vocabulary import Role
from node.labels.reports.words import word_set

SIZES = frozenset({Role.ENLARGED, Role.LARGE, Role.PROMINENT, Role.NORMAL})
_NOUNS = frozenset({Role.OTHER, Role.FINDING})
_VERBS = frozenset({Role.SINGULAR, Role.PLURAL})
_LINKS = word_set("of the in size overall appearing sized globular")
_NOT_NOUNS = word_set(
    "in for on to as at by from compared size sized heart again today due even ( ) allowing"
)
_REACH = 10


def is_heart_size(terms: Sequence[Term], place: int) -> bool:
    """Whether the word of size at `place` describes the heart."""
    after = terms[place + 1 : place + _REACH]
    for term in after:
        if term.role is Role.HEART:
            return True
        if term.text not in _LINKS and term.role not in (Role.AFFIRMING, Role.ENLARGED):
            break
    between = _since_the_heart(terms[max(place - _REACH, 0) : place])
    if between is None:
        return False
    roles = [term.role for term in between]
    if _NOUNS.intersection(roles):
        # "The heart and hila are enlarged", and not "the heart is stable and the hila enlarged".
        joint = next(term for term in between if term.role is not Role.WORD)
        return joint.text == "and" and roles.count(Role.AND) == 1 and _stands_alone(after[:1])
    if Role.AND not in roles and Role.STOP not in roles:
        if terms[place].role in (Role.ENLARGED, Role.NORMAL) or (
            terms[place].role is Role.LARGE and _VERBS.intersection(roles)
        ):
            return not (after and after[0].text == "of")
        return _stands_alone(after[:1])
    return _stands_alone(after[:1]) and _stands_alone(after[:4], only_organs=True)


def _since_the_heart(before: Sequence[Term]) -> Sequence[Term] | None:
    for place in reversed(range(len(before))):
        if before[place].role is Role.HEART:
            return before[place + 1 :]
        if before[place].role is Role.STOP and before[place].text not in ("but", "though"):
            break
    return None


def _stands_alone(after: Sequence[Term], *, only_organs: bool = False) -> bool:
    """No noun follows that the word of size could describe instead."""
    for term in after:
        if term.role is Role.STOP or term.text == ",":
            break
        if term.role in _NOUNS:
            return False
        if term.role is Role.WORD and term.text not in _NOT_NOUNS and not only_organs:
            return False
    return True
