"""Whether a running node can take an image and work on it."""

import shutil
import socket
import time
from collections.abc import Iterator

import sqlalchemy as sa

from node.config.sections import NodeSettings
from node.config.values import from_here
from node.ledger.backlog import is_stalled, node_faults
from node.ledger.damage import DAMAGED, is_noted_as_damaged

STALL_SECONDS = 600


def problems(
    node: NodeSettings,
    ledger: sa.Engine,
    stall_seconds: float = STALL_SECONDS,
    *,
    port: bool = True,
) -> Iterator[str]:
    host = from_here(node.host)
    try:
        if port:
            socket.create_connection((host, node.port), 5).close()
    except OSError as error:
        yield f"{host}:{node.port} does not listen: {error.strerror or error}"
    if is_noted_as_damaged(node.data_dir):
        yield DAMAGED
        return
    if is_stalled(ledger, time.time() - stall_seconds):
        yield "cases wait, and no worker finishes any"
    if (faults := node_faults(ledger)).cases:
        yield f"a fault of the node has put back {faults.cases} cases: {faults.latest}; see the log"


def disk_problems(node: NodeSettings) -> Iterator[str]:
    if shutil.disk_usage(node.data_dir).free < node.min_free_mb * 2**20:
        yield f"the disk has less than {node.min_free_mb} MB free, so images are turned away"
