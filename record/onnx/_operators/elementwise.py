"""Arithmetic, comparisons and logic."""

import functools
from collections.abc import Callable
from typing import Literal

import singe
from singe import Tensor
from singe._types.dtypes import wide
from singe.record.onnx._registry import operator

_UNARY = {
    "Abs": singe.abs, "Neg": singe.neg, "Reciprocal": singe.reciprocal, "Sqrt": singe.sqrt,
    "Ceil": singe.ceil, "Floor": singe.floor, "Round": singe.round, "Erf": singe.erf,
    "Exp": singe.exp, "Expm1": singe.expm1, "Log": singe.log, "Log1p": singe.log1p,
    "Sin": singe.sin, "Cos": singe.cos, "Tan": singe.tan,
    "Asin": singe.asin, "Acos": singe.acos, "Atan": singe.atan,
    "Sinh": singe.sinh, "Cosh": singe.cosh,
    "Asinh": singe.asinh, "Acosh": singe.acosh, "Atanh": singe.atanh,
    "IsNaN": singe.isnan, "Not": singe.logical_not, "BitwiseNot": singe.bitwise_not,
}  # fmt: skip
_FOLDED = {
    "Add": singe.add, "Sub": singe.sub, "Mul": singe.mul,
    "Sum": singe.add, "Max": singe.maximum, "Min": singe.minimum,
    "Equal": singe.eq, "Less": singe.lt, "LessOrEqual": singe.le,
    "Greater": singe.gt, "GreaterOrEqual": singe.ge,
    "And": singe.logical_and, "Or": singe.logical_or, "Xor": singe.logical_xor,
    "BitwiseAnd": singe.bitwise_and, "BitwiseOr": singe.bitwise_or, "BitwiseXor": singe.bitwise_xor,
}  # fmt: skip


def _folding(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda *operands: functools.reduce(function, operands)


def _unary(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """With a signature that has the one input and nothing else."""
    return lambda x: function(x)


for _name, _function in _UNARY.items():
    operator(_name)(_unary(_function))
for _name, _pairwise in _FOLDED.items():
    operator(_name)(_folding(_pairwise))


@operator("Identity")
def identity(x: Tensor) -> Tensor:
    return x


@operator("Sign")
def sign(x: Tensor) -> Tensor:
    return singe.where(x.isnan(), x, x.sign())


@operator("Div")
def div(a: Tensor, b: Tensor) -> Tensor:
    return a.div(b, rounding_mode=None if a.is_floating_point() else "trunc")


@operator("Mod")
def mod(a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    return a.fmod(b) if fmod else a.remainder(b)


@operator("Pow", untrained=["exponent"])
def power(base: Tensor, exponent: Tensor) -> Tensor:
    if base.dtype == exponent.dtype:
        return base**exponent
    if base.is_floating_point():
        dtype = wide(base.dtype)
    else:
        dtype = singe.float64 if exponent.is_floating_point() else singe.int64
    return (base.to(dtype) ** exponent.to(dtype)).to(base.dtype)


@operator("Mean")
def mean(*operands: Tensor) -> Tensor:
    return functools.reduce(singe.add, operands) / len(operands)


@operator("Clip", untrained=["min", "max"])
def clip(x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None) -> Tensor:
    x = x if min is None else x.clamp(min=min)
    return x if max is None else x.clamp(max=max)


@operator("Where")
def where(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return singe.where(condition, a, b)


@operator("IsInf")
def is_inf(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    return (x.isneginf() & bool(detect_negative)) | (x.isposinf() & bool(detect_positive))


@operator("BitShift")
def bit_shift(x: Tensor, amount: Tensor, *, direction: Literal["LEFT", "RIGHT"]) -> Tensor:
    return x << amount if direction == "LEFT" else x >> amount
