"""What a worker process tells its supervisor."""

from enum import Enum, auto


class Reply(Enum):
    READY = auto()
    WORKED = auto()
    IDLE = auto()
    BLOCKED = auto()
    """The ledger failed."""
