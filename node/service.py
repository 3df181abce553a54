"""Wires the parts of a node together, once."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock, Timeout

from node.config import AnyDestination, Config, FolderDestination
from node.delivery.dicom import DicomSender
from node.delivery.folder import FolderSender
from node.delivery.outbox import Outbox
from node.delivery.sender import Sender
from node.intake.admission import Admission
from node.intake.scp import StorageScp
from node.intake.spool import Spool
from node.intake.watcher import FolderWatcher
from node.ledger.cases import Cases
from node.ledger.database import open_ledger
from node.ledger.deliveries import Deliveries
from node.ledger.overview import is_idle
from node.workers.pool import WorkerKeeper
from pipeline.errors import SettingsError
from pipeline.triage import check_settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Node:
    port: int
    ledger: sa.Engine
    workers: list[WorkerKeeper]
    committed: threading.Condition

    def wait_until(
        self, condition: Callable[[sa.Engine], object] = is_idle, seconds: float = 120
    ) -> bool:
        """Wait for something to be true of the ledger."""
        with self.committed:
            return bool(self.committed.wait_for(lambda: condition(self.ledger), seconds))


@contextmanager
def running_node(config: Config) -> Iterator[Node]:
    """On the way out, intake stops first, and the work in hand is finished."""
    check_settings(config.triage)  # a worker would fail on these too, but only in the log
    spool, committed = Spool(config.node.data_dir), threading.Condition()

    def announce() -> None:
        with committed:
            committed.notify_all()

    with ExitStack() as stack:
        stack.enter_context(_own_data_folder(spool.root))
        ledger = open_ledger(spool.root)
        stack.callback(ledger.dispose)
        cases = Cases(ledger)
        cases.release(crashed=False)
        spool.clear_incoming()

        outboxes = [
            Outbox(d.name, _sender(d, config, spool), Deliveries(ledger), config.retry, announce)
            for d in config.destinations
        ]
        on_result = _calling(*(outbox.wake.set for outbox in outboxes), announce)
        workers = [
            WorkerKeeper(f"worker-{n + 1}", config, cases, on_result)
            for n in range(config.node.workers)
        ]
        on_waiting = _calling(*(worker.wake.set for worker in workers))
        admission = Admission(spool, cases, on_waiting)
        loops = [part.run for part in outboxes] + [part.run for part in workers]
        if config.watch:
            _make_folder(config.watch.path, "watch.path")
            loops.append(FolderWatcher(config.watch, admission).run)

        scp = StorageScp(config.node, admission)
        stack.enter_context(_threads(loops, wake=_calling(on_result, on_waiting)))
        stack.callback(scp.stop)
        yield Node(scp.port, ledger, workers, committed)


def _sender(destination: AnyDestination, config: Config, spool: Spool) -> Sender:
    if isinstance(destination, FolderDestination):
        return FolderSender(destination, spool)
    return DicomSender(destination, config.node.ae_title, spool)


def _calling(*functions: Callable[[], None]) -> Callable[[], None]:
    def call_all() -> None:
        for function in functions:
            function()

    return call_all


@contextmanager
def _threads(
    loops: Sequence[Callable[[threading.Event], None]], wake: Callable[[], None]
) -> Iterator[None]:
    stop = threading.Event()
    threads = [threading.Thread(target=loop, args=(stop,)) for loop in loops]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        wake()
        for thread in threads:
            thread.join()


def _make_folder(folder: Path, key: str, mode: int = 0o777) -> None:
    try:
        folder.mkdir(mode, parents=True, exist_ok=True)
    except OSError as error:
        raise SettingsError(f"{key}: {folder} cannot be made: {error.strerror}") from error


@contextmanager
def _own_data_folder(folder: Path) -> Iterator[None]:
    _make_folder(folder, "node.data_dir", 0o700)
    try:
        lock = FileLock(folder / "node.lock").acquire(timeout=0)
    except Timeout as error:
        raise SettingsError(
            f"another node is running on {folder}; give each its own data_dir"
        ) from error
    except OSError as error:
        raise SettingsError(
            f"node.data_dir: {folder} cannot be written: {error.strerror}"
        ) from error
    with lock:
        yield
