"""The pages."""

import time
from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Form, Query, Request, Response
from fastapi.responses import RedirectResponse

from node.console import case, lists, reports
from node.console.backend import Node, User, signed_in
from node.console.case import Found
from node.console.lists import CaseQuery, PageNumber
from node.console.rendering import render
from node.ledger import worklist
from node.ledger.audit import recent_events
from node.ledger.deliveries import Deliveries
from node.ledger.reviews import Sample, agreement
from node.ledger.status import DAY, deliveries_of
from node.ledger.tallies import recent_weeks

router = APIRouter(dependencies=[Depends(signed_in)], include_in_schema=False)

_AGREEMENT_DAYS = 90


@router.get("/")
@router.get("/cases")
def cases(request: Request, node: Node, query: Annotated[CaseQuery, Query()]) -> Response:
    if query.search:
        return search(request, node, query)
    filters = query.model_dump(mode="json", exclude_defaults=True, exclude={"page"})
    devices = {week.device for week in recent_weeks(node.ledger, time.time(), reports.WEEKS)}
    return render(
        request,
        "cases",
        found=lists.case_page(node, query),
        query=query,
        alerts=node.drift_alerts(),
        link=f"/?{urlencode(filters)}",
        devices=sorted((devices | {query.device or ""}) - {""}),
    )


@router.post("/search")  # a proxy would log a query, and a browser would remember it
def search(request: Request, node: Node, query: Annotated[CaseQuery, Form()]) -> Response:
    found = lists.case_page(node, query) if query.search else lists.Page([], 1, False)
    rejected = [] if found.cases else recent_events(node.ledger, "rejected", time.time() - DAY)
    deliveries = {c.case_id: deliveries_of(node.ledger, c.case_id) for c in found.cases}
    return render(
        request, "search", found=found, query=query, rejected=rejected, deliveries=deliveries
    )


@router.get("/cases/{case_id}")
def one_case(
    request: Request, node: Node, user: User, found: Found, sample: Sample = Sample.CHOSEN
) -> Response:
    return render(
        request,
        "case",
        case=case.open_case(node, found, user),
        sample=sample,
        reviewable=case.can_be_reviewed(found),
        following=lists.next_case(node, found, sample),
    )


@router.post("/cases/{case_id}/review")
def review_case(
    node: Node,
    user: User,
    found: Found,
    answer: Annotated[Literal["yes", "no", "unclear"], Form()],
    sample: Annotated[Sample, Form()] = Sample.CHOSEN,
) -> Response:
    following = lists.next_case(node, found, sample)
    case.review(node, found, user, {"yes": True, "no": False}.get(answer), sample)
    return RedirectResponse(f"/cases/{following}?sample={sample}" if following else "/review", 303)


@router.post("/cases/{case_id}/retry")
def retry_case(node: Node, user: User, found: Found) -> Response:
    case.retry(node, found, user)
    return RedirectResponse(f"/cases/{found.case_id}#deliveries", 303)


@router.get("/review")
def review(request: Request, node: Node, page: PageNumber = 1) -> Response:
    return render(
        request,
        "review",
        found=lists.queue_page(node, page),
        audit=worklist.audit_sample(node.ledger, lists.AUDIT_SAMPLE),
        agreement=agreement(node.ledger, time.time() - _AGREEMENT_DAYS * DAY),
        days=_AGREEMENT_DAYS,
    )


@router.get("/operations")
def operations(request: Request, node: Node) -> Response:
    return render(
        request,
        "operations",
        now=reports.operations(node),
        node=node.config.node,
        alerts=node.drift_alerts(),
    )


@router.post("/operations/retry")
def retry_destination(node: Node, user: User, destination: Annotated[str, Form()]) -> Response:
    Deliveries(node.ledger).retry(
        user, [name for name in node.config.destination_names if name == destination]
    )
    return RedirectResponse("/operations", 303)


@router.get("/drift")
def drift(request: Request, node: Node) -> Response:
    return render(request, "drift", devices=reports.drift(node), expected=node.expected)
