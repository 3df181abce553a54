"""Who may send, and a record of who was turned away."""

import ipaddress
import logging
import threading
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

from pydantic import IPvAnyNetwork
from sqlalchemy.exc import SQLAlchemyError

log = logging.getLogger(__name__)

_RECORDS_A_MINUTE = 20


def is_among(address: str, networks: Iterable[IPvAnyNetwork]) -> bool:
    host = ipaddress.ip_address(address)
    host = getattr(host, "ipv4_mapped", None) or host
    return any(host in network for network in networks)


class Rejections:
    def __init__(self, note: Callable[[str, str, str], None]) -> None:
        self._note = note
        self._minute, self._lock = 0, threading.Lock()
        self._recorded: set[tuple[str, str]] = set()

    def admits(self, networks: Collection[IPvAnyNetwork], setting: str, address: str) -> bool:
        """With no networks, every address may connect. `setting` is the key that lists them."""
        if networks and not is_among(address, networks):
            self.turn_away(address, f"its address is not in {setting}")
            return False
        return True

    def turn_away(self, party: str, reason: str) -> None:
        """A peer that tries again and again must not fill the log or the ledger."""
        with self._lock:
            if self._minute != (minute := int(time.monotonic() / 60)):
                self._minute, self._recorded = minute, set()
            if (party, reason) in self._recorded or len(self._recorded) >= _RECORDS_A_MINUTE:
                return
            self._recorded.add((party, reason))
        with suppress(SQLAlchemyError):  # the disk may be full
            self._note("rejected", party, reason)
        log.warning("rejected %s: %s", party, reason)
