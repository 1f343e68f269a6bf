"""The learning-curve picture. Pillow draws it, since matplotlib can take longer than an epoch."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from PIL import Image, ImageDraw, ImageFont

_SMOOTHING = 2  # drawn this many times too large, then reduced; the sizes below are as drawn
_WIDTH, _HEIGHT, _COLUMNS = 840, 600, 3
_LEFT, _TOP, _RIGHT, _BOTTOM = 130, 70, 30, 90
_COLOURS = {"train": "#1f6fb4", "valid": "#e0701a"}
_INK, _GRID, _PAPER = "#333333", "#e4e4e4", (255, 255, 255)
_MOST_MARKERS = 40


def draw_curves(history: Mapping[str, Sequence[float]], file: IO[bytes]) -> None:
    """Write a PNG with a panel for each metric, and in it a line for each split."""
    panels: dict[str, dict[str, Sequence[float]]] = {}
    for key, values in history.items():
        split, _, name = key.partition("/")
        panels.setdefault(name, {})[split] = values
    columns, rows = min(len(panels), _COLUMNS), math.ceil(len(panels) / _COLUMNS)
    picture = Image.new("RGB", (columns * _WIDTH, rows * _HEIGHT), _PAPER)
    for number, (name, lines) in enumerate(panels.items()):
        row, column = divmod(number, _COLUMNS)
        _panel(ImageDraw.Draw(picture), column * _WIDTH, row * _HEIGHT, name, lines)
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


def _panel(pen: Any, x: int, y: int, title: str, lines: Mapping[str, Sequence[float]]) -> None:
    left, top, right, bottom = x + _LEFT, y + _TOP, x + _WIDTH - _RIGHT, y + _HEIGHT - _BOTTOM
    epochs = max(map(len, lines.values()))
    finite = [value for values in lines.values() for value in values if math.isfinite(value)]
    levels = _ticks(min(finite, default=0.0), max(finite, default=1.0))
    across = _scale(0.8, epochs + 0.2, left, right)
    up = _scale(levels[0], levels[-1], bottom, top)
    write = functools.partial(pen.text, fill=_INK, font=_font())

    for level in levels:
        pen.line([left, up(level), right, up(level)], _GRID, 2)
        write((left - 12, up(level)), f"{level:.6g}", anchor="rm")
    for epoch in _ticks(0, max(epochs, 5)):
        if 1 <= epoch <= epochs:
            write((across(epoch), bottom + 12), f"{epoch:.0f}", anchor="mt")
    write((left, top - 24), title, anchor="ls")
    write(((left + right) / 2, bottom + 48), "epoch", anchor="mt")

    for number, (split, values) in enumerate(lines.items()):
        colour = _COLOURS.get(split, _INK)
        points = [
            (across(n), up(value)) for n, value in enumerate(values, 1) if math.isfinite(value)
        ]
        pen.line(points, colour, 4)
        for px, py in points if epochs <= _MOST_MARKERS else ():
            pen.ellipse([px - 6, py - 6, px + 6, py + 6], colour)
        write((right - 90 * (len(lines) - 1 - number), top - 24), split, anchor="rs", fill=colour)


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
