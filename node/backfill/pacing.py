"""When the next study of a backfill may be fetched."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack

from node.config.sections import Config
from node.ledger.backlog import unfinished
from node.ledger.cases import Cases
from node.ledger.tables import Role
from node.storage.data_folder import is_in_use
from node.threads import threads
from node.workers.pool import WorkerSupervisor

# Workers take the newest case at every second turn, so a live film waits for two of these at most.
MOST_IN_HAND = 4
_RECHECK_SECONDS = 0.2


class Pacer:
    """The node's workers triage what is fetched. While no node runs, a worker of our own does."""

    def __init__(
        self,
        config: Config,
        cases: Cases,
        per_minute: float,
        stack: ExitStack,
        tell: Callable[[str], None],
    ) -> None:
        self._config, self._cases, self._stack, self._tell = config, cases, stack, tell
        self._gap, self._next = 60 / per_minute, time.monotonic()
        self._changed = threading.Event()
        self._worker: WorkerSupervisor | None = None

    def give_way(self) -> None:
        self._wait(lambda live, fetched: not live and fetched < MOST_IN_HAND)

    def wait_for_a_turn(self) -> None:
        time.sleep(max(self._next - time.monotonic(), 0))
        self.give_way()
        self._next = time.monotonic() + self._gap

    def wait_for_results(self) -> None:
        self._wait(lambda _, fetched: not fetched)

    def _wait(self, clear: Callable[[int, int], bool]) -> None:
        since, told = time.monotonic(), False
        while any(counts := unfinished(self._cases.engine)):
            alone = not (self._config.cluster or is_in_use(self._config.node.data_dir))
            if clear(0 if alone else counts[0], counts[1]):
                return
            if alone and not self._worker:
                self._start_worker()
            if self._worker:
                self._worker.wake.set()
            if not told and time.monotonic() - since > 30:
                self._tell(
                    "Waiting for workers to finish {} live and {} backfill cases.".format(*counts)
                )
                told = True
            self._changed.wait(_RECHECK_SECONDS)
            self._changed.clear()

    def _start_worker(self) -> None:
        """A node that starts later may have another config, so live cases are left to it."""
        self._cases.release(crashed=False)  # whoever holds a lease is gone
        self._worker = WorkerSupervisor(
            "backfill", self._config, self._cases, self._changed.set, Role.BACKFILL
        )
        self._stack.enter_context(threads([self._worker.run], self._worker.wake.set))
