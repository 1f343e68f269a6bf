"""Padding, from slices and joins, so that its gradient needs no scatter."""

import math
from collections.abc import Sequence

import singe
from singe import Tensor
from singe._engine.autocast import widened
from singe._engine.composite import composite
from singe._engine.dispatch import apply
from singe._ops.arguments import as_shape
from singe._primitives.base import replaced
from singe._primitives.slices import Paste, Slice
from singe._types.errors import ShapeError
from singe._types.layout import Span
from singe.nn._functions.checks import check_choice

__all__ = ["pad"]

Sides = tuple[tuple[int, int], ...]  # what to add before and after each axis


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Grow the last axes by (before, after) pairs, the last axis first. Negative amounts crop.

    `mode` is "constant", "reflect", "replicate" or "circular".
    """
    check_choice("pad's mode", mode, "constant", "reflect", "replicate", "circular")
    amounts = as_shape(list(pad))
    if len(amounts) % 2 or len(amounts) > 2 * input.ndim:
        reason = f"{amounts} must be a pair of amounts for each of some last axes"
        raise ShapeError(reason).naming("pad", input)
    pairs = tuple(zip(amounts[::2], amounts[1::2]))
    sides = ((0, 0),) * (input.ndim - len(pairs)) + pairs[::-1]
    if any(size + min(a, 0) + min(b, 0) < 0 for size, (a, b) in zip(input.shape, sides)):
        raise ShapeError(f"{amounts} crops more than there is").naming("pad", input)
    if mode == "constant":
        return _pad_constant(input, input.new_full((), value) if value else None, sides=sides)
    if value:
        raise ValueError(f"pad takes a value only in the mode 'constant', not {mode!r}")
    is_widened = mode != "circular" and not input.is_cuda  # by PyTorch's autocast
    return _pad_from_edges(widened(input) if is_widened else input, sides=sides, mode=mode)


def _cropped(x: Tensor, sides: Sides) -> Tensor:
    kept = (Span(max(-a, 0), size + min(a, 0) + min(b, 0)) for size, (a, b) in zip(x.shape, sides))
    return apply(Slice(tuple(kept)), x)


@composite
def _pad_constant(x: Tensor, value: Tensor | None, *, sides: Sides) -> Tensor:
    shape = [size + sum(side) for size, side in zip(x.shape, sides)]
    x = _cropped(x, sides)
    region = (Span(max(a, 0), size) for size, (a, _) in zip(x.shape, sides))
    background = x.new_zeros(shape) if value is None else value.expand(shape)
    return apply(Paste(Slice(tuple(region))), background, x)


@composite
def _pad_from_edges(input: Tensor, *, sides: Sides, mode: str) -> Tensor:
    x = _cropped(input, sides) if mode == "circular" else input
    for axis, side in enumerate(sides):
        size, (before, after) = x.shape[axis], (max(amount, 0) for amount in side)
        if not (before or after):
            continue
        most = {"reflect": size - 1, "replicate": math.inf, "circular": size}[mode]
        if not size or max(side) > most:
            reason = f"axis {axis}, of size {size}, is too short for {mode} padding of {side}"
            raise ShapeError(reason).naming("pad", input)
        ends = {
            "reflect": (Span(before, before, -1), Span(size - 2, after, -1)),
            "replicate": (Span(0, 1), Span(size - 1, 1)),
            "circular": (Span(size - before, before), Span(0, after)),
        }[mode]
        head, tail = (
            apply(Slice.along(x.shape, axis, end), x).expand(replaced(x.shape, axis, amount))
            for end, amount in zip(ends, (before, after))
        )
        x = singe.cat([part for part in (head, x, tail) if part.shape[axis]], axis)
    return x.clone() if mode == "circular" else _cropped(x, sides)
