"""Heads that score every patch of a film, and pool the patches where their finding can lie."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, max_pool2d

from pipeline.training.network_recipe import REGIONS, Pooling

_FLOOR = 1e-6  # a region can be empty


def region_weights(lungs: Tensor, side: int) -> Tensor:
    """From N x 1 x S x S lung masks: N x patches x regions, in the order of `REGIONS`."""
    inside = avg_pool2d(lungs, lungs.shape[-1] // side)
    before = inside.cumsum(3)
    after = inside.sum(3, keepdim=True) - before  # rounding can take it below zero
    between = before.clamp(0, 1) * after.clamp(0, 1)
    lower = ((torch.arange(side, device=lungs.device) + 0.5) / side - 0.25).clamp(0, 0.2) / 0.2
    weights = {
        "lungs": inside,
        # Air and fluid gather at the lung's edge, and fluid takes the base out of the mask.
        "pleura": max_pool2d(inside, (5, 3), 1, (2, 1)),
        "heart": between * (1 - inside).clamp(min=0) * lower[:, None],
        "everywhere": torch.ones_like(inside),
    }
    return torch.cat([weights[name] for name in REGIONS], 1).flatten(2).transpose(1, 2)


class PatchHeads(nn.Module):
    """Each logit is a bias plus a sum over patches, so the terms of that sum are its heat map."""

    region: Tensor
    sharpness: Tensor

    def __init__(self, width: int, poolings: Sequence[Pooling], *, centred: bool) -> None:
        super().__init__()
        # Features that vary little around large means are slow for a bare linear head to learn.
        self.centre = nn.BatchNorm1d(width, affine=False) if centred else nn.Identity()
        self.linear = nn.Linear(width, len(poolings))
        self.register_buffer("region", torch.tensor([REGIONS.index(p.region) for p in poolings]))
        self.register_buffer("sharpness", torch.tensor([p.sharpness for p in poolings]))

    def forward(self, patches: Tensor, regions: Tensor | None) -> tuple[Tensor, Tensor]:
        """The logits, and each patch's part in them. With no regions, all patches weigh alike."""
        features = self.centre(patches.flatten(0, 1)).view_as(patches)
        scores = features @ self.linear.weight.T
        if regions is None:
            evidence = scores / scores.shape[1]
        else:
            prior = (regions[..., self.region] + _FLOOR).log()
            evidence = (prior + self.sharpness * scores).softmax(1) * scores
        return evidence.sum(1) + self.linear.bias, evidence
