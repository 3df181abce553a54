"""What each destination is to be sent."""

from collections.abc import Collection, Iterator

from dicom_out.options import Kind
from node.config.destinations import (
    AnyDestination,
    FolderDestination,
    Hl7Destination,
    SenderDestination,
)
from node.config.sections import Config
from node.ledger.cases import Lease, Planned
from node.ledger.tables import DeliveryState
from node.storage.spool import object_file
from pipeline.base.verdict import Outcome

WHOLE_CASE, ALERT = "case", "alert"


def plan_deliveries(
    config: Config, lease: Lease, outcome: Outcome, files: Collection[str]
) -> Iterator[Planned]:
    for destination in () if lease.past else config.destinations:
        if outcome not in destination.outcomes:
            continue
        name, state, detail = destination.name, DeliveryState.PENDING, ""
        if isinstance(destination, SenderDestination):
            name = destination.name_for(lease.sender)
            if not lease.sender:
                continue  # a watched file
            if name not in config.destination_names:
                state, detail = (
                    DeliveryState.PARKED,
                    "the sender has no host and port under [[peers]]",
                )
        items = _items(destination, files)
        if lease.sender and not items and object_file(Kind.REPORT) not in files:
            items, state = [Kind.REPORT], DeliveryState.PARKED
            detail = "no report could be made, since the header cannot be read; tell the sender"
        if lease.shadow or config.is_shadowed(lease.sender):
            state, detail = DeliveryState.WITHHELD, "shadow mode"
        for item in items:
            yield Planned(name, item, state, detail)


def _items(destination: AnyDestination, files: Collection[str]) -> list[str]:
    if isinstance(destination, FolderDestination):
        return [WHOLE_CASE]
    if isinstance(destination, Hl7Destination):
        return [ALERT]
    return [kind for kind in dict.fromkeys(destination.objects) if object_file(kind) in files]
