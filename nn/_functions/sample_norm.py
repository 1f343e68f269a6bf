"""Norms whose statistics come from one sample: group, instance, RMS and local response."""

import math
from collections.abc import Sequence

import numpy as np

from singe import Tensor
from singe._engine.aliasing import overwrite
from singe._engine.composite import composite
from singe._engine.dispatch import apply
from singe._ops.arguments import as_shape
from singe._primitives.windows import Windows
from singe._types.dtypes import wide
from singe._types.errors import ShapeError
from singe.nn._functions.formula import float32_in_autocast, fused
from singe.nn._functions.norm import batch_norm, check_statistics
from singe.nn._functions.padding import pad

__all__ = ["group_norm", "instance_norm", "local_response_norm", "rms_norm"]


@float32_in_autocast("cuda")
def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalize groups of channels, in each sample of (N, C, ...)."""
    if input.ndim < 2 or num_groups < 1 or input.shape[1] % num_groups:
        reason = f"it takes (N, C, ...) with channels that make {num_groups} groups"
        raise ShapeError(reason).naming("group_norm", input)
    check_statistics("group_norm", input, input.shape[1:2], weight, bias)
    if input.ndim == 2:
        return _group_norm(input.unsqueeze(2), weight, bias, groups=num_groups, eps=eps).squeeze(2)
    return _group_norm(input, weight, bias, groups=num_groups, eps=eps)


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalize each channel of each sample by its own statistics, or by the running ones."""
    if not use_input_stats:
        return batch_norm(input, running_mean, running_var, weight, bias, eps=eps)
    if math.prod(input.shape[2:]) < 2:
        reason = "it takes (N, C, ...) with more than one value a channel"
        raise ShapeError(reason).naming("instance_norm", input)
    if (running_mean is None) != (running_var is None):
        raise ValueError("instance_norm needs both running statistics, or neither")
    vectors = (running_mean, running_var, weight, bias)
    check_statistics("instance_norm", input, input.shape[1:2], *vectors)
    if running_mean is not None and running_var is not None and len(input):
        mean, variance = _running_moments(input.detach(), running_mean, running_var, momentum)
        overwrite(running_mean, mean)
        overwrite(running_var, variance)
    return _group_norm(input, weight, bias, groups=input.shape[1], eps=eps)


def _plane_mean(x: Tensor) -> Tensor:
    return x.mean(tuple(range(2, x.ndim)), keepdim=True)


def _group_mean(by_channel: Tensor, groups: int) -> Tensor:
    """(N, C, 1, ...), with each channel's value replaced by its group's mean."""
    grouped = by_channel.view(len(by_channel), groups, by_channel.shape[1] // groups)
    return grouped.mean(2, keepdim=True).expand(grouped.shape).reshape(by_channel.shape)


def _moments(x: Tensor, groups: int) -> tuple[Tensor, Tensor]:
    """Mean and variance, from one pass over each channel, which suits any layout."""
    sample = x.detach()[:, :, *[slice(1)] * (x.ndim - 2)]  # keeps the squares from cancelling
    offset = _plane_mean(x - sample)
    variances = (_plane_mean((x - sample).square()) - offset.square()).clamp(min=0)
    mean = _group_mean(sample + offset, groups)
    return mean, _group_mean(variances + (sample + offset - mean).square(), groups)


def _per_channel(x: Tensor, vector: Tensor) -> Tensor:
    return vector.to(x.dtype).view(-1, *[1] * (x.ndim - 2))


@composite
def _group_norm(
    input: Tensor, weight: Tensor | None, bias: Tensor | None, *, groups: int, eps: float
) -> Tensor:
    x = input.to(wide(input.dtype))
    mean, variance = _moments(x, groups)
    scale = (variance + eps).rsqrt() * (1 if weight is None else _per_channel(x, weight))
    scaled = (x - mean) * scale
    return (scaled if bias is None else scaled + _per_channel(x, bias)).to(input.dtype)


@_group_norm.gradient
def _(
    grad: Tensor, input: Tensor, weight: Tensor | None, _: Tensor | None, *, groups: int, eps: float
) -> Sequence[Tensor]:
    x, grad = (each.to(wide(input.dtype)) for each in (input, grad))
    mean, variance = _moments(x, groups)
    inverse = (variance + eps).rsqrt()
    gain = 1 if weight is None else _per_channel(x, weight)
    plain, along = _plane_mean(grad), _plane_mean(grad * (x - mean)) * inverse
    shift, slope = (_group_mean(each * gain, groups) * inverse for each in (plain, along))
    by_input = grad * (gain * inverse) - shift - (x - mean) * (slope * inverse)
    by_weight, by_bias = (each.sum(0).flatten() * math.prod(x.shape[2:]) for each in (along, plain))
    return by_input.to(input.dtype), by_weight, by_bias


@composite
def _running_moments(
    x: Tensor, running_mean: Tensor, running_var: Tensor, momentum: float
) -> tuple[Tensor, ...]:
    mean, variance = _moments(x.to(wide(x.dtype)), x.shape[1])
    count = math.prod(x.shape[2:])
    pairs = ((running_mean, mean), (running_var, variance * (count / (count - 1))))
    return tuple(
        (old + (new.mean(0).flatten() - old) * momentum).to(old.dtype) for old, new in pairs
    )


@float32_in_autocast("cuda")
def rms_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """Divide by the root mean square over the last axes. `eps` defaults to the float's epsilon."""
    shape = as_shape([normalized_shape])
    if not shape or input.shape[-len(shape) :] != shape:
        raise ShapeError(f"its last axes must have the sizes {shape}").naming("rms_norm", input)
    check_statistics("rms_norm", input, shape, weight)
    eps = float(np.finfo(wide(input.dtype)).eps) if eps is None else eps
    return _rms_norm(input, weight, axes=tuple(range(-len(shape), 0)), eps=eps)


@composite
def _rms_norm(input: Tensor, weight: Tensor | None, *, axes: tuple[int, ...], eps: float) -> Tensor:
    x = input.to(wide(input.dtype))
    normal = x * (x.square().mean(axes, keepdim=True) + eps).rsqrt()
    return (normal if weight is None else normal * weight).to(input.dtype)


@fused
def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """x / (k + alpha * mean(neighbours**2)) ** beta, for each element x of (N, C, ...).

    Args:
        size: How many channels around its own are neighbours. Those past the ends count as 0.
        alpha, beta, k: The factor, the power and the offset in the formula.
    """
    if input.ndim < 3:
        raise ShapeError("it takes at least 3 axes").naming("local_response_norm", input)
    squares = pad(input.square(), (0, 0) * (input.ndim - 2) + (size // 2, (size - 1) // 2))
    return input / (k + alpha * apply(Windows(1, size, 1), squares).mean(-1)) ** beta
