"""What a failure means. A film's fault is final; the node's is not.

The pipeline reports a film that it cannot read, and raises everything else. So an exception is
always the node's fault: a full disk, a lost mount, a ledger that is down, or a bug.
"""

from enum import Enum, auto
from pathlib import Path

from node.config.sections import NodeSettings
from node.ledger.backlog import LONGEST_PAUSE_SECONDS
from node.ledger.cases import Lease
from pipeline.base.errors import describe
from pipeline.base.verdict import Cause, Screening, Status
from pipeline.ingest.faults import MachineFaultError

_MISSING_FILE_TRIES = 20  # a shared folder can be slow to show a new file
_REPORT_TRIES = 3


class Stage(Enum):
    READING = auto()
    """The image's file, from the spool."""
    REPORTING = auto()
    """Building the report of a run that has its verdicts."""


def is_final(stage: Stage, error: Exception, lease: Lease, image: Path) -> bool:
    """Whether the run ends in spite of this error. Otherwise it is put back, as after any other."""
    if lease.given_up:
        return True
    if stage is Stage.READING:  # its folder is there, so this is no lost mount
        lost = isinstance(error, FileNotFoundError) and image.parent.is_dir()
        return lost and lease.faults + 1 >= _MISSING_FILE_TRIES
    # The verdicts stand, and an alert should not wait for a report that keeps failing.
    return (
        not isinstance(error, MemoryError | OSError | MachineFaultError)
        and lease.faults >= _REPORT_TRIES
    )


def not_to_be_opened(lease: Lease, max_crashes: int) -> Screening | None:
    """The answer for an image that has killed its workers, or that an administrator gave up."""
    if lease.crashes >= max_crashes:
        return _failed(f"it stopped or hung a worker {max_crashes} times")
    return _failed("a fault of the node kept it from being assessed") if lease.given_up else None


def lost_file(error: Exception) -> Screening:
    return _failed(f"it could not be read from the spool ({describe(error)})")


def lease_seconds(node: NodeSettings) -> float:
    """Longer than a case may take, so that a hung worker is stopped before its run is taken."""
    return 1.25 * node.case_seconds


def pause_seconds(lease: Lease) -> float:
    """How long a run that is put back lets the others go first."""
    return min(2.0 ** min(lease.faults + 1, 10), LONGEST_PAUSE_SECONDS)


def _failed(why: str) -> Screening:
    return Screening(Status.NOT_ASSESSED, Cause.FAILED, f"The image could not be processed: {why}.")
