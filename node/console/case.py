"""Everything about one case, and what a reader can do with it."""

import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, HTTPException

from node.console.backend import Backend, Node
from node.console.layers import Layer, available_layers
from node.ledger import worklist
from node.ledger.audit import Event, read_events
from node.ledger.cases import Cases
from node.ledger.deliveries import Deliveries
from node.ledger.overview import case_row
from node.ledger.reviews import Review, Sample, review_of, save_review
from node.ledger.status import Delivery, deliveries_of
from node.ledger.worklist import Listed
from node.storage.spool import TRACE
from pipeline.base.verdict import Outcome

_OTHERS = 20


@dataclass(frozen=True)
class CaseDetail(Listed):
    trace: dict[str, Any] | None
    layers: list[Layer]
    deliveries: list[Delivery]
    review: Review | None
    other_results: list[Listed]
    """The patient's other images, and the case that this one replaced."""
    events: list[Event]


def _found(case_id: str, node: Node) -> Listed:
    if case_id.isalnum() and (case := worklist.one_case(node.ledger, case_id)):
        return case
    raise HTTPException(404, "There is no such case.")


Found = Annotated[Listed, Depends(_found)]


def files_of(node: Backend, case: Listed) -> tuple[Path | None, Path]:
    """Its image, if a worker has shown that it can be decoded; and its results."""
    row = case_row(node.ledger, case.case_id)
    assert row
    image = node.spool.image(row.id) if row.pixels_sha256 else None
    return image, node.spool.results(row.id, row.attempt)


def open_case(node: Backend, case: Listed, user: str) -> CaseDetail:
    image, folder = files_of(node, case)
    history = [e for e in read_events(node.ledger, case_id=case.case_id) if e.action != "viewed"]
    Cases(node.ledger).note("viewed", user, "", case.case_id)
    return CaseDetail(
        **vars(case),
        trace=json.loads((folder / TRACE).read_bytes()) if (folder / TRACE).exists() else None,
        layers=available_layers(image, folder),
        deliveries=deliveries_of(node.ledger, case.case_id),
        review=review_of(node.ledger, case.case_id),
        other_results=worklist.same_patient(node.ledger, case, _OTHERS),
        events=history,
    )


def can_be_reviewed(case: Listed) -> bool:
    return case.outcome not in (None, Outcome.SKIPPED) and not case.superseded_by


def review(node: Backend, case: Listed, user: str, label: bool | None, sample: Sample) -> Review:
    if not can_be_reviewed(case):
        raise HTTPException(409, "The case is waiting, skipped or replaced, so it takes no review.")
    save_review(node.ledger, case.case_id, said := Review(time.time(), user, label, sample))
    return said


def retry(node: Backend, case: Listed, user: str) -> int:
    return Deliveries(node.ledger).retry(user, node.config.destination_names, [case.case_id])
