"""Sends what is due to one destination, and tries again until it is stored."""

import logging
import random
import threading
from collections.abc import Callable

from node.config import RetrySettings
from node.delivery.sender import Receipt, Sender, UnreachableError
from node.ledger.deliveries import Deliveries
from node.ledger.tables import DeliveryState
from pipeline.errors import describe

log = logging.getLogger(__name__)

_BATCH = 24
_RECHECK_SECONDS = 5


def backoff(failures: int, retry: RetrySettings) -> float:
    """Jitter keeps nodes that lost the same PACS from all returning at the same moment."""
    ceiling = min(retry.first_seconds * 2.0 ** min(failures, 40), retry.longest_seconds)
    return random.uniform(ceiling / 2, ceiling)


class Outbox:
    """Each destination has its own, in its own thread, so a dead one holds up no other."""

    def __init__(
        self,
        name: str,
        sender: Sender,
        deliveries: Deliveries,
        retry: RetrySettings,
        on_change: Callable[[], None],
    ) -> None:
        self.name = name
        self._on_change = on_change
        self.wake = threading.Event()
        self._sender, self._deliveries, self._retry = sender, deliveries, retry

    def run(self, stop: threading.Event) -> None:
        outages = 0
        while True:
            self.wake.clear()
            if stop.is_set():
                return
            try:
                self.send_due(stop)
                wait = self._deliveries.seconds_until_due(self.name)
            except Exception as error:
                cause = error if isinstance(error, UnreachableError) else describe(error)
                log.warning('destination "%s": %s', self.name, cause)
                # The destination as a whole is down, so a backlog is not tried parcel by parcel.
                stop.wait(backoff(outages, self._retry))
                outages += 1
            else:
                outages = 0
                self.wake.wait(_RECHECK_SECONDS if wait is None else min(wait, _RECHECK_SECONDS))

    def send_due(self, stop: threading.Event) -> None:
        if not (parcels := self._deliveries.due(self.name, _BATCH)):
            return
        try:
            for receipt in self._sender.send(parcels):
                self._record(receipt)
                if stop.is_set():
                    break
        except UnreachableError as error:
            self._deliveries.note(parcels, str(error))
            raise
        finally:
            self._on_change()

    def _record(self, receipt: Receipt) -> None:
        parcel = receipt.parcel
        if receipt.state is DeliveryState.PENDING:
            log.warning('case %s: destination "%s": %s', parcel.case_id, self.name, receipt.detail)
            self._deliveries.postpone(parcel, backoff(parcel.failures, self._retry), receipt.detail)
        else:
            log.info(
                'case %s: %s %s at "%s"', parcel.case_id, parcel.item, receipt.state, self.name
            )
            self._deliveries.settle(parcel, receipt.state, receipt.detail)
