"""Training one member: its targets, batches, loss and learning rates."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from pipeline.datasets.labels import Example, auxiliary_truth
from pipeline.training import augment
from pipeline.training.cache import ImageCache
from pipeline.training.descent import Bench, Course, descend
from pipeline.training.network_recipe import MemberRecipe
from pipeline.training.networks import Cnn, Dinov2, build_network


@dataclass(frozen=True)
class TrainingSet:
    examples: Sequence[Example]
    images: ImageCache


def fit(spec: MemberRecipe, data: TrainingSet, seed: int, bench: Bench) -> Cnn | Dinov2:
    seed = zlib.crc32(f"{seed}:{spec.name}".encode())
    targets = _targets(data.examples, spec.auxiliary)
    torch.manual_seed(seed)
    network = build_network(spec, targets.shape[1], spec.patch_dropout)
    _start_head_at_base_rates(network, targets, spec)
    course = Course(
        name=spec.name,
        identity=repr((spec.model_dump(), seed, data.images.file.name)).encode()
        + targets.tobytes(),
        seed=seed,
        steps=spec.steps,
        batch=partial(_batch, spec, data, targets, seed),
        loss=partial(_loss, auxiliary_weight=spec.auxiliary_weight),
    )
    descend(network, _parameter_groups(network, spec), course, bench)
    return network


def _targets(examples: Sequence[Example], auxiliary: Sequence[str]) -> NDArray[np.float32]:
    """The finding, then the auxiliary targets, which are NaN where the labels do not say."""
    rows = [[e.positive, *(auxiliary_truth(e, name) for name in auxiliary)] for e in examples]
    return np.array(rows, np.float32)


def _start_head_at_base_rates(
    network: Cnn | Dinov2, targets: NDArray[np.float32], spec: MemberRecipe
) -> None:
    rates = (np.nansum(targets, 0) + 1) / (np.isfinite(targets).sum(0) + 2)
    rates[0] = spec.positives_per_batch / spec.batch
    with torch.no_grad():
        network.head.weight.mul_(0.1)
        network.head.bias.copy_(torch.from_numpy(rates).logit())


def _parameter_groups(network: Cnn | Dinov2, spec: MemberRecipe) -> list[dict[str, Any]]:
    blocks = network.blocks()
    rates = [spec.learning_rate * spec.layer_decay**i for i in reversed(range(len(blocks)))]
    blocks.append([network.head])
    rates.append(spec.head_learning_rate or spec.learning_rate)
    groups = []
    for place, (block, rate) in enumerate(zip(blocks, rates, strict=True)):
        parameters = [p for module in block for p in module.parameters(recurse=False)]
        if place < min(spec.frozen, len(blocks) - 1):
            for parameter in parameters:
                parameter.requires_grad_(False)
            continue
        matrices = [p for p in parameters if p.ndim > 1]
        groups.append({"params": matrices, "lr": rate, "weight_decay": spec.weight_decay})
        groups.append(
            {"params": [p for p in parameters if p.ndim <= 1], "lr": rate, "weight_decay": 0}
        )
    return groups


def _batch(
    spec: MemberRecipe, data: TrainingSet, targets: NDArray[np.float32], seed: int, step: int
) -> tuple[Tensor, Tensor]:
    chosen = []
    for label, count in ((1, spec.positives_per_batch), (0, spec.batch - spec.positives_per_batch)):
        pool = np.flatnonzero(targets[:, 0] == label)
        for turn in range(step * count, (step + 1) * count):
            epoch, place = divmod(turn, len(pool))
            chosen.append(pool[_shuffled(len(pool), (seed, label, epoch))[place]])
    rng = np.random.default_rng((seed, step))
    change = augment.strong if spec.augmentation == "strong" else augment.mild
    images = np.stack([change(data.images[index], spec.size, rng) for index in chosen])
    return torch.from_numpy(images[:, None]), torch.from_numpy(targets[chosen])


@lru_cache(maxsize=4)
def _shuffled(count: int, seed: tuple[int, ...]) -> NDArray[np.int64]:
    return np.random.default_rng(seed).permutation(count)


def _loss(logits: Tensor, targets: Tensor, auxiliary_weight: float) -> Tensor:
    known = targets.isfinite()
    losses = (
        binary_cross_entropy_with_logits(logits, targets.nan_to_num(), reduction="none") * known
    )
    auxiliary = losses[:, 1:].sum() / known[:, 1:].sum().clamp(min=1)
    return losses[:, 0].mean() + auxiliary_weight * auxiliary
