"""Exponentials, logarithms, roots and trigonometry. Integers are computed as float32."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from singe._ops.pointwise import binary, unary
from singe._primitives import elementwise as ops

if TYPE_CHECKING:
    from singe._tensor import Tensor

__all__ = [
    "acos", "acosh", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh",
    "asin", "asinh", "atan", "atan2", "atanh", "cos", "cosh", "deg2rad", "erf", "exp", "exp2",
    "expm1", "hypot", "log", "log1p", "log2", "log10", "logaddexp", "logaddexp2", "rad2deg",
    "rsqrt", "sigmoid", "sin", "sinh", "sqrt", "tan", "tanh",
]  # fmt: skip

exp = unary(ops.EXP, "e to the power x.", widens=True)
exp2 = unary(ops.EXP2, "2 to the power x.")
expm1 = unary(ops.EXPM1, "exp(x) - 1, exact near 0.", widens=True)
log = unary(ops.LOG, "The natural logarithm.", widens=True)
log2 = unary(ops.LOG2, "The logarithm to base 2.", widens=True)
log10 = unary(ops.LOG10, "The logarithm to base 10.", widens=True)
log1p = unary(ops.LOG1P, "log(1 + x), exact near 0.", widens=True)
logaddexp = binary(ops.LOGADDEXP, "log(exp(input) + exp(other)), without overflow.")
sqrt = unary(ops.SQRT, "The square root.")
rsqrt = unary(ops.RSQRT, "1 / sqrt(x).", widens=True)
hypot = binary(ops.HYPOT, "sqrt(input² + other²), without overflow.")
sigmoid = unary(ops.SIGMOID, "1 / (1 + exp(-x)).")
erf = unary(ops.ERF, "The error function.")

sin = unary(ops.SIN, "The sine.")
cos = unary(ops.COS, "The cosine.")
tan = unary(ops.TAN, "The tangent.", widens=True)
asin = arcsin = unary(ops.ASIN, "The inverse sine.", widens=True)
acos = arccos = unary(ops.ACOS, "The inverse cosine.", widens=True)
atan = arctan = unary(ops.ATAN, "The inverse tangent.")
atan2 = arctan2 = binary(ops.ATAN2, "The angle of the point (other, input).")
sinh = unary(ops.SINH, "The hyperbolic sine.", widens=True)
cosh = unary(ops.COSH, "The hyperbolic cosine.", widens=True)
tanh = unary(ops.TANH, "The hyperbolic tangent.")
asinh = arcsinh = unary(ops.ASINH, "The inverse hyperbolic sine.")
acosh = arccosh = unary(ops.ACOSH, "The inverse hyperbolic cosine.")
atanh = arctanh = unary(ops.ATANH, "The inverse hyperbolic tangent.")


def logaddexp2(input: Tensor, other: Tensor) -> Tensor:
    """log2(2 ** input + 2 ** other), without overflow."""
    return logaddexp(input * math.log(2), other * math.log(2)) / math.log(2)


def deg2rad(input: Tensor) -> Tensor:
    """Degrees as radians."""
    return input * (math.pi / 180)


def rad2deg(input: Tensor) -> Tensor:
    """Radians as degrees."""
    return input * (180 / math.pi)
