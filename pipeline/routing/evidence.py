"""What is known about a case while it is routed."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum


class Action(StrEnum):
    ACCEPT = "accept"
    TTA = "tta"
    COMMITTEE = "moe"
    ABSTAIN = "abstain"


class Familiarity(StrEnum):
    """Where the image's radiomics lie, against the reference."""

    IN_DISTRIBUTION = "in_distribution"
    OUT_OF_DISTRIBUTION = "out_of_distribution"
    BEYOND_CAP = "beyond_cap"

    @classmethod
    def at(cls, distance: float, threshold: float, cap: float | None = None) -> "Familiarity":
        if distance <= threshold:
            return cls.IN_DISTRIBUTION
        return cls.OUT_OF_DISTRIBUTION if cap is None or distance <= cap else cls.BEYOND_CAP


@dataclass(frozen=True)
class Augmented:
    mean: float
    spread: float


@dataclass(frozen=True)
class Poll:
    probabilities: Mapping[str, float]
    votes: Mapping[str, bool]
    pooled: float


@dataclass(frozen=True)
class Evidence:
    probability: float
    familiarity: Familiarity
    tta: Augmented | None = None
    committee: Poll | None = None
