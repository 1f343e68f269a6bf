"""Activations."""

import math

import singe
from singe import Tensor, log_softmax, sigmoid, softmax, tanh
from singe._engine.composite import composite
from singe._engine.dtypes import wide

__all__ = ["gelu", "log_softmax", "relu", "sigmoid", "softmax", "tanh"]

_TANH_SCALE, _TANH_CUBIC = math.sqrt(2 / math.pi), 0.044715


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(x, 0)."""
    return input.relu_() if inplace else singe.relu(input)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """x times the normal distribution function of x, exactly or by "tanh"."""
    if approximate not in ("none", "tanh"):
        raise ValueError(f"approximate is 'none' or 'tanh', not {approximate!r}")
    return _gelu(input, is_exact=approximate == "none")


def _twice_normal_cdf(x: Tensor, is_exact: bool) -> Tensor:
    if is_exact:
        return 1 + (x * math.sqrt(0.5)).erf()
    return 1 + (_TANH_SCALE * x * (1 + _TANH_CUBIC * x * x)).tanh()


@composite
def _gelu(input: Tensor, *, is_exact: bool) -> Tensor:
    x = input.to(wide(input.dtype))
    return (0.5 * x * _twice_normal_cdf(x, is_exact)).to(input.dtype)
