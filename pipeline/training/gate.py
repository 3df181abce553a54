"""The view gate: a small supervised head on frozen DINOv2 features."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from pipeline.base.progress import Track
from pipeline.datasets.labels import Example
from pipeline.training.gate_examples import CHEST, GateExample, gate_examples
from pipeline.training.network_recipe import NetworkRecipe
from pipeline.training.networks import Dinov2

_CHESTS = 600
_REGULARISATION = 0.05
# A chest must win by this much. Kinds of image that training never saw tend to score near zero.
_MARGIN = 0.5


class GateHead(nn.Module):
    """The log odds of a chest against all other kinds together.

    Each wrong kind has its own class, so the region that passes is fenced on many sides.
    """

    def __init__(self, features: NDArray[np.float32], kinds: Sequence[str]) -> None:
        super().__init__()
        mean, scale = features.mean(0), features.std(0) + 1e-6
        model = LogisticRegression(C=_REGULARISATION, max_iter=500)
        model.fit((features - mean) / scale, kinds)
        chest = model.classes_ == CHEST
        weight = (model.coef_[~chest] - model.coef_[chest]) / scale
        bias = model.intercept_[~chest] - model.intercept_[chest] - weight @ mean
        self.rivals = nn.Linear(len(mean), len(bias))
        self.rivals.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})

    def forward(self, features: Tensor) -> Tensor:
        rivals: Tensor = self.rivals(features)
        return -_MARGIN - rivals.logsumexp(1, keepdim=True)


class GateNetwork(nn.Module):
    def __init__(self, backbone: Dinov2, head: GateHead) -> None:
        super().__init__()
        self.backbone, self.head = backbone, head

    def forward(self, images: Tensor) -> Tensor:
        score: Tensor = self.head(self.backbone.embed(images))
        return score


def train_gate(
    spec: NetworkRecipe, chests: Sequence[Example], views: Path, seed: int, work: Path, track: Track
) -> GateNetwork:
    examples = gate_examples(choose_chests(chests, seed), views)
    torch.manual_seed(seed)
    backbone = Dinov2(spec)
    features = embed_examples(backbone, spec, examples, seed, work, track)
    return GateNetwork(backbone, GateHead(features, [example.kind for example in examples]))


def choose_chests(chests: Sequence[Example], seed: int) -> list[Path]:
    """Up to half are positives: white lungs are the chests that a gate is likeliest to stop."""
    shuffled = [chests[index] for index in np.random.default_rng(seed).permutation(len(chests))]
    positives = [chest.path for chest in shuffled if any(chest.truth.values())][: _CHESTS // 2]
    return (positives + [chest.path for chest in shuffled if not any(chest.truth.values())])[
        :_CHESTS
    ]


@torch.no_grad()
def embed_examples(
    backbone: Dinov2,
    spec: NetworkRecipe,
    examples: Sequence[GateExample],
    seed: int,
    work: Path,
    track: Track,
) -> NDArray[np.float32]:
    identity = repr((spec, seed, [(e.path.name, e.path.stat().st_size, e.kind) for e in examples]))
    saved = work / f"gate-{hashlib.sha256(identity.encode()).hexdigest()[:16]}.npy"
    if not saved.exists():
        backbone.eval()
        features = []
        for start in track(range(0, len(examples), 16), "Training the view gate"):
            rng = np.random.default_rng((seed, start))
            planes = np.stack([e.draw(spec.size, rng) for e in examples[start : start + 16]])
            features.append(backbone.embed(torch.from_numpy(planes[:, None])).numpy())
        np.save(partial := work / "gate.partial.npy", np.concatenate(features))
        partial.replace(saved)
    return np.asarray(np.load(saved), np.float32)
