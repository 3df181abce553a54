"""The lists of cases that a page or a program can ask for."""

import time
from dataclasses import dataclass
from typing import Annotated, Generic, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, Field

from node.console.backend import Backend
from node.ledger import worklist
from node.ledger.reviews import Sample
from node.ledger.tables import BY_PRIORITY
from node.ledger.worklist import Listed, Study
from pipeline.base.verdict import Outcome

T = TypeVar("T")

PAGE = 50
AUDIT_SAMPLE = 20
_LOOK_AHEAD = 200
_OrBlank = BeforeValidator(lambda value: value or None)  # a form sends what is unset as ""
_Text = Annotated[str | None, Field(max_length=200, pattern=r"^[^\x00]*$"), _OrBlank]
PageNumber = Annotated[int, Field(ge=1, le=100_000)]


class CaseQuery(BaseModel):
    search: _Text = Field(
        None,
        description="An accession number, patient ID, UID or case ID. It lists every image that "
        "matches, the newest first, and the filters do not apply.",
    )
    outcome: Annotated[Outcome | Literal["waiting"] | None, _OrBlank] = Field(
        None, description="That of a study's most urgent image."
    )
    days: float = Field(1, ge=0, le=36500, description="Arrived within so many days. 0 is ever.")
    device: _Text = None
    reviewed: Annotated[bool | None, _OrBlank] = None
    past: bool = Field(False, description="Studies from atcxr backfill, instead of live ones.")
    page: PageNumber = 1


@dataclass(frozen=True)
class Page(Generic[T]):
    cases: list[T]
    page: int
    has_more: bool


def _page(found: list[T], number: int) -> Page[T]:
    return Page(found[:PAGE], number, len(found) > PAGE)


def case_page(node: Backend, query: CaseQuery) -> Page[Study]:
    window = (PAGE + 1, (query.page - 1) * PAGE)
    if query.search:
        found = worklist.search(node.ledger, query.search, *window)
        return _page([Study(**vars(case), other_images=[]) for case in found], query.page)
    outcome = query.outcome if isinstance(query.outcome, Outcome) else None
    wanted = worklist.Filter(
        since=time.time() - query.days * 86400 if query.days else 0,
        outcomes=[outcome] if query.outcome else BY_PRIORITY,
        device=query.device,
        reviewed=query.reviewed,
        past=query.past,
    )
    return _page(worklist.studies(node.ledger, wanted, *window), query.page)


def queue_page(node: Backend, number: int) -> Page[Listed]:
    offset = (number - 1) * PAGE
    return _page(worklist.to_review(node.ledger, node.pixels_since, PAGE + 1, offset), number)


def next_case(node: Backend, case: Listed, sample: Sample) -> str | None:
    """The one after it in the list that the reader came from; after the last, any that is left."""
    if sample is Sample.AUDIT:
        listed = worklist.audit_sample(node.ledger, _LOOK_AHEAD)
    elif sample is Sample.QUEUE:
        listed = worklist.to_review(node.ledger, node.pixels_since, _LOOK_AHEAD)
    else:
        since = min(case.received_at, time.time() - 86400)
        judged = [o for o in BY_PRIORITY if o not in (None, Outcome.SKIPPED)]
        listed = worklist.to_review(
            node.ledger, since, _LOOK_AHEAD, outcomes=judged, past=case.past
        )
    ids = [each.case_id for each in listed]
    place = ids.index(case.case_id) if case.case_id in ids else -1
    return next(iter(ids[place + 1 :] + ids[: max(place, 0)]), None)
