"""From floats to integers and back: x is about (integer - zero_point) * scale."""

from __future__ import annotations

import math

import ml_dtypes

from singe._engine.composite import composite
from singe._ops.creation import arange
from singe._ops.parts import cat
from singe._ops.pointwise import where
from singe._ops.shape import atleast_1d
from singe._tensor import Tensor
from singe._types import dtypes
from singe._types.dtypes import Dtype
from singe._types.shape import Shape
from singe.quantization._format import Format


def _runs(x: Tensor, length: int, filler: float) -> Tensor:
    """`x`, with its last axis cut into runs of `length`. The last run is filled up."""
    if missing := -x.shape[-1] % length:
        x = cat([x, x.new_full((*x.shape[:-1], missing), filler)], -1)
    return x.reshape(*x.shape[:-1], x.shape[-1] // length, length)


def _groups(x: Tensor, format: Format, filler: float) -> Tensor:
    """The elements that share each scale, along a new last axis."""
    if format.block_size is not None:
        return _runs(x, min(format.block_size, x.shape[-1]), filler)
    leading = x if format.axis is None else x.movedim(format.axis, 0)
    return leading.reshape(*format.scale_shape(x.shape), -1)


def calibrated(
    x: Tensor, format: Format, percentile: float | None = None
) -> tuple[Tensor, Tensor | None]:
    """The scale, in the dtype of `x`, and for the affine scheme the zero point."""
    wide = x.to(dtypes.wide(x.dtype))
    if not x.numel():
        low = high = wide.new_zeros(format.scale_shape(x.shape))
    elif percentile is None:
        low, high = _groups(wide, format, 0).aminmax(dim=-1)
    else:
        groups = _groups(wide if format.is_affine else wide.abs(), format, math.nan)
        low, high = groups.nanquantile(wide.new_tensor([100 - percentile, percentile]) / 100, -1)
    low, high = low.clamp(max=0), high.clamp(min=0)  # so that 0, as in padding, stays exact
    lowest, highest = format.limits
    if not format.is_affine:
        return _stored_scale(high.maximum(-low) / highest, x.dtype), None
    steps = highest - lowest
    scale = _stored_scale(high / steps - low / steps, x.dtype)
    return scale, (lowest - low / scale).round().clamp(lowest, highest).char()


def _stored_scale(step: Tensor, dtype: Dtype) -> Tensor:
    """`step` in `dtype`, never rounded down, which would clip the largest values."""
    info = ml_dtypes.finfo(dtype)
    if dtype in dtypes.HALVES:
        raised = step * (1 + float(info.eps)) + float(info.smallest_subnormal)
    else:
        raised = step.clamp(min=float(info.smallest_normal))
    return where(step == 0, 1, raised).to(dtype)


def _spread(parameter: Tensor, format: Format, shape: Shape) -> Tensor:
    """A scale or zero point, shaped to broadcast with the elements."""
    if format.block_size is None:
        return parameter
    run = min(format.block_size, shape[-1])
    return parameter.unsqueeze(-1).expand(*parameter.shape, run).flatten(-2)[..., : shape[-1]]


def rounded(x: Tensor, scale: Tensor, zero_point: Tensor | None, format: Format) -> Tensor:
    """The nearest integers, as floats and not yet limited to the format's range."""
    wide = dtypes.wide(x.dtype)
    integers = (x.to(wide) / _spread(scale, format, x.shape).to(wide)).round()
    return integers if zero_point is None else integers + _spread(zero_point, format, x.shape)


def restored(integers: Tensor, scale: Tensor, zero_point: Tensor | None, format: Format) -> Tensor:
    """The floats that integers stand for, in at least 32 bits."""
    shape, wide = integers.shape, dtypes.wide(scale.dtype)
    steps = integers.to(wide)
    steps = steps if zero_point is None else steps - _spread(zero_point, format, shape)
    return steps * _spread(scale, format, shape).to(wide)


def saturated(floats: Tensor, dtype: Dtype) -> Tensor:
    """In `dtype`. The level nearest to one of its largest numbers may lie past them all."""
    largest = float(ml_dtypes.finfo(dtype).max)
    return floats.clamp(-largest, largest).to(dtype)


def packed(integers: Tensor, format: Format) -> Tensor:
    """As they are stored. Two int4 share a byte of a row, the first in its low half."""
    if not format.is_packed:
        return integers
    pairs = _runs(atleast_1d(integers) & 15, 2, 0).byte()
    return pairs[..., 0] | pairs[..., 1] << 4


def half_byte(values: Tensor, shift: Tensor | int) -> Tensor:
    """The signed integers in the four bits from `shift` up."""
    return ((values >> shift & 15).char() ^ 8) - 8


def unpacked(values: Tensor, format: Format, shape: Shape) -> Tensor:
    """The int8 integers that stored values hold."""
    if not format.is_packed:
        return values
    shifts = arange(2, dtype=dtypes.uint8, device=values.device) * 4
    integers = half_byte(values.unsqueeze(-1), shifts).flatten(-2)
    return integers[..., : shape[-1] if shape else 1].reshape(shape)


@composite
def dequantized(
    values: Tensor, scale: Tensor, zero_point: Tensor | None, *, format: Format, shape: Shape
) -> Tensor:
    floats = restored(unpacked(values, format, shape), scale, zero_point, format)
    return saturated(floats, scale.dtype)
