"""Local worker processes, each kept alive by a thread."""

import logging
import multiprocessing
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection

from node.config import Config
from node.ledger.cases import Cases
from node.workers.process import Reply, serve
from pipeline.errors import describe

log = logging.getLogger(__name__)

_START_SECONDS = 300
_RECHECK_SECONDS = 5  # a wake-up is only a hint; the ledger is asked regardless
_PAUSE_SECONDS = 2


class WorkerKeeper:
    """Runs one worker process, and replaces it when it dies or hangs."""

    def __init__(
        self, name: str, config: Config, cases: Cases, on_result: Callable[[], None]
    ) -> None:
        self.name = name
        self.ready = threading.Event()
        self.wake = threading.Event()
        self.pid: int | None = None
        self._config, self._cases, self._on_result = config, cases, on_result

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                self._keep_one(stop)
            except Exception as error:
                log.error("%s cannot be run: %s", self.name, describe(error))
                stop.wait(_PAUSE_SECONDS)

    def _keep_one(self, stop: threading.Event) -> None:
        context = multiprocessing.get_context("spawn")  # forking a threaded process is unsafe
        pipe, their_end = context.Pipe()
        arguments = (self.name, self._config, their_end, log.getEffectiveLevel())
        process = context.Process(target=serve, args=arguments, name=self.name)
        process.start()
        their_end.close()
        self.pid = process.pid
        try:
            if _reply(pipe, _START_SECONDS) is not Reply.READY:
                raise ChildProcessError(0, "the process did not start")
            self.ready.set()
            self._drive(pipe, stop)
        finally:
            self.ready.clear()
            process.kill()  # it holds nothing that is not on disk, or about to be released
            process.join()
            pipe.close()
            self._cases.release(self.name, crashed=True)

    def _drive(self, pipe: Connection, stop: threading.Event) -> None:
        while True:
            self.wake.clear()
            if stop.is_set():
                return
            match _reply(pipe, self._config.node.case_seconds, ask=True):
                case Reply.WORKED:
                    self._on_result()
                case Reply.IDLE:
                    self.wake.wait(_RECHECK_SECONDS)
                case Reply.BLOCKED:
                    self._cases.release(self.name, crashed=False)
                    stop.wait(_PAUSE_SECONDS)
                case _:
                    log.error("%s died or hung, and is being replaced", self.name)
                    return


def _reply(pipe: Connection, seconds: float, *, ask: bool = False) -> Reply | None:
    try:
        if ask:
            pipe.send(True)
        return pipe.recv() if pipe.poll(seconds) else None
    except (EOFError, ConnectionError):
        return None
