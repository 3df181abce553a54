"""The result picture. It stands alone, because many viewers show no Structured Report."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from pipeline.base import product
from pipeline.base.verdict import Outcome
from pipeline.ingest.radiograph import Radiograph, resize
from pipeline.results import captions
from pipeline.results.run import Run

Rgb = NDArray[np.uint8]

_WIDTH = 1024
_MARGIN = 24
_INK, _DIM, _PAPER = "#ffffff", "#c8c8c8", "#101010"
_FAINTEST_HEAT = 0.25


@dataclass(frozen=True)
class _Look:
    fill: str
    ink: str
    striped: bool = False


# Outcomes differ in words, brightness and pattern, so none depends on seeing colour.
_LOOKS = {
    Outcome.POSITIVE: _Look("#ff9f1c", "#000000"),
    Outcome.ABSTAIN: _Look("#12457a", _INK, striped=True),
}
_QUIET = _Look("#333333", _INK)


def shows_heat_map(case: Run) -> bool:
    """A heat map always shows something, so over a film that is not suspected it would mislead."""
    positive = case.lead.outcome is Outcome.POSITIVE
    return positive and case.explanation.heat_maps.get(case.ranked[0]) is not None


def result_picture(
    case: Run, *, heat_map: bool = True, headline: str | None = None, view: str = ""
) -> Rgb:
    """The verdict above the film, at the film's own aspect ratio, and the small print below."""
    heat = (
        case.explanation.heat_maps.get(case.ranked[0])
        if heat_map and shows_heat_map(case)
        else None
    )
    strips = [
        _banner(headline or captions.headline(case), _LOOKS.get(case.lead.outcome, _QUIET)),
        _text(case.lead.reason, 28, _INK, top=14),
        _text(captions.probability_line(case) or "", 28, _INK, bottom=14),
    ]
    if case.radiograph:
        strips.append(_film(case.radiograph, heat))
    if heat is not None:
        strips.append(_legend())
    strips += [
        _text(" ".join(captions.notes(case)), 22, _DIM, top=12),
        _text(f"{product.RESEARCH_USE}   {product.NAME} {product.VERSION}", 22, _INK, bottom=14),
    ]
    return np.concatenate([np.asarray(strip) for strip in strips])


@lru_cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


@lru_cache
def _banner(words: str, look: _Look) -> Image.Image:
    strip = Image.new("RGB", (_WIDTH, 92), look.fill)
    draw = ImageDraw.Draw(strip)
    if look.striped:
        for x in range(-14, _WIDTH, 36):
            draw.polygon([(x, 92), (x + 14, 78), (x + 32, 78), (x + 18, 92)], look.ink)
    size = min(54, int(54 * (_WIDTH - 2 * _MARGIN) / _font(54).getlength(words)))
    draw.text((_MARGIN, 42), words, look.ink, _font(size), "lm", stroke_width=1)
    return strip


@lru_cache(32)
def _text(words: str, size: int, ink: str, top: int = 0, bottom: int = 0) -> Image.Image:
    lines: list[str] = []
    for word in words.split():
        if lines and _font(size).getlength(f"{lines[-1]} {word}") <= _WIDTH - 2 * _MARGIN:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    pitch = round(size * 1.3)
    strip = Image.new("RGB", (_WIDTH, top + pitch * len(lines) + bottom), _PAPER)
    for place, line in enumerate(lines):
        ImageDraw.Draw(strip).text((_MARGIN, top + pitch * place), line, ink, _font(size))
    return strip


def _film(radiograph: Radiograph, heat: NDArray[np.float32] | None) -> Image.Image:
    rows, columns = radiograph.pixels.shape
    scale = min(_WIDTH / columns, 1.25 * _WIDTH / rows)
    width, height = max(1, round(columns * scale)), max(1, round(rows * scale))
    film = Image.fromarray(resize(radiograph.canvas, width, height)).convert("RGB")
    if heat is not None:
        film = _overlay(film, np.asarray(cv2.resize(heat, (width, height)), np.float32))
    strip = Image.new("RGB", (_WIDTH, height))
    strip.paste(film, ((_WIDTH - width) // 2, 0))
    return strip


def heat_layer(heat: NDArray[np.float32]) -> Image.Image:
    """Inferno rises steadily in brightness. Weak evidence stays clear, so the film shows."""
    colours = cv2.applyColorMap((heat * 230).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    opacity = 0.5 * np.clip((heat - _FAINTEST_HEAT) / 0.3, 0, 1)
    return Image.fromarray(np.dstack([colours, (opacity * 255).astype(np.uint8)]))


def _overlay(film: Image.Image, heat: NDArray[np.float32]) -> Image.Image:
    film.paste(layer := heat_layer(heat), mask=layer)
    return film


@lru_cache
def _legend() -> Image.Image:
    strip = Image.new("RGB", (_WIDTH, 46), _PAPER)
    ramp = np.tile(np.linspace(0, 1, 220, dtype=np.float32), (22, 1))
    strip.paste(_overlay(Image.new("RGB", (220, 22), "#808080"), ramp), (_MARGIN + 48, 18))
    draw = ImageDraw.Draw(strip)
    draw.text((_MARGIN, 29), "less", _INK, _font(22), "lm")
    words = "more   What raised the score (Grad-CAM); not an outline of disease."
    draw.text((_MARGIN + 278, 29), words, _INK, _font(22), "lm")
    return strip
