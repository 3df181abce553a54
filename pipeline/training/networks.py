"""Pretrained backbones under a linear head. All take N x 1 x S x S images in [0, 1]."""

from itertools import takewhile
from typing import Any

import timm
import torch
from torch import Tensor, nn

from pipeline.base.errors import SettingsError
from pipeline.training.network_recipe import Backbone, SegmenterRecipe


def standardise(images: Tensor) -> Tensor:
    """Exposure differs from film to film, so each is scaled by its own mean and spread."""
    centred = images - images.mean((2, 3), keepdim=True)
    return centred / (centred.square().mean((2, 3), keepdim=True) + 1e-4).sqrt()


def chest_window(side: int) -> Tensor:
    """Weights with a mean of 1 that fade out where a frontal film has no lung."""
    steps = (torch.arange(side) + 0.5) / side
    window = torch.exp(-(((steps[:, None] - 0.47) / 0.33) ** 4) - ((steps - 0.5) / 0.38) ** 4)
    return window / window.mean()


class Cnn(nn.Module):
    """A timm CNN with global average pooling, for which Grad-CAM has a closed form."""

    def __init__(self, spec: Backbone, outputs: int) -> None:
        super().__init__()
        stages = {"features_only": True, "out_indices": (spec.depth - 1,)} if spec.depth else {}
        self.body: Any = timm.create_model(
            spec.backbone,
            pretrained=spec.pretrained,
            in_chans=1,
            **(stages or {"num_classes": 0, "global_pool": ""}),  # type: ignore[arg-type]
        )
        self._truncated = bool(spec.depth)
        self.last_maps = nn.Identity()  # the layer to name to a Grad-CAM library
        self.window: Tensor
        self.register_buffer("window", torch.ones(1), persistent=False)
        with torch.no_grad():
            _, channels, side, _ = self.eval().maps(torch.zeros(1, 1, spec.size, spec.size)).shape
        if spec.focus:
            self.window = chest_window(side)
        self.head = nn.Linear(channels, outputs)

    def maps(self, images: Tensor) -> Tensor:
        planes = standardise(images).contiguous(memory_format=torch.channels_last)
        maps: Tensor = (
            self.body(planes)[-1] if self._truncated else self.body.forward_features(planes)
        )
        weighted: Tensor = self.last_maps(maps * self.window)
        return weighted

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.maps(images).mean((2, 3)))
        return logits

    def blocks(self) -> list[list[nn.Module]]:
        """The stem, then each stage, as timm's feature list divides them."""
        info = self.body.feature_info
        ends = [stage["module"] for stage in getattr(info, "info", info)]
        remaining = list(self.body.named_modules())[1:]
        blocks = []
        for end in ends[:-1]:
            before = list(takewhile(lambda item, end=end: item[0] != end, remaining))  # type: ignore[misc]
            block = before + [i for i in remaining if f"{i[0]}.".startswith(f"{end}.")]
            blocks.append(block)
            remaining = remaining[len(block) :]
        return [[module for _, module in block] for block in [*blocks, remaining] if block]


class Dinov2(nn.Module):
    """DINOv2 for one channel and one size, read out from its class token and mean patch."""

    start: Tensor
    seen: Tensor
    window: Tensor
    positions: Tensor

    def __init__(self, spec: Backbone, outputs: int, patch_dropout: float = 0) -> None:
        from transformers import Dinov2Config, Dinov2Model, logging

        logging.disable_progress_bar()
        super().__init__()
        if spec.pretrained:
            source = Dinov2Model.from_pretrained(spec.backbone)
        else:
            small = Dinov2Config(hidden_size=384, num_attention_heads=6, patch_size=14)
            source = Dinov2Model(small)
        width, embeddings = source.config.hidden_size, source.embeddings
        colour = embeddings.patch_embeddings.projection
        self.patches = nn.Conv2d(1, width, 14, 14)
        self.patches.load_state_dict({"weight": colour.weight.sum(1, True), "bias": colour.bias})
        tokens = torch.zeros(1, (spec.size // 14) ** 2 + 1, width)
        positions = embeddings.interpolate_pos_encoding(tokens, spec.size, spec.size).detach()
        self.register_buffer("start", embeddings.cls_token.detach() + positions[:, :1])
        side = spec.size // 14
        window = chest_window(side).flatten() if spec.focus else torch.ones(side**2)
        seen = (window > 0.1 * window.max()).nonzero()[:, 0]
        self.register_buffer("seen", seen)
        self.register_buffer("window", window[seen][None, :, None])
        self.register_buffer("positions", positions[:, 1:][:, seen])
        self.layers = source.encoder.layer[: spec.depth]
        self.norm = nn.LayerNorm(width, elementwise_affine=False)
        # These features vary little around large means, which a bare linear head learns slowly.
        self.centre = nn.BatchNorm1d(2 * width, affine=False)
        self.head = nn.Linear(2 * width, outputs)
        self._patch_dropout = patch_dropout

    def embed(self, images: Tensor) -> Tensor:
        tokens = self.patches(standardise(images)).flatten(2).transpose(1, 2)
        tokens, window = tokens[:, self.seen] + self.positions, self.window
        if self.training and self._patch_dropout:
            kept = round(tokens.shape[1] * (1 - self._patch_dropout))
            order = torch.rand(tokens.shape[:2], device=tokens.device).argsort(1)[:, :kept]
            tokens = tokens.gather(1, order[..., None].expand(-1, -1, tokens.shape[2]))
            window = window[0, order]
        tokens = torch.cat([self.start.expand(tokens.shape[0], -1, -1), tokens], 1)
        for layer in self.layers:
            tokens = layer(tokens)
        tokens = self.norm(tokens)
        return torch.cat([tokens[:, 0], (tokens[:, 1:] * window).sum(1) / window.sum(1)], 1)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.centre(self.embed(images)))
        return logits

    def blocks(self) -> list[list[nn.Module]]:
        blocks = [list(layer.modules()) for layer in self.layers]
        blocks[0].append(self.patches)
        return blocks


class Segmenter(nn.Module):
    """A timm CNN under a feature pyramid. It gives a coarse map of logits for one mask."""

    def __init__(self, spec: SegmenterRecipe, width: int = 24) -> None:
        super().__init__()
        stages = tuple(range(spec.stride // 4, spec.depth or 5))
        body: Any = timm.create_model(
            spec.backbone, spec.pretrained, in_chans=1, features_only=True, out_indices=stages
        )
        self.body, channels = body, body.feature_info.channels()[::-1]
        self.lateral = nn.ModuleList(nn.Conv2d(count, width, 1) for count in channels)
        self.refine = nn.ModuleList(
            nn.Sequential(nn.Conv2d(width, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU())
            for _ in channels
        )
        self.head = nn.Conv2d(width, 1, 1)

    def forward(self, images: Tensor) -> Tensor:
        planes = standardise(images).contiguous(memory_format=torch.channels_last)
        above = None
        for maps, lateral, refine in zip(
            self.body(planes)[::-1], self.lateral, self.refine, strict=True
        ):
            merged = lateral(maps)
            if above is not None:
                merged = merged + nn.functional.interpolate(
                    above, scale_factor=2.0, mode="bilinear"
                )
            above = refine(merged)
        logits: Tensor = self.head(above)
        return logits


def build_network(spec: Backbone, outputs: int, patch_dropout: float = 0) -> Cnn | Dinov2:
    try:
        return Dinov2(spec, outputs, patch_dropout) if spec.is_transformer else Cnn(spec, outputs)
    except (OSError, RuntimeError, AssertionError) as error:
        raise SettingsError(
            f'the backbone "{spec.backbone}" cannot be loaded: {str(error).splitlines()[0]}. '
            "Check its name, its depth and the way to huggingface.co, or set pretrained = false"
        ) from error
