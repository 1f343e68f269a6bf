"""Activations. The rarer ones come from ONNX's function bodies."""

import math
from collections.abc import Callable
from typing import Literal

import singe
from singe import Tensor
from singe._engine.composite import composite
from singe._types.dtypes import wide
from singe.nn import functional as F
from singe.record.onnx._registry import operator


@operator("Relu")
def relu(x: Tensor) -> Tensor:
    return x.relu()


@operator("Sigmoid")
def sigmoid(x: Tensor) -> Tensor:
    return x.sigmoid()


@operator("Tanh")
def tanh(x: Tensor) -> Tensor:
    return x.tanh()


@operator("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return F.leaky_relu(x, alpha)


@operator("PRelu")
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    return singe.where(x < 0, x * slope, x)


@operator("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return singe.where(x > alpha, x, 0)


@operator("Elu")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return F.elu(x, alpha)


@operator("Selu")
def selu(x: Tensor, *, alpha: float = 1.6732631922, gamma: float = 1.0507010221) -> Tensor:
    return F.elu(x, alpha) * gamma


@operator("Gelu")
def gelu(x: Tensor, *, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    return F.gelu(x, approximate)


@operator("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return (x * alpha + beta).clamp(0, 1)


@operator("Softplus")
def softplus(x: Tensor) -> Tensor:
    return F.softplus(x)


@operator("Softsign")
def softsign(x: Tensor) -> Tensor:
    return F.softsign(x)


@composite
def _log_softmax(x: Tensor, *, axis: int) -> Tensor:
    """ONNX wants a log-probability near 0 to keep its digits, so the peak's 1 is not added in."""
    shifted = x.to(wide(x.dtype)) - x.detach().amax(axis, keepdim=True)
    is_peak = shifted == 0
    rest = singe.where(is_peak, shifted.expm1(), shifted.exp()).sum(axis, keepdim=True)
    return (shifted - (rest + (is_peak.sum(axis, keepdim=True) - 1)).log1p()).to(x.dtype)


def _hardmax(x: Tensor, axis: int) -> Tensor:
    return singe.zeros_like(x).scatter(axis, x.argmax(axis, keepdim=True), 1)


def _along_an_axis(op_type: str, function: Callable[[Tensor, int], Tensor]) -> None:
    @operator(op_type)
    def along_axis(x: Tensor, *, axis: int = -1) -> Tensor:
        return function(x, axis)

    @operator(op_type, until=12)
    def from_axis_on(x: Tensor, *, axis: int = 1) -> Tensor:
        return function(x.reshape(*x.shape[:axis], math.prod(x.shape[axis:])), -1).reshape(x.shape)


_along_an_axis("Softmax", singe.softmax)
_along_an_axis("LogSoftmax", lambda x, axis: _log_softmax(x, axis=axis) if x.numel() else x)
_along_an_axis("Hardmax", _hardmax)
