"""Linear quantization, by tensor, axis or block, and products of quantized tensors."""

from typing import Any

import ml_dtypes

import singe
from singe import Tensor
from singe._types.dtypes import Dtype
from singe.record.onnx._operators.casting import cast
from singe.record.onnx._operators.convolution import conv
from singe.record.onnx._operators.shape import laid_along
from singe.record.onnx._operators.windows import AutoPad
from singe.record.onnx._registry import operator


def _spread(values: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """Scales or zero points in a shape that broadcasts to `x`."""
    if values.numel() == 1:
        return values.reshape(())
    if block_size:
        return values.repeat_interleave(block_size, axis).narrow(axis, 0, x.shape[axis])
    return laid_along(values, axis, x.ndim)


def _saturated(levels: Tensor, dtype: Dtype) -> Tensor:
    info = ml_dtypes.iinfo(dtype)
    return levels.clamp(int(info.min), int(info.max)).to(dtype)


@operator("QuantizeLinear", untrained=["scale"], takes_any_dtype=True)
def quantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: Dtype | None = None,
    precision: Dtype | None = None,
    saturate: int = 1,
) -> Tensor:
    dtype = (output_dtype or singe.uint8) if zero is None else zero.dtype
    precision = precision or (scale.dtype if scale.dtype.itemsize > 1 else singe.float32)
    levels = x.to(precision) / _spread(scale.to(precision), x, axis, block_size)
    levels = levels.to(singe.float64 if dtype.itemsize > 2 else singe.float32)
    shift = 0 if zero is None else _spread(zero.to(levels.dtype), x, axis, block_size)
    if dtype.is_floating_point:
        return cast(levels + shift, to=dtype, saturate=saturate)
    return _saturated(levels.round() + shift, dtype)


@operator("DequantizeLinear", untrained=["scale"], takes_any_dtype=True)
def dequantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: Dtype | None = None,
) -> Tensor:
    levels = x.float()
    if zero is not None:
        levels = levels - _spread(zero.float(), x, axis, block_size)
    return (levels * _spread(scale.float(), x, axis, block_size)).to(output_dtype or scale.dtype)


@operator("DynamicQuantizeLinear")
def dynamic_quantize(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low, high = x.min().clamp(max=0), x.max().clamp(min=0)
    scale = singe.where(high == low, 1, (high - low) / 255)
    zero = _saturated((-low / scale).round(), singe.uint8)
    return quantize(x, scale, zero), scale, zero


def _centered(x: Tensor, zero: Tensor | None, axis: int) -> Tensor:
    """In float64, where sums of products of bytes are exact and both devices have kernels."""
    return x.double() if zero is None else x.double() - _per_row_or_column(zero, x, axis)


def _per_row_or_column(values: Tensor, x: Tensor, axis: int) -> Tensor:
    return values.double() if values.ndim > 1 else _spread(values.double(), x, axis)


@operator("MatMulInteger")
def matmul_integer(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    return (_centered(a, a_zero, -2) @ _centered(b, b_zero, -1)).long().int()


@operator("ConvInteger")
def conv_integer(
    x: Tensor,
    w: Tensor,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    **layout: Any,
) -> Tensor:
    sums = conv(_centered(x, x_zero, 1), _centered(w, w_zero, 0), auto_pad=auto_pad, **layout)
    return sums.round().long().int()


def _requantized(real: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    levels = real / _per_row_or_column(scale, real, -2)
    return _saturated(levels.round() + _per_row_or_column(zero, real, -2), zero.dtype)


@operator("QLinearMatMul", untrained=["a_scale", "b_scale", "scale"])
def qlinear_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Tensor:
    step = _per_row_or_column(a_scale, a, -2) * _per_row_or_column(b_scale, b, -1)
    return _requantized(matmul_integer(a, b, a_zero, b_zero).double() * step, scale, zero)


@operator("QLinearConv", untrained=["x_scale", "w_scale", "scale"])
def qlinear_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    **layout: Any,
) -> Tensor:
    sums = conv_integer(x, w, x_zero, w_zero, auto_pad=auto_pad, **layout).double()
    sums = sums if bias is None else sums + _spread(bias, sums, 1)
    return _requantized(sums * x_scale.double() * _spread(w_scale.double(), sums, 1), scale, zero)
