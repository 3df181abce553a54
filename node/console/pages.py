"""The pages."""

import time
from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Form, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse

from node.console import case, lists, reports
from node.console.backend import Injected, User, signed_in
from node.console.case import Found
from node.console.lists import CaseQuery, PageNumber
from node.console.performance import WAITS_OF, performance
from node.console.rendering import render
from node.ledger.audit import recent_events
from node.ledger.deliveries import Deliveries
from node.ledger.labels import Sample, agreement
from node.ledger.status import DAY, deliveries_of
from node.ledger.tables import Role
from node.ledger.tallies import recent_weeks

router = APIRouter(dependencies=[Depends(signed_in)], include_in_schema=False)

_AGREEMENT_DAYS = 90
_ANSWERS = {"yes": True, "no": False, "unclear": None}


@router.get("/")
@router.get("/cases")
def cases(request: Request, backend: Injected, query: Annotated[CaseQuery, Query()]) -> Response:
    if query.search:
        return search(request, backend, query)
    filters = query.model_dump(mode="json", exclude_defaults=True, exclude={"page"})
    devices = {week.device for week in recent_weeks(backend.ledger, time.time(), reports.WEEKS)}
    return render(
        request,
        "cases",
        found=lists.case_page(backend, query),
        query=query,
        role=Role.BACKFILL if query.past else query.role or backend.role,
        alerts=backend.drift_alerts(),
        link=f"/?{urlencode(filters)}",
        devices=sorted((devices | {query.device or ""}) - {""}),
    )


@router.post("/search")  # a proxy would log a query, and a browser would remember it
def search(request: Request, backend: Injected, query: Annotated[CaseQuery, Form()]) -> Response:
    found = lists.case_page(backend, query) if query.search else lists.Page([], 1, False)
    rejected = [] if found.cases else recent_events(backend.ledger, "rejected", time.time() - DAY)
    deliveries = {c.case_id: deliveries_of(backend.ledger, c.case_id) for c in found.cases}
    return render(
        request, "search", found=found, query=query, rejected=rejected, deliveries=deliveries
    )


@router.get("/cases/{case_id}")
def one_case(
    request: Request, backend: Injected, user: User, found: Found, sample: Sample = Sample.CHOSEN
) -> Response:
    return render(
        request,
        "case",
        case=case.open_case(backend, found, user),
        asked=lists.asked_finding(backend, found, sample),
        sample=sample,
        reviewable=case.can_be_reviewed(found),
        following=lists.next_case(backend, found, sample),
    )


async def _marked(request: Request) -> dict[str, bool | None]:
    """A bundle names the findings, so their fields are not known in advance."""
    form = await request.form()
    marked = {k.removeprefix("label."): str(v) for k, v in form.items() if k.startswith("label.")}
    if not _ANSWERS.keys() >= set(marked.values()):
        raise HTTPException(422, "label: must be yes, no or unclear")
    return {finding: _ANSWERS[answer] for finding, answer in marked.items()}


@router.post("/cases/{case_id}/review")
def review_case(
    backend: Injected,
    user: User,
    found: Found,
    marked: Annotated[dict[str, bool | None], Depends(_marked)],
    answer: Annotated[Literal["yes", "no", "unclear"] | None, Form()] = None,
    sample: Annotated[Sample, Form()] = Sample.CHOSEN,
    finding: Annotated[str, Form()] = "",
) -> Response:
    """An `answer` is about `finding`, and opens the next case."""
    if not answer:
        case.review_findings(backend, found, user, marked, sample)
        return RedirectResponse(f"/cases/{found.id}?sample={sample}", 303)
    following = lists.next_case(backend, found, sample)
    marked.pop(finding, None)
    case.review_findings(backend, found, user, marked, sample)
    case.review(backend, found, user, _ANSWERS[answer], sample, finding)
    return RedirectResponse(f"/cases/{following}?sample={sample}" if following else "/review", 303)


@router.post("/cases/{case_id}/retry")
def retry_case(backend: Injected, user: User, found: Found) -> Response:
    case.retry(backend, found, user)
    return RedirectResponse(f"/cases/{found.id}#deliveries", 303)


@router.get("/review")
def review(request: Request, backend: Injected, page: PageNumber = 1) -> Response:
    return render(
        request,
        "review",
        found=lists.queue_page(backend, page),
        disagreements=lists.disagreements(backend),
        audit=lists.audit_sample(backend),
        agreement=agreement(backend.ledger, time.time() - _AGREEMENT_DAYS * DAY),
        days=_AGREEMENT_DAYS,
    )


@router.get("/operations")
def operations(request: Request, backend: Injected) -> Response:
    return render(
        request,
        "operations",
        now=reports.operations(backend),
        node=backend.config.node,
        alerts=backend.drift_alerts(),
    )


@router.post("/operations/retry")
def retry_destination(
    backend: Injected, user: User, destination: Annotated[str, Form()]
) -> Response:
    Deliveries(backend.ledger).retry(
        user, [name for name in backend.config.destination_names if name == destination]
    )
    return RedirectResponse("/operations", 303)


@router.get("/drift")
def drift(request: Request, backend: Injected) -> Response:
    return render(request, "drift", devices=reports.drift(backend), expected=backend.expected)


@router.get("/performance")
def against_reports(request: Request, backend: Injected, device: str = "") -> Response:
    found = performance(backend, device or None)
    return render(request, "performance", found=found, device=device, waits_of=WAITS_OF)
