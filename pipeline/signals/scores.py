"""One finding's numbers, as the tools ask for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol


class Scorer(Protocol):
    """Where the tools get their numbers: from the networks, or from a record of them."""

    @property
    def base(self) -> str: ...

    @property
    def augmented_logits(self) -> Sequence[float]: ...

    def logit(self, member: str) -> float: ...


@dataclass(frozen=True)
class Scores:
    """Everything that the tools could ask about an image, so that routing can be replayed."""

    base: str
    logits: Mapping[str, float]
    augmented_logits: Sequence[float]

    def logit(self, member: str) -> float:
        return self.logits[member]
