"""What the outbox asks of each kind of destination."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from node.ledger.deliveries import Parcel
from node.ledger.tables import DeliveryState
from pipeline.base.errors import AtcxrError


class UnreachableError(AtcxrError):
    """Nothing can be sent for now. The message says why, and holds no patient data."""


@dataclass(frozen=True)
class Receipt:
    parcel: Parcel
    state: DeliveryState
    detail: str = ""
    is_refusal: bool = False
    """The destination will probably never take it, so it gets only a few more tries."""
    wait_seconds: float | None = None
    """Nothing failed, and it is to be looked at again after this long."""

    @classmethod
    def again(cls, parcel: Parcel, detail: str) -> "Receipt":
        return cls(parcel, DeliveryState.PENDING, detail)

    @classmethod
    def refused(cls, parcel: Parcel, detail: str) -> "Receipt":
        return cls(parcel, DeliveryState.PENDING, detail, is_refusal=True)


class Sender(Protocol):
    def send(self, parcels: Iterable[Parcel]) -> Iterator[Receipt]:
        """A receipt for each parcel that was tried. The others stay due."""

    def check(self) -> str:
        """What works, found without sending a result. Raises UnreachableError."""
