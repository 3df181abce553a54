"""What is known about a case while it is routed, and what can be done next."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from pipeline.language.text import Fault
from pipeline.tools.committee import Poll
from pipeline.tools.tta import Augmented
from pipeline.tools.vlm import Opinion


class Action(StrEnum):
    ACCEPT = "accept"
    TTA = "tta"
    COMMITTEE = "moe"
    VLM = "vlm"
    ABSTAIN = "abstain"
    POST_ACCEPT = "POST_ACCEPT"
    """Stage IV. It follows a positive accept, and changes nothing."""


Move = str
"""An action, or asking one member of the committee."""

_MEMBER = "member:"


def ask_member(name: str) -> Move:
    return _MEMBER + name


def member_asked(move: Move) -> str | None:
    return move.removeprefix(_MEMBER) if move.startswith(_MEMBER) else None


class Distribution(StrEnum):
    """Where the image's radiomics lie, against the reference."""

    IN_DISTRIBUTION = "in_distribution"
    OUT_OF_DISTRIBUTION = "out_of_distribution"
    BEYOND_CAP = "beyond_cap"

    @classmethod
    def at(cls, distance: float, threshold: float, cap: float | None = None) -> "Distribution":
        if distance <= threshold:
            return cls.IN_DISTRIBUTION
        return cls.OUT_OF_DISTRIBUTION if cap is None or distance <= cap else cls.BEYOND_CAP


@dataclass(frozen=True)
class Evidence:
    probability: float
    distribution: Distribution
    tta: Augmented | None = None
    committee: Poll | None = None
    vlm: Opinion | None = None
    may_clear: bool = True
    """False if the networks may not have seen all of the lungs."""


@dataclass(frozen=True)
class Choice:
    move: Move | None
    """None if the router failed."""
    probabilities: Mapping[Move, float] | None = None
    reason: str | None = None
    fault: Fault | None = None


Router = Callable[[Evidence, Sequence[Move]], Choice]
