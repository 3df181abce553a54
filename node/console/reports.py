"""The state of the node, and of its devices."""

import shutil
import time
from collections import defaultdict
from dataclasses import dataclass

from node.console.backend import Backend
from node.ledger.pace import Pace, pace
from node.ledger.status import Status, node_status
from node.ledger.tallies import Week, recent_weeks
from node.operations.drift import Alert, Range, Signal
from node.operations.readiness import disk_problems, problems

WEEKS = 12


@dataclass(frozen=True)
class Operations:
    problems: list[str]
    shadow: bool
    status: Status
    pace: Pace
    disk_free_bytes: int
    disk_total_bytes: int


@dataclass(frozen=True)
class Device:
    name: str
    alerts: list[Alert]
    ranges: dict[Signal, Range]
    weeks: list[Week]


def not_ready(node: Backend) -> list[str]:
    return [*problems(node.config.node, node.ledger), *disk_problems(node.config.node)]


def operations(node: Backend) -> Operations:
    now, disk = time.time(), shutil.disk_usage(node.spool.root)
    status = node_status(node.ledger, node.config.destination_names, now)
    return Operations(
        not_ready(node),
        node.config.node.shadow,
        status,
        pace(node.ledger, now),
        disk.free,
        disk.total,
    )


def drift(node: Backend) -> list[Device]:
    """Those with an alert come first."""
    now, weeks = time.time(), defaultdict(list)
    for week in recent_weeks(node.ledger, now, WEEKS):
        weeks[week.device].append(week)
    alerts = node.drift_alerts()
    devices = [
        Device(name, [a for a in alerts if a.device == name], node.expected.ranges(name), own)
        for name, own in weeks.items()
    ]
    return sorted(devices, key=lambda device: not device.alerts)
