"""The inside of a worker process. It works when told to, and ends when its pipe closes."""

import logging
import signal
from contextlib import suppress
from enum import Enum, auto
from multiprocessing.connection import Connection

import cv2
from sqlalchemy.exc import OperationalError
from threadpoolctl import threadpool_limits

from node.config import Config
from node.ledger.cases import Cases
from node.ledger.database import connect
from node.logs import configure_logging
from node.workers.work import Worker
from pipeline.errors import describe
from pipeline.triage import Pipeline

log = logging.getLogger(__name__)


class Reply(Enum):
    READY = auto()
    WORKED = auto()
    IDLE = auto()
    BLOCKED = auto()
    """The disk or the ledger failed, which is no fault of the image."""


def serve(name: str, config: Config, pipe: Connection, log_level: int) -> None:
    # Ctrl-C and systemd signal the whole group. The node decides when its workers stop.
    for ignored in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ignored, signal.SIG_IGN)
    configure_logging(log_level)
    cv2.setNumThreads(1)
    threadpool_limits(1)
    try:
        worker = Worker(name, config, Pipeline(config.triage), Cases(connect(config.node.data_dir)))
        worker.warm_up()
        with suppress(EOFError, ConnectionError):
            pipe.send(Reply.READY)
            while pipe.recv():
                pipe.send(_work(worker))
    except Exception as error:  # an uncaught one would print a traceback, which can quote a header
        log.error("%s stopped: %s", name, describe(error))


def _work(worker: Worker) -> Reply:
    try:
        return Reply.WORKED if worker.work_once() else Reply.IDLE
    except (OSError, OperationalError) as error:
        log.error("a result cannot be stored yet: %s", describe(error))
        return Reply.BLOCKED
