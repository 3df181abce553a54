"""What is drawn over a film: heat, and the cardiothoracic ratio."""

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from pipeline.anatomy.ctr import CardiothoracicRatio
from pipeline.ingest.radiograph import Grey, resize

Heat = NDArray[np.float32]

CTR_COLOUR = "#56e0ff"  # the heat has no colour like it

_FAINTEST_HEAT = 0.25
_TICK = 10


def heat_layer(heat: Heat) -> Image.Image:
    """Inferno rises steadily in brightness. Weak evidence stays clear, so the film shows."""
    colours = cv2.applyColorMap((heat * 230).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    opacity = 0.5 * np.clip((heat - _FAINTEST_HEAT) / 0.3, 0, 1)
    return Image.fromarray(np.dstack([colours, (opacity * 255).astype(np.uint8)]))


def film_with_heat(canvas: Grey, heat: Heat | None, width: int, height: int) -> Image.Image:
    """As large as fits `width` and `height`, at the film's own aspect ratio."""
    rows, columns = canvas.shape
    scale = min(width / columns, height / rows)
    size = max(1, round(columns * scale)), max(1, round(rows * scale))
    film = Image.fromarray(resize(canvas, *size)).convert("RGB")
    if heat is not None:
        layer = heat_layer(np.asarray(cv2.resize(heat, size), np.float32))
        film.paste(layer, mask=layer)
    return film


def draw_ctr(film: Image.Image, ctr: CardiothoracicRatio, scale: float) -> None:
    """As it is drawn by hand: from each border of the heart to the midline, and across the thorax.

    `scale` is the film's size over the size of the canvas that the ratio was measured on.
    """
    heart, thorax = np.array(ctr.heart) * scale, np.array(ctr.thorax) * scale
    middle = np.clip(thorax[:, 0].mean(), *heart[:, 0])
    ticks = [(x, y - _TICK, x, y + _TICK) for x, y in (*heart, *thorax)]
    (left, level), (right, _) = thorax
    dashes = [(x, level, min(x + 14, right), level) for x in np.arange(left, right, 24)]
    lines = [
        *((x, y, middle, y) for x, y in heart),
        (middle, heart[:, 1].min(), middle, heart[:, 1].max()),
        *ticks,
        *dashes,
    ]
    draw = ImageDraw.Draw(film)
    for colour, width in (("#000000", 5), (CTR_COLOUR, 3)):  # the dark edge shows it over bone
        for line in lines:
            draw.line([round(value) for value in line], colour, width)
