"""The strips of text that the result picture is stacked from."""

from dataclasses import dataclass
from functools import lru_cache

from PIL import Image, ImageDraw, ImageFont

WIDTH = 1024
MARGIN = 24
INK, DIM, PAPER = "#ffffff", "#c8c8c8", "#101010"

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

_ROW_HEIGHT = 40
_COLUMNS = (MARGIN, 370, 640, 830, WIDTH - MARGIN + 16)


@dataclass(frozen=True)
class Look:
    fill: str
    ink: str
    striped: bool = False


@lru_cache
def font(size: int) -> Font:
    return ImageFont.load_default(size)


def fitting_font(words: str, size: int, width: float) -> Font:
    """Of `size`, or as much smaller as one line of `width` needs."""
    return font(min(size, int(size * width / max(font(size).getlength(words), 1))))


@lru_cache
def banner(words: str, look: Look, tag: str) -> Image.Image:
    """`tag` stands in a box at the right."""
    strip = Image.new("RGB", (WIDTH, 92), look.fill)
    draw, right = ImageDraw.Draw(strip), WIDTH - MARGIN
    if look.striped:
        for x in range(-14, WIDTH, 36):
            draw.polygon([(x, 92), (x + 14, 78), (x + 32, 78), (x + 18, 92)], look.ink)
    if tag:
        left = right - round(font(26).getlength(tag)) - 28
        draw.rounded_rectangle((left, 20, right, 64), 6, look.ink)
        draw.text(((left + right) / 2, 42), tag, look.fill, font(26), "mm", stroke_width=0.5)
        right = left - MARGIN
    face = fitting_font(words, 54, right - MARGIN)
    draw.text((MARGIN, 42), words, look.ink, face, "lm", stroke_width=1)
    return strip


@lru_cache(32)
def text(words: str, size: int, ink: str, top: int = 0, bottom: int = 0) -> Image.Image:
    lines: list[str] = []
    for word in words.split():
        if lines and font(size).getlength(f"{lines[-1]} {word}") <= WIDTH - 2 * MARGIN:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    pitch = round(size * 1.3)
    strip = Image.new("RGB", (WIDTH, top + pitch * len(lines) + bottom), PAPER)
    for place, line in enumerate(lines):
        ImageDraw.Draw(strip).text((MARGIN, top + pitch * place), line, ink, font(size))
    return strip


def row(cells: tuple[str, str, str, str], size: int, ink: str, look: Look | None) -> Image.Image:
    """A line of the table of findings. `look` marks its second cell."""
    strip = Image.new("RGB", (WIDTH, _ROW_HEIGHT), PAPER)
    draw = ImageDraw.Draw(strip)
    draw.line((MARGIN, _ROW_HEIGHT - 1, WIDTH - MARGIN, _ROW_HEIGHT - 1), "#383838")
    if look:
        draw.rounded_rectangle((_COLUMNS[1] - 10, 3, _COLUMNS[2] - 30, 35), 4, look.fill)
    for place, cell in enumerate(cells):
        face = fitting_font(cell, size, _COLUMNS[place + 1] - _COLUMNS[place] - 16)
        colour = look.ink if look and place == 1 else ink
        draw.text((_COLUMNS[place], 19), cell, colour, face, "lm")
    return strip
