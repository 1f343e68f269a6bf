"""The learning-curve picture. Pillow draws it, since matplotlib can take longer than an epoch."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from PIL import Image, ImageDraw, ImageFont

from singe._text import printable
from singe.trainer._log import Curves
from singe.trainer._reporting.panels import STEPS, Panels, colours_of

_SMOOTHING = 2  # drawn this many times too large, then reduced; the sizes below are as drawn
_WIDTH, _HEIGHT, _COLUMNS = 840, 600, 3
_LEFT, _TOP, _RIGHT, _BOTTOM = 130, 70, 30, 90
_COLOURS = {STEPS: "#8fb8dc", "train": "#1f6fb4"}
_VALID_COLOURS = ("#e0701a", "#2a9d4a", "#b03fa8", "#c8302e", "#7a5a3a")
_INK, _GRID, _PAPER = "#333333", "#e4e4e4", (255, 255, 255)
_MOST_MARKERS = 40


def draw_curves(panels: Panels, file: IO[bytes]) -> None:
    """Write a PNG with a panel for each figure, and in it a line for each split."""
    colours = colours_of(panels, _COLOURS, _VALID_COLOURS)
    rows = math.ceil(len(panels) / _COLUMNS)
    columns = math.ceil(len(panels) / rows)
    picture = Image.new("RGB", (columns * _WIDTH, rows * _HEIGHT), _PAPER)
    for number, (name, lines) in enumerate(panels.items()):
        row, column = divmod(number, _COLUMNS)
        _panel(ImageDraw.Draw(picture), column * _WIDTH, row * _HEIGHT, name, lines, colours)
    picture.reduce(_SMOOTHING).save(file, "PNG", compress_level=1)


def is_curves(path: Path) -> bool:
    """Whether `draw_curves` wrote the file: a bare PNG of whole panels, with their grid lines."""
    width, height = _WIDTH // _SMOOTHING, _HEIGHT // _SMOOTHING
    try:
        with Image.open(path, formats=["PNG"]) as picture:
            if picture.info or picture.width % width or picture.height % height:
                return False
            # The first panel's highest grid line, near its right end, and the margin beside it.
            x, y = (_WIDTH - _RIGHT) // _SMOOTHING, _TOP // _SMOOTHING
            above = {picture.getpixel((x - 1, y + shift)) for shift in (-1, 0, 1)}
            return picture.getpixel((x + 8, y)) == _PAPER and above != {_PAPER}
    except (OSError, Image.DecompressionBombError):
        return False


def _panel(pen: Any, x: int, y: int, title: str, lines: Curves, colours: dict[str, str]) -> None:
    left, top, right, bottom = x + _LEFT, y + _TOP, x + _WIDTH - _RIGHT, y + _HEIGHT - _BOTTOM
    last = max((step for curve in lines.values() for step in curve.steps), default=1)
    values = [value for curve in lines.values() for value in curve.values]
    levels = _ticks(min(values, default=0.0), max(values, default=1.0))
    across = _scale(0, 1.03 * last, left, right)
    up = _scale(levels[0], levels[-1], bottom, top)
    write = functools.partial(pen.text, fill=_INK, font=_font())

    for level in levels:
        pen.line([left, up(level), right, up(level)], _GRID, 2)
        write((left - 12, up(level)), f"{level:.6g}", anchor="rm")
    for step in _ticks(0, max(last, 5)):
        if step <= last:
            write((across(step), bottom + 12), f"{step:,.0f}", anchor="mt")
    write((left, top - 24), printable(title), anchor="ls")
    write(((left + right) / 2, bottom + 48), "step", anchor="mt")

    for split, curve in lines.items():
        points = [(across(step), up(value)) for step, value in zip(*curve)]
        pen.line(points, colours[split], 3 if split == STEPS else 4)
        for px, py in points if len(points) <= (1 if split == STEPS else _MOST_MARKERS) else ():
            pen.ellipse([px - 6, py - 6, px + 6, py + 6], colours[split])
    for split in reversed(lines):
        write((right, top - 24), printable(split), anchor="rs", fill=colours[split])
        right -= _font().getlength(printable(split)) + 24


def _ticks(low: float, high: float) -> list[float]:
    """A few round numbers that span both."""
    if high - low <= max(abs(high) * 1e-5, 1e-300):
        margin = max(abs(high) / 10, 1e-9) if high else 1.0
        low, high = low - margin, high + margin
    rough = (high - low) / 5
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= rough)
    return [count * step for count in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _scale(low: float, high: float, start: float, end: float) -> Callable[[float], float]:
    return lambda value: start + (value - low) / (high - low) * (end - start)


@functools.cache
def _font() -> Any:
    return ImageFont.load_default(24)
