"""The committee's networks, and what they make of one image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit, softmax

from pipeline.errors import BundleError
from pipeline.ingest.radiograph import Grey, Radiograph
from pipeline.models.manifest import Member
from pipeline.models.runtime import ONE_CORE, Network, Runtime
from pipeline.signals.augmentations import augmented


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


@dataclass(frozen=True, eq=False)
class Prediction:
    logit: float
    activation: NDArray[np.float32] | None
    auxiliary: Mapping[str, float]


class Classifier:
    def __init__(self, folder: Path, member: Member, runtime: Runtime = ONE_CORE) -> None:
        self.member = member
        self._network = Network(folder / member.file, runtime)
        self._mean, self._std = (
            np.array(values, np.float32)[:, None, None] for values in (member.mean, member.std)
        )

    def __call__(self, square: Grey) -> Prediction:
        scores, *others = self._network((square / np.float32(255) - self._mean) / self._std)
        auxiliary = dict(zip(self.member.auxiliary, scores.ravel()[1:].tolist(), strict=False))
        return Prediction(self._logit(scores.ravel()), others[0][0] if others else None, auxiliary)

    def _logit(self, scores: NDArray[np.float32]) -> float:
        member = self.member
        if member.index >= len(scores):
            raise BundleError(
                f"{member.name}: gives {len(scores)} values, so has no index {member.index}"
            )
        if member.output == "logit":
            return float(scores[member.index])
        shares = softmax(scores.astype(np.float64)) if member.output == "softmax" else scores
        if not 0 <= (share := float(shares[member.index])) <= 1:
            raise BundleError(f"{member.name}: gives {share:.3g}, which is not a probability")
        return float(logit(np.clip(share, 1e-9, 1 - 1e-9)))


class Reading:
    """Runs each network on one image when first asked, and not again."""

    def __init__(self, classifiers: Sequence[Classifier], radiograph: Radiograph) -> None:
        self.base = classifiers[0].member.name
        self._classifiers = {classifier.member.name: classifier for classifier in classifiers}
        self._radiograph = radiograph
        self._predictions: dict[str, Prediction] = {}

    def prediction(self, member: str) -> Prediction:
        if member not in self._predictions:
            classifier = self._classifiers[member]
            self._predictions[member] = classifier(self._radiograph.square(classifier.member.size))
        return self._predictions[member]

    def logit(self, member: str) -> float:
        return self.prediction(member).logit

    @cached_property
    def augmented_logits(self) -> Sequence[float]:
        classifier = self._classifiers[self.base]
        copies = augmented(self._radiograph, classifier.member.size)
        return (self.logit(self.base), *(classifier(copy).logit for copy in copies))

    def auxiliary(self) -> dict[str, float]:
        """The mean logit for each other finding, over the members that learned it."""
        learned = [self.prediction(name).auxiliary for name in self._classifiers]
        names = dict.fromkeys(name for each in learned for name in each)
        return {
            name: float(np.mean([each[name] for each in learned if name in each])) for name in names
        }

    def scores(self) -> Scores:
        logits = {name: self.logit(name) for name in self._classifiers}
        return Scores(self.base, logits, self.augmented_logits)
