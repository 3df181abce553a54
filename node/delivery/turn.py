"""With several hosts, one at a time sends to a destination."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sqlalchemy.exc import SQLAlchemyError

from node.ledger.leases import Leases
from node.threads import threads

_STUCK_SECONDS = 600  # on one item, such as on a hung mount


@contextmanager
def taking_turn(leases: Leases, name: str) -> Iterator[Callable[[], bool]]:
    """Yields the question whether the turn is still ours. Ask it before each item.

    The lease is renewed while a slow destination is waited for. It runs out if this process
    freezes or dies, or is stuck on one item.
    """
    if not leases.are_needed:
        yield lambda: True
        return
    if not leases.take(name):
        yield lambda: False
        return
    asked_at = time.monotonic()

    def still_ours() -> bool:
        nonlocal asked_at
        asked_at = time.monotonic()
        return leases.renew(name)

    def keep_renewing(stop: threading.Event) -> None:
        while not stop.wait(leases.seconds / 5) and time.monotonic() - asked_at < _STUCK_SECONDS:
            with suppress(SQLAlchemyError):
                leases.renew(name)

    try:
        with threads([keep_renewing]):
            yield still_ours
    finally:
        with suppress(SQLAlchemyError):  # then it runs out
            leases.release(name)
