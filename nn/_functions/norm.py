"""Batch and layer norm. Statistics are taken in at least 32 bits, whatever the input's dtype."""

import math
from collections.abc import Sequence
from typing import Any

from singe import Tensor
from singe._engine.aliasing import overwrite_all
from singe._engine.autocast import widened
from singe._engine.composite import composite
from singe._ops.arguments import as_shape
from singe._types.dtypes import wide
from singe._types.errors import ShapeError
from singe._types.shape import Shape
from singe.nn._functions.checks import check_floats

__all__ = ["batch_norm", "layer_norm"]

Axes = tuple[int, ...]


def check_statistics(name: str, x: Tensor, shape: Shape, *tensors: Tensor | None) -> None:
    """Refuse an input of integers, and weights or statistics that don't have `shape`."""
    check_floats(name, x)
    for tensor in tensors:
        if tensor is not None and tensor.shape != shape:
            raise ShapeError(f"the second needs the shape {shape}").naming(name, x, tensor)


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None = None) -> Tensor:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """(x - mean) / sqrt(variance + eps) * weight + bias, for each channel of (N, C, ...).

    Args:
        running_mean: (C,), as are `running_var`, `weight` and `bias`.
        training: Whether to use the batch's statistics, and move the running ones toward them in
            place. Otherwise the running ones are used.
        momentum: The batch's share in the new running statistics.
    """
    if running_mean is None or running_var is None:
        if not training or running_mean is not running_var:
            raise ValueError("batch_norm needs both running statistics, or in training neither")
        return _batch_norm(input, weight, bias, 0.0, eps=eps)
    if not training:
        return _running_norm(input, weight, bias, running_mean, running_var, eps=eps)
    return tracking_norm(input, weight, bias, (running_mean, running_var), momentum, eps)


def tracking_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running: Sequence[Tensor],
    momentum: float,
    eps: float,
) -> Tensor:
    """Batch norm in training. It updates the `running` mean, variance and any count of batches."""
    result, *updated = _batch_norm(input, weight, bias, momentum, *running, eps=eps)
    overwrite_all(running, [each._value for each in updated])
    return result


def _by_channel(x: Tensor, *vectors: Tensor | None) -> list[Any]:
    """The vectors, checked, widened and shaped to broadcast with `x`."""
    if x.ndim < 2:
        raise ShapeError("it takes (N, C, ...)").naming("batch_norm", x)
    check_statistics("batch_norm", x, x.shape[1:2], *vectors)
    shape = (1, x.shape[1], *[1] * (x.ndim - 2))
    return [None if each is None else each.to(wide(x.dtype)).view(shape) for each in vectors]


def _channel_moments(x: Tensor) -> tuple[Axes, Tensor, Tensor]:
    """Mean and variance in one pass. Measuring from a sample keeps the squares from cancelling."""
    axes = (0, *range(2, x.ndim))
    sample = x.detach()[:1, :, *[slice(1)] * (x.ndim - 2)]
    offset = (x - sample).mean(axes, keepdim=True)
    variance = (x - sample).square().mean(axes, keepdim=True) - offset.square()
    return axes, sample + offset, variance.clamp(min=0)


@composite
def _batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    momentum: float,
    *running: Tensor,
    eps: float,
) -> Any:
    weight, bias, *_ = _by_channel(input, weight, bias, *running[:2])
    count = input.numel() // max(input.shape[1], 1)
    if count < 2:
        reason = "training needs more than one value a channel; use a larger batch, or eval()"
        raise ShapeError(reason).naming("batch_norm", input)
    x = input.to(wide(input.dtype))
    _, mean, variance = _channel_moments(x)
    result = _affine(x - mean, _affine((variance + eps).rsqrt(), weight), bias).to(input.dtype)
    if not running:
        return result
    pairs = zip(running, (mean, variance * (count / (count - 1))))
    moved = ((old + (new.flatten() - old) * momentum).to(old.dtype) for old, new in pairs)
    return result, *moved, *(batches + 1 for batches in running[2:])


@_batch_norm.gradient
def _(grad: Tensor, input: Tensor, weight: Tensor | None, *_: Any, eps: float) -> Sequence[Tensor]:
    x, grad = (each.to(wide(input.dtype)) for each in (input, grad))
    axes, mean, variance = _channel_moments(x)
    inverse, count = (variance + eps).rsqrt(), math.prod(x.shape[axis] for axis in axes)
    by_bias = grad.sum(axes, keepdim=True)
    by_weight = (grad * (x - mean)).sum(axes, keepdim=True) * inverse
    centered = grad - by_bias / count - (x - mean) * (by_weight * inverse / count)
    by_input = centered * _affine(inverse, _by_channel(input, weight)[0])
    return by_input.to(input.dtype), by_weight.flatten(), by_bias.flatten()


@composite
def _running_norm(input: Tensor, *vectors: Tensor | None, eps: float) -> Tensor:
    weight, bias, mean, variance = _by_channel(input, *vectors)
    scale = _affine((variance + eps).rsqrt(), weight)
    return _affine(input.to(wide(input.dtype)) - mean, scale, bias).to(input.dtype)


def layer_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """(x - mean) / sqrt(variance + eps) * weight + bias, over the last axes.

    Args:
        input: (..., *normalized_shape).
        normalized_shape: The sizes of the axes that the mean and the biased variance are over.
        weight: Of `normalized_shape`, as is `bias`.
    """
    x = widened(input) if input.is_cuda else input
    return _layer_norm(x, weight, bias, shape=as_shape([normalized_shape]), eps=eps)


def _standardized(x: Tensor, axes: Axes, eps: float) -> tuple[Tensor, Tensor]:
    """`x` with mean 0 and variance 1 over `axes`, and the inverse of its deviation."""
    x = x.to(wide(x.dtype))
    centered = x - x.mean(axes, keepdim=True)
    inverse = (centered.square().mean(axes, keepdim=True) + eps).rsqrt()
    return centered * inverse, inverse


@composite
def _layer_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *, shape: Shape, eps: float
) -> Tensor:
    if not shape or x.shape[-len(shape) :] != shape:
        raise ShapeError(f"its last axes must have the sizes {shape}").naming("layer_norm", x)
    check_statistics("layer_norm", x, shape, weight, bias)
    normal, _ = _standardized(x, tuple(range(-len(shape), 0)), eps)
    return _affine(normal, weight, bias).to(x.dtype)


@_layer_norm.gradient
def _(
    grad: Tensor, x: Tensor, weight: Tensor | None, bias: Any, *, shape: Shape, eps: float
) -> Sequence[Tensor]:
    axes = tuple(range(-len(shape), 0))
    normal, inverse = _standardized(x, axes, eps)
    grad = grad.to(normal.dtype)
    scaled = _affine(grad, weight)
    along = (scaled * normal).mean(axes, keepdim=True)
    by_input = (scaled - scaled.mean(axes, keepdim=True) - normal * along) * inverse
    return by_input.to(x.dtype), (grad * normal).sum_to_size(shape), grad.sum_to_size(shape)
