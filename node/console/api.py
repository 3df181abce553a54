"""The JSON API."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from pydantic import BaseModel, ConfigDict, Field, StrictBool

from node.console import case, lists, reports
from node.console.backend import Node, User, signed_in
from node.console.case import CaseDetail, Found
from node.console.layers import Layer, available_layers, layer_png
from node.console.lists import CaseQuery, Page, PageNumber
from node.labels.review_table import review_table
from node.ledger import worklist
from node.ledger.cases import Cases
from node.ledger.reviews import Review, Sample, reviewed_cases
from node.ledger.worklist import Listed, Study

router = APIRouter(prefix="/api", dependencies=[Depends(signed_in)])


class NewReview(BaseModel):
    model_config = ConfigDict(extra="forbid")

    label: StrictBool | None = Field(description="Whether the finding is there; null if unclear.")
    sample: Sample = Sample.CHOSEN


@dataclass(frozen=True)
class Retried:
    deliveries: int


def _file(media_type: str) -> dict[int | str, dict[str, object]]:
    return {200: {"content": {media_type: {}}}}


@router.get("/cases")
def list_cases(node: Node, query: Annotated[CaseQuery, Query()]) -> Page[Study]:
    """Studies by priority, then by waiting time, 50 to a page."""
    return lists.case_page(node, query)


@router.get("/cases/{case_id}")
def get_case(node: Node, user: User, found: Found) -> CaseDetail:
    """A case with its trace and deliveries. Opening it is audited."""
    return case.open_case(node, found, user)


@router.get("/cases/{case_id}/{layer}.png", response_class=Response, responses=_file("image/png"))
def get_layer(node: Node, found: Found, layer: Layer) -> Response:
    """The film, or a see-through picture to stretch over it."""
    image, results = case.files_of(node, found)
    if not image or layer not in available_layers(image, results):
        raise HTTPException(404, "The case has no such picture, or retention has deleted it.")
    return Response(layer_png(layer, image, results), media_type="image/png")


@router.post("/cases/{case_id}/review")
def review_case(node: Node, user: User, found: Found, said: NewReview) -> Review:
    """Record a reader's label. It replaces an earlier one, and nothing is sent."""
    return case.review(node, found, user, said.label, said.sample)


@router.post("/cases/{case_id}/retry")
def retry_case(node: Node, user: User, found: Found) -> Retried:
    """Make its parked and waiting deliveries due now."""
    return Retried(case.retry(node, found, user))


@router.get("/review-queue")
def review_queue(node: Node, page: PageNumber = 1) -> Page[Listed]:
    """Images that abstained or were not assessed, and have no review."""
    return lists.queue_page(node, page)


@router.get("/audit-sample")
def audit_sample(node: Node) -> list[Listed]:
    """Accepted negatives with no review, drawn at random."""
    return worklist.audit_sample(node.ledger, lists.AUDIT_SAMPLE)


@router.get("/reviews.csv", response_class=Response, responses=_file("text/csv"))
def export_reviews(node: Node, user: User) -> Response:
    """Every review. They are a biased sample of the node's films."""
    Cases(node.ledger).note("exported", user, "reviews")
    attachment = {"Content-Disposition": 'attachment; filename="reviews.csv"'}
    return Response(review_table(reviewed_cases(node.ledger)), 200, attachment, "text/csv")


@router.get("/operations")
def operations(node: Node) -> reports.Operations:
    """Queues, destinations, pace, disk and rejections."""
    return reports.operations(node)


@router.get("/drift")
def drift(node: Node) -> list[reports.Device]:
    """Each device's alerts, calibrated ranges and last twelve weeks."""
    return reports.drift(node)
