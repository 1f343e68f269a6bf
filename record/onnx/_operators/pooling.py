"""Pooling."""

import math
from typing import Any

import singe
from singe import Tensor
from singe._types import dtypes
from singe.record.onnx._operators.convolution import for_rank
from singe.record.onnx._operators.shape import padded
from singe.record.onnx._operators.windows import AutoPad, Windows
from singe.record.onnx._registry import Ints, operator


@operator("MaxPool")
def max_pool(
    x: Tensor, *, storage_order: int = 0, auto_pad: AutoPad = "NOTSET", outputs: int, **layout: Any
) -> Any:
    windows = Windows(x.shape[2:], auto_pad=auto_pad, **layout)
    pool = for_rank("max_pool", windows.rank)
    moves = (windows.kernel, windows.strides, 0, windows.dilations)
    values = pool(windows.padded(x, dtypes.limits(x.dtype)[0]), *moves)
    if outputs == 1:
        return values
    # Pooled again, with values that never tie with the padding, for the places of the maxima.
    above_padding = x.detach().double().clamp(min=singe.finfo(singe.float64).min)
    _, places = pool(windows.padded(above_padding, -math.inf), *moves, return_indices=True)
    order = (0, 1, *range(2, x.ndim)[:: -1 if storage_order else 1])
    numbers = singe.arange(x.numel(), device=x.device).view(x.permute(order).shape).permute(order)
    indices = windows.padded(numbers).flatten(2).gather(2, places.flatten(2))
    return values, indices.view(values.shape)


@operator("AveragePool")
def average_pool(
    x: Tensor, *, count_include_pad: int = 0, auto_pad: AutoPad = "NOTSET", **layout: Any
) -> Tensor:
    windows, dtype = Windows(x.shape[2:], auto_pad=auto_pad, **layout), dtypes.wide(x.dtype)
    counted = padded(x.new_ones(x.shape[2:], dtype=dtype), windows.sides, count_include_pad)
    counts = windows.cut(padded(counted, windows.overhang)).sum(windows.tap_axes)
    return (windows.cut(windows.padded(x.to(dtype))).sum(windows.tap_axes) / counts).to(x.dtype)


@operator("LpPool")
def lp_pool(x: Tensor, *, p: int = 2, auto_pad: AutoPad = "NOTSET", **layout: Any) -> Tensor:
    windows = Windows(x.shape[2:], auto_pad=auto_pad, **layout)
    return singe.linalg.vector_norm(windows.cut(windows.padded(x)), p, windows.tap_axes)


@operator("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return x.mean(tuple(range(2, x.ndim)), keepdim=True) if x.ndim > 2 else x


@operator("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return x.amax(tuple(range(2, x.ndim)), keepdim=True) if x.ndim > 2 else x


@operator("GlobalLpPool")
def global_lp_pool(x: Tensor, *, p: int = 2) -> Tensor:
    return singe.linalg.vector_norm(x[..., None], p, tuple(range(2, x.ndim + 1)), True)[..., 0]


@operator("MaxUnpool")
def max_unpool(x: Tensor, places: Tensor, shape: Ints | None = None, **layout: Any) -> Tensor:
    if shape is None:
        windows = Windows(x.shape[2:], **layout)
        axes = zip(x.shape[2:], windows.strides, windows.kernel, windows.sides)
        shape = (*x.shape[:2], *((n - 1) * s + k - sum(side) for n, s, k, side in axes))
    return x.new_zeros(math.prod(shape)).scatter(0, places.flatten(), x.flatten()).view(shape)
