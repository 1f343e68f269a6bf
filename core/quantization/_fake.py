"""Rounding that stays in floats and lets gradients straight through, for training."""

from __future__ import annotations

import math

from singe._engine.composite import composite
from singe._engine.modes import modes
from singe._ops.creation import as_tensor
from singe._ops.pointwise import where
from singe._tensor import Tensor
from singe._types import dtypes
from singe._types.dtypes import Dtype
from singe._types.errors import ShapeError
from singe.quantization._arithmetic import calibrated, restored, rounded, saturated
from singe.quantization._format import Format
from singe.quantization._tensor import check_floats


def fake_quantize(
    x: Tensor,
    scheme: str = "affine",
    dtype: Dtype | str = "int8",
    axis: int | None = None,
    *,
    block_size: int | None = None,
) -> Tensor:
    """`quantize(x, ...).dequantize()`, with the gradient of the identity."""
    check_floats("fake_quantize", x)
    return round_trip(x, format=Format.checked(scheme, dtype, axis, block_size).fitted(x.shape))


@composite
def round_trip(x: Tensor, *, format: Format) -> Tensor:
    scale, zero_point = calibrated(x, format)
    integers = rounded(x, scale, zero_point, format).clamp(*format.limits)
    return saturated(restored(integers, scale, zero_point, format), x.dtype)


@round_trip.gradient
def _(grad: Tensor, x: Tensor, *, format: Format) -> tuple[Tensor]:
    return (grad,)


def fake_quant_with_min_max(
    x: Tensor, min: Tensor | float, max: Tensor | float, bits: int = 8, narrow_range: bool = False
) -> Tensor:
    """`x`, rounded to the nearest of 2 ** bits levels from `min` to `max`. Halves round up.

    As in TensorFlow, the range is first moved so that 0 is a level, and `narrow_range` drops one
    level. A bound is a number, a 0-d tensor, or a vector along the last axis. Each element's
    gradient goes to `x` inside the range, to `min` below it and to `max` above it. The range from
    0 to 0 gives zeros. Any other needs min < max, or raises; under jit, it gives NaN.
    """
    x = as_tensor(x)
    check_floats("fake_quant_with_min_max", x)
    steps = steps_for(bits, narrow_range)
    low, high = (as_tensor(each, dtypes.wide(x.dtype), x.device) for each in (min, max))
    if any(bound.shape not in ((), (1,), x.shape[-1:]) for bound in (low, high)):
        reason = "a bound is one number, or one for each position along the last axis"
        raise ShapeError(reason).naming("fake_quant_with_min_max", x, low, high)
    if not modes.recorder.is_jitted and not _is_valid(low, high).all():
        raise ValueError(f"min must be below max, but they are {low.tolist()} and {high.tolist()}")
    return between_bounds(x, low, high, steps=steps)


def steps_for(bits: int, narrow_range: bool) -> int:
    """How many steps lead from the lowest level to the highest."""
    if bits not in range(2, 17):
        raise ValueError(f"bits must be a whole number from 2 to 16, not {bits!r}")
    return 2**bits - 1 - narrow_range


def _is_unset(low: Tensor, high: Tensor) -> Tensor:
    return (low == 0) & (high == 0)


def _is_valid(low: Tensor, high: Tensor) -> Tensor:
    return (low < high) | _is_unset(low, high)


def _nudged(low: Tensor, high: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    """The range's width, and how many steps of it lie below 0."""
    width = where(_is_unset(low, high), 1, high - low)
    below = (-low.double() * steps / width + 0.5).floor().clamp(0, steps).to(low.dtype)
    return width.masked_fill(~_is_valid(low, high), math.nan), below


@composite
def between_bounds(x: Tensor, low: Tensor, high: Tensor, *, steps: int) -> Tensor:
    width, below = _nudged(low, high, steps)
    levels = (x.to(width.dtype) * (steps / width) + 0.5).floor().clamp(-below, steps - below)
    return where(_is_unset(low, high), 0, levels * (width / steps)).to(x.dtype)


@between_bounds.gradient
def _(grad: Tensor, x: Tensor, low: Tensor, high: Tensor, *, steps: int) -> list[Tensor]:
    width, below = _nudged(low, high, steps)
    is_set, wide = ~_is_unset(low, high), x.to(width.dtype)
    is_under = is_set & (wide < -below * (width / steps))
    is_over = is_set & (wide > (steps - below) * (width / steps))
    outside = (where(each, grad.to(low.dtype), 0) for each in (is_under, is_over))
    by_low, by_high = (each.sum_to_size(bound.shape) for each, bound in zip(outside, (low, high)))
    return [grad.masked_fill(is_under | is_over, 0), by_low, by_high]
