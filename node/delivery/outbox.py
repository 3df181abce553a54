"""Sends what is due to one destination, and tries again until it is stored."""

import logging
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from sqlalchemy.exc import SQLAlchemyError

from node.config.sections import RetrySettings
from node.delivery.sender import Receipt, Sender
from node.ledger.database import sole
from node.ledger.deliveries import Deliveries, Delivery
from node.ledger.tables import DeliveryState
from node.logs import about
from pipeline.base.errors import AtcxrError, describe

log = logging.getLogger(__name__)

_BATCH = 24
_RECHECK_SECONDS = 2  # `atcxr retry` runs in another process, and wakes nobody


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
        recheck_seconds: float = _RECHECK_SECONDS,
    ) -> None:
        self.name = name
        self._on_change, self._recheck = on_change, recheck_seconds
        self.wake = threading.Event()
        self._sender, self._deliveries, self._retry = sender, deliveries, retry

    def run(self, stop: threading.Event) -> None:
        outages = 0
        while True:
            self.wake.clear()
            if stop.is_set():
                return
            try:
                with sole(self._deliveries.engine, f"outbox {self.name}") as ours:
                    if ours:
                        self.send_due(stop)
                wait = self._deliveries.seconds_until_due(self.name) if ours else None
            except Exception as error:
                log.warning('destination "%s": %s', self.name, describe(error))
                # The destination as a whole is down, so a backlog is not tried item by item.
                self._sit_out(backoff(outages, self._retry), stop)
                outages += 1
            else:
                outages = 0
                self.wake.wait(self._recheck if wait is None else min(wait, self._recheck))

    def send_due(self, stop: threading.Event) -> None:
        if not (batch := self._deliveries.due(self.name, _BATCH)):
            return
        in_hand: list[Delivery] = []

        def still_wanted() -> Iterator[Delivery]:
            for delivery in batch:
                if not stop.is_set() and self._deliveries.is_sendable(delivery):
                    in_hand[:] = [delivery]
                    yield delivery

        try:
            for receipt in self._sender.send(still_wanted()):
                in_hand.clear()
                self._record(receipt)
        except AtcxrError as error:
            self._deliveries.note(batch, str(error))
            raise
        except Exception as error:
            if not in_hand:
                raise
            self._record(Receipt.refused(in_hand[0], f"it cannot be sent: {describe(error)}"))
        finally:
            self._on_change()

    def _sit_out(self, seconds: float, stop: threading.Event) -> None:
        """Until the time is up, or someone asks for a retry."""
        since, end = self._deliveries.clock(), time.monotonic() + seconds
        while (
            not stop.wait(min(end - time.monotonic(), _RECHECK_SECONDS)) and time.monotonic() < end
        ):
            with suppress(SQLAlchemyError):
                if self._deliveries.was_retried(since):
                    return

    def _record(self, receipt: Receipt) -> None:
        delivery, state, detail = receipt.delivery, receipt.state, receipt.detail
        if receipt.is_refusal and delivery.refusals + 1 >= self._retry.max_refusals:
            state = DeliveryState.PARKED
        case = about(delivery.case_id)
        if receipt.wait_seconds is not None:
            self._deliveries.postpone(delivery, receipt.wait_seconds, detail, failed=False)
        elif state is DeliveryState.PENDING:
            self._deliveries.postpone(
                delivery,
                backoff(delivery.failures, self._retry),
                detail,
                refused=receipt.is_refusal,
            )
            log.warning('destination "%s": %s', self.name, detail, extra=case)
        else:
            self._deliveries.settle(delivery, state, detail)
            level = logging.ERROR if state is DeliveryState.PARKED else logging.INFO
            why = "" if state is DeliveryState.STORED else f": {detail}"
            log.log(level, '%s %s at "%s"%s', delivery.item, state, self.name, why, extra=case)
