"""The lists of cases that a page or a program can ask for."""

import time
from dataclasses import dataclass
from typing import Annotated, Generic, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, Field

from node.console.backend import Backend
from node.console.listed import Listed, ListedDisagreement, ListedStudy
from node.ledger import worklist
from node.ledger.labels import Sample
from node.ledger.performance import disputes
from node.ledger.reading_order import EVERY_OUTCOME
from node.ledger.records import RunRecord
from node.ledger.tables import Role
from pipeline.base.verdict import Outcome

T = TypeVar("T")

PAGE = 50
_AUDIT_SAMPLE = 20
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
        None, description="That of the most urgent finding of a study's most urgent image."
    )
    days: float = Field(1, ge=0, le=36500, description="Arrived within so many days. 0 is ever.")
    device: _Text = None
    reviewed: Annotated[bool | None, _OrBlank] = None
    past: bool = Field(False, description="Studies from atcxr backfill, instead of live ones.")
    role: Annotated[Role | None, _OrBlank] = Field(
        None, description="Whose results: by default live ones, or shadow ones in shadow mode."
    )
    page: PageNumber = 1


@dataclass(frozen=True)
class Page(Generic[T]):
    cases: list[T]
    page: int
    has_more: bool


def _page(found: list[T], number: int) -> Page[T]:
    return Page(found[:PAGE], number, len(found) > PAGE)


def case_page(backend: Backend, query: CaseQuery) -> Page[ListedStudy]:
    window, policy = (PAGE + 1, (query.page - 1) * PAGE), backend.expected.policy
    if query.search:
        found = worklist.search(backend.ledger, query.search, *window)
        return _page([ListedStudy.of(run, policy, other_images=[]) for run in found], query.page)
    outcome = query.outcome if isinstance(query.outcome, Outcome) else None
    wanted = worklist.Filter(
        since=time.time() - query.days * 86400 if query.days else 0,
        outcomes=[outcome] if query.outcome else EVERY_OUTCOME,
        device=query.device,
        reviewed=query.reviewed,
        role=Role.BACKFILL if query.past else query.role or backend.role,
    )
    studies = [
        ListedStudy.of(run, policy, other_images=backend.listed(others))
        for run, others in worklist.by_study(backend.ledger, wanted, *window)
    ]
    return _page(studies, query.page)


def queue_page(backend: Backend, number: int) -> Page[Listed]:
    found = worklist.by_image(backend.ledger, _review_queue(backend), PAGE + 1, (number - 1) * PAGE)
    return _page(backend.listed(found), number)


def audit_sample(backend: Backend) -> list[Listed]:
    return backend.listed(worklist.audit_sample(backend.ledger, _AUDIT_SAMPLE))


def disagreements(backend: Backend) -> list[ListedDisagreement]:
    return [
        ListedDisagreement.of(each.run, backend.expected.policy, disagreements=dict(each.findings))
        for each in disputes(backend.ledger, backend.pixels_since, PAGE)
    ]


def asked_finding(backend: Backend, run: RunRecord, sample: Sample) -> str | None:
    """The one that a reader's quick answer is about."""
    queue = disagreements(backend) if sample is Sample.DISAGREEMENT else []
    disputed = (key for each in queue if each.case_id == run.id for key in each.disagreements)
    return next((key for key in disputed if key in run.verdicts), run.lead_finding)


def next_case(backend: Backend, run: RunRecord, sample: Sample) -> str | None:
    """The one after it in the list that the reader came from; after the last, any that is left."""
    if sample is Sample.AUDIT:
        listed = worklist.audit_sample(backend.ledger, _LOOK_AHEAD)
    elif sample is Sample.DISAGREEMENT:
        listed = [each.run for each in disputes(backend.ledger, backend.pixels_since, _LOOK_AHEAD)]
    elif sample is Sample.QUEUE:
        listed = worklist.by_image(backend.ledger, _review_queue(backend), _LOOK_AHEAD)
    else:
        since = min(run.queued_at, time.time() - 86400)
        judged = [outcome for outcome in Outcome if outcome is not Outcome.SKIPPED]
        wanted = worklist.Filter(since, judged, reviewed=False, role=run.role)
        listed = worklist.by_image(backend.ledger, wanted, _LOOK_AHEAD)
    ids = [each.id for each in listed]
    place = ids.index(run.id) if run.id in ids else -1
    return next(iter(ids[place + 1 :] + ids[: max(place, 0)]), None)


def _review_queue(backend: Backend) -> worklist.Filter:
    since = backend.pixels_since
    return worklist.Filter(since, worklist.NEEDS_A_HUMAN, reviewed=False, role=backend.role)
