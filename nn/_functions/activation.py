"""Activations. At a kink, each has the gradient that PyTorch's has."""

import math
from typing import Any, cast

import singe
from singe import Tensor, sigmoid, tanh, where
from singe._engine.autocast import narrowed
from singe._engine.composite import composite
from singe._ops.arguments import as_axis
from singe._ops.pointwise import check_bound
from singe._ops.reductions import positions
from singe._types.dtypes import Dtype, wide
from singe._types.errors import ShapeError
from singe.nn._functions.checks import check_floats
from singe.nn._functions.families import named
from singe.nn._functions.formula import Formula, float32_in_autocast, fused

__all__ = [
    "celu", "celu_", "elu", "elu_", "gelu", "glu", "gumbel_softmax", "hardshrink", "hardsigmoid",
    "hardswish", "hardtanh", "hardtanh_", "leaky_relu", "leaky_relu_", "log_softmax", "logsigmoid",
    "mish", "prelu", "relu", "relu6", "relu_", "rrelu", "rrelu_", "selu", "selu_", "sigmoid",
    "silu", "softmax", "softmin", "softplus", "softshrink", "softsign", "tanh", "tanhshrink",
    "threshold", "threshold_",
]  # fmt: skip

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805
_TANH_SCALE, _TANH_CUBIC = math.sqrt(2 / math.pi), 0.044715


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(x, 0), for each element x.

    Args:
        inplace: Whether to write the result over the input.
    """
    return input.relu_() if inplace else input.relu()


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """x * (1 + erf(x / sqrt(2))) / 2, for each element x.

    Args:
        approximate: "none", or "tanh" for x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2.
    """
    if approximate not in ("none", "tanh"):
        raise ValueError(f"approximate is 'none' or 'tanh', not {approximate!r}")
    return _gelu(input, is_exact=approximate == "none")


@composite
def _gelu(input: Tensor, *, is_exact: bool) -> Tensor:
    check_floats("gelu", input)
    x = input.to(wide(input.dtype))
    if is_exact:
        return (x * (0.5 + 0.5 * (x * math.sqrt(0.5)).erf())).to(input.dtype)
    inner = x * (2 * _TANH_SCALE + 2 * _TANH_SCALE * _TANH_CUBIC * x * x)
    return (x * inner.sigmoid()).to(input.dtype)  # (1 + tanh(u)) / 2 is sigmoid(2 * u)


@fused
def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """x if x > threshold, and otherwise `value`, for each element x.

    Args:
        threshold: The greatest element that is replaced.
        value: What replaces it.
        inplace: Whether to write the result over the input.
    """
    check_bound(threshold, input)
    return where(input <= threshold, value, input)


@fused
def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """min(max(x, min_val), max_val), for each element x.

    Args:
        min_val, max_val: The least and the greatest result.
        inplace: Whether to write the result over the input.
    """
    if min_val > max_val:
        raise ValueError(f"min_val {min_val} is above max_val {max_val}")
    check_bound(min_val, input)
    check_bound(max_val, input)
    return where(input <= min_val, min_val, where(input >= max_val, max_val, input))


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """min(max(x, 0), 6), for each element x.

    Args:
        inplace: Whether to write the result over the input.
    """
    return hardtanh(input, 0, 6, inplace)


@fused
def leaky_relu(
    input: Tensor, negative_slope: float | Tensor = 0.01, inplace: bool = False
) -> Tensor:
    """x if x > 0, and otherwise negative_slope * x, for each element x.

    Args:
        negative_slope: The slope below 0.
        inplace: Whether to write the result over the input.
    """
    return where(input > 0, input, input * negative_slope)


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """`leaky_relu` with a learned slope: one, or one for each channel along axis 1."""
    if weight.ndim > 1 or weight.numel() not in (1, *input.shape[1:2]):
        raise ShapeError("it takes one slope, or one a channel").naming("prelu", input, weight)
    shape = (weight.numel(), *[1] * (input.ndim - 2)) if input.ndim else ()
    return leaky_relu(*narrowed(input, weight.view(shape)))


def rrelu(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> Tensor:
    """x if x > 0, and otherwise slope * x, with a random slope for each element x.

    Args:
        lower, upper: The bounds of the uniform slope. Outside training, it is their mean.
        training: Whether to draw slopes.
        inplace: Whether to write the result over the input.
    """
    if lower > upper:
        raise ValueError(f"lower {lower} is above upper {upper}")
    fraction = singe.rand_like(input) if training else 0.5
    return leaky_relu(input, lower + (upper - lower) * fraction, inplace)


@fused
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x if x > 0, and otherwise alpha * (exp(x) - 1), for each element x.

    Args:
        alpha: How far below 0 the result can go.
        inplace: Whether to write the result over the input.
    """
    return where(input > 0, input, alpha * input.clamp(max=0).expm1())


@fused
def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x if x > 0, and otherwise alpha * (exp(x / alpha) - 1), for each element x.

    Args:
        alpha: How far below 0 the result can go. The slope at 0 is 1 whatever it is.
        inplace: Whether to write the result over the input.
    """
    if alpha == 0:
        raise ValueError("celu's alpha can't be 0")
    return where(input > 0, input, alpha * (input.clamp(max=0) / alpha).expm1())


@fused
def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """1.0507 * elu(x, alpha=1.6733), for each element x. It keeps mean 0 and variance 1.

    Args:
        inplace: Whether to write the result over the input.
    """
    return SELU_SCALE * elu(input, SELU_ALPHA)


@fused
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """x * sigmoid(x), for each element x.

    Args:
        inplace: Whether to write the result over the input.
    """
    return input * input.sigmoid()


@float32_in_autocast("cuda")
@fused
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """log(1 + exp(beta * x)) / beta, for each element x.

    Args:
        beta: The higher it is, the nearer the curve is to `relu`.
        threshold: Where beta * x is above this, the result is just x.
    """
    scaled = input * beta
    return where(scaled > threshold, input, scaled.clamp(max=threshold).exp().log1p() / beta)


@fused
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """x * tanh(log(1 + exp(x))), for each element x.

    Args:
        inplace: Whether to write the result over the input.
    """
    return input * softplus(input).tanh()


@fused
def logsigmoid(input: Tensor) -> Tensor:
    """-log(1 + exp(-x)), for each element x, without overflow."""
    return where(input < 0, input, 0) - where(input < 0, input, -input).exp().log1p()


@fused
def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """min(max(x + 3, 0), 6) / 6, for each element x.

    Args:
        inplace: Whether to write the result over the input.
    """
    return relu6(input + 3) / 6


@fused
def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """x * min(max(x + 3, 0), 6) / 6, for each element x.

    Args:
        inplace: Whether to write the result over the input.
    """
    return input * hardsigmoid(input)


@fused
def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """x if abs(x) > lambd, and otherwise 0, for each element x.

    Args:
        lambd: The greatest magnitude that becomes 0.
    """
    check_bound(lambd, input)
    return where(input.abs() <= lambd, 0, input)


@fused
def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """sign(x) * max(abs(x) - lambd, 0), for each element x.

    Args:
        lambd: How far each element moves toward 0.
    """
    if lambd < 0:
        raise ValueError(f"lambd can't be negative, but is {lambd}")
    check_bound(lambd, input)
    return where(input.abs() <= lambd, 0, input - input.sign() * lambd)


@fused
def softsign(input: Tensor) -> Tensor:
    """x / (1 + abs(x)), for each element x."""
    return input / (1 + input.abs())


@fused
def tanhshrink(input: Tensor) -> Tensor:
    """x - tanh(x), for each element x."""
    return input - input.tanh()


@fused
def glu(input: Tensor, dim: int = -1) -> Tensor:
    """a * sigmoid(b), where a and b are the two halves of the input.

    Args:
        dim: The axis to halve. Its size must be even.
    """
    if input.ndim == 0 or input.size(dim) % 2:
        raise ShapeError(f"dim {dim} must have an even size").naming("glu", input)
    half = input.size(dim) // 2
    return input.narrow(dim, 0, half) * input.narrow(dim, half, half).sigmoid()


def _class_dim(x: Tensor, dim: int | None) -> int:
    """PyTorch's guess, for old code that names no axis."""
    if dim is not None:
        return dim
    return 0 if x.ndim in (0, 1, 3) else 1


def softmax(input: Tensor, dim: int | None = None, *, dtype: Dtype | None = None) -> Tensor:
    """exp(x) / sum(exp(x)) along an axis. The shape stays.

    Args:
        dim: The axis of the classes. None means 0 for an input of 0, 1 or 3 axes, and else 1.
        dtype: What to cast the input to first.
    """
    return input.softmax(_class_dim(input, dim), dtype)


def softmin(input: Tensor, dim: int | None = None, *, dtype: Dtype | None = None) -> Tensor:
    """exp(-x) / sum(exp(-x)) along an axis. The shape stays.

    Args:
        dim: The axis of the classes. None means 0 for an input of 0, 1 or 3 axes, and else 1.
        dtype: What to cast the input to first.
    """
    return softmax(-input, dim, dtype=dtype)


def log_softmax(input: Tensor, dim: int | None = None, *, dtype: Dtype | None = None) -> Tensor:
    """x - log(sum(exp(x))) along an axis, without overflow. The shape stays.

    Args:
        dim: The axis of the classes. None means 0 for an input of 0, 1 or 3 axes, and else 1.
        dtype: What to cast the input to first.
    """
    return input.log_softmax(_class_dim(input, dim), dtype)


def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """A relaxed sample of a class. With `hard` it is one-hot, with the relaxed one's gradient."""
    uniform = singe.rand_like(logits, dtype=wide(logits.dtype)).clamp(min=eps)
    soft = ((logits - (-uniform.log()).log()) / tau).softmax(dim).to(logits.dtype)
    if not hard:
        return soft
    is_chosen = positions(soft, as_axis(dim, soft.ndim)) == soft.argmax(dim, keepdim=True)
    return is_chosen.to(soft.dtype) + (soft - soft.detach())


def _in_place(activation: Formula) -> Formula:
    def in_place(*args: Any, **options: Any) -> Tensor:
        return activation(*args, **options, inplace=True)

    in_place.__doc__ = f"`{activation.__name__}`, written over its input."
    return cast(Formula, named(f"{activation.__name__}_", in_place))


celu_ = _in_place(celu)
elu_ = _in_place(elu)
hardtanh_ = _in_place(hardtanh)
leaky_relu_ = _in_place(leaky_relu)
relu_ = _in_place(relu)
rrelu_ = _in_place(rrelu)
selu_ = _in_place(selu)
threshold_ = _in_place(threshold)
