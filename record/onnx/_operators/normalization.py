"""Normalization. Group, RMS and mean-variance normalization come from ONNX's function bodies."""

from typing import Any

import singe
from singe import Tensor
from singe._types.dtypes import wide
from singe.nn import functional as F
from singe.record.onnx._operators.shape import padded
from singe.record.onnx._registry import operator


@operator("BatchNormalization", untrained=["mean", "variance"])
def batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    spatial: int = 1,
    outputs: int,
) -> Any:
    is_training = training_mode or outputs > 1
    if not is_training and (not spatial or x.ndim == 1):  # each position has its own statistics
        mean, variance, scale, bias = (each.flatten() for each in (mean, variance, scale, bias))
        rows = x.reshape(len(x), -1)
        return F.batch_norm(rows, mean, variance, scale, bias, eps=epsilon).reshape(x.shape)
    if not is_training:
        return F.batch_norm(x, mean, variance, scale, bias, eps=epsilon)
    seen_variance, seen_mean = singe.var_mean(x.detach(), (0, *range(2, x.ndim)), correction=0)
    pairs = ((mean, seen_mean), (variance, seen_variance))
    running = (old * momentum + new.to(old.dtype) * (1 - momentum) for old, new in pairs)
    return F.batch_norm(x, None, None, scale, bias, training=True, eps=epsilon), *running


@operator("InstanceNormalization")
def instance_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    return F.group_norm(x, x.shape[1], scale, bias, epsilon)


@operator("LayerNormalization")
def layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    outputs: int,
) -> Any:
    shape = x.shape[axis:]
    is_broadcast = scale.shape != shape or (bias is not None and bias.shape != shape)
    if is_broadcast or outputs > 1 or stash_type != 1:
        return NotImplemented
    return F.layer_norm(x, shape, scale, bias, epsilon)


@operator("LpNormalization")
def lp_norm(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    norm = singe.norm(x, p, axis, keepdim=True)
    return x / singe.where(norm == 0, 1, norm)


@operator("LRN")
def local_response_norm(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    squares = padded(x.to(wide(x.dtype)).square().movedim(1, -1), [((size - 1) // 2, size // 2)])
    means = squares.unfold(-1, size, 1).mean(-1).movedim(-1, 1)
    return (x / (bias + alpha * means) ** beta).to(x.dtype)
