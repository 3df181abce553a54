"""What the outbox asks of each kind of destination."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from node.ledger.deliveries import Parcel
from node.ledger.tables import DeliveryState


class UnreachableError(Exception):
    """Nothing can be sent for now. The message says why, and holds no patient data."""


@dataclass(frozen=True)
class Receipt:
    parcel: Parcel
    state: DeliveryState
    """PENDING asks for another try."""
    detail: str = ""


class Sender(Protocol):
    def send(self, parcels: Sequence[Parcel]) -> Iterator[Receipt]:
        """A receipt for each parcel that was tried. The others stay due."""
