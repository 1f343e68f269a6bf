"""Arithmetic, comparisons and math on each element."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from singe._engine import dtypes
from singe._engine.autocast import widened
from singe._engine.dispatch import apply
from singe._engine.handle import Handle
from singe._engine.value import Number
from singe._ops import complex_numbers
from singe._primitives import elementwise as ops

if TYPE_CHECKING:
    from singe import Tensor

    Operand = Tensor | Number

__all__ = [
    "abs", "add", "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor", "ceil", "clamp", "cos",
    "div", "eq", "erf", "exp", "expm1", "floor", "floor_divide", "ge", "gt", "isfinite", "isinf",
    "isnan", "le", "log", "log1p", "lt", "masked_fill", "maximum", "minimum", "mul", "ne", "neg",
    "pow", "relu", "remainder", "round", "rsqrt", "sigmoid", "sign", "sin", "sqrt", "square", "sub",
    "tanh", "trunc", "where",
]  # fmt: skip


def unary(op: ops.Elementwise, doc: str, *, widens: bool = False) -> Callable[[Tensor], Tensor]:
    """The public function of a primitive. With `widens`, autocast runs it in float32."""
    on_complex = complex_numbers.COMPLEX_FORMS.get(op.name)

    def function(input: Tensor) -> Tensor:
        if on_complex and input.is_complex():
            return on_complex(input)
        return apply(op, widened(input) if widens and input.is_cuda else input)

    function.__name__, function.__qualname__, function.__doc__ = op.name, op.name, doc
    return function


def binary(op: ops.Elementwise, doc: str) -> Callable[[Operand, Operand], Tensor]:
    def function(input: Operand, other: Operand) -> Tensor:
        return apply(op, input, other)

    function.__name__, function.__qualname__, function.__doc__ = op.name, op.name, doc
    return function


def _rounding(op: ops.Elementwise, doc: str) -> Callable[[Tensor], Tensor]:
    def function(input: Tensor) -> Tensor:
        return apply(op, input) if input.is_floating_point() else input.clone()

    function.__name__, function.__qualname__, function.__doc__ = op.name, op.name, doc
    return function


neg = unary(ops.NEG, "-x.")
abs = unary(ops.ABS, "The absolute value.")
sign = unary(ops.SIGN, "-1, 0 or 1.")
relu = unary(ops.RELU, "max(x, 0).")
exp = unary(ops.EXP, "e to the power x.", widens=True)
expm1 = unary(ops.EXPM1, "exp(x) - 1, exact near 0.", widens=True)
log = unary(ops.LOG, "The natural logarithm.", widens=True)
log1p = unary(ops.LOG1P, "log(1 + x), exact near 0.", widens=True)
sqrt = unary(ops.SQRT, "The square root.")
rsqrt = unary(ops.RSQRT, "1 / sqrt(x).", widens=True)
sin = unary(ops.SIN, "The sine.")
cos = unary(ops.COS, "The cosine.")
tanh = unary(ops.TANH, "The hyperbolic tangent.")
sigmoid = unary(ops.SIGMOID, "1 / (1 + exp(-x)).")
erf = unary(ops.ERF, "The error function.")
bitwise_not = unary(ops.NOT, "Every bit flipped.")
floor = _rounding(ops.FLOOR, "Rounded down.")
ceil = _rounding(ops.CEIL, "Rounded up.")
trunc = _rounding(ops.TRUNC, "Rounded toward zero.")

mul = binary(ops.MUL, "The product.")
floor_divide = binary(ops.FLOOR_DIVIDE, "The quotient, rounded down.")
remainder = binary(ops.REMAINDER, "The remainder, with the sign of the divisor.")
maximum = binary(ops.MAXIMUM, "The larger of two; NaN wins.")
minimum = binary(ops.MINIMUM, "The smaller of two; NaN wins.")
eq = binary(ops.EQ, "input == other.")
ne = binary(ops.NE, "input != other.")
lt = binary(ops.LT, "input < other.")
le = binary(ops.LE, "input <= other.")
gt = binary(ops.GT, "input > other.")
ge = binary(ops.GE, "input >= other.")
bitwise_and = binary(ops.AND, "input & other.")
bitwise_or = binary(ops.OR, "input | other.")
bitwise_xor = binary(ops.XOR, "input ^ other.")


def add(input: Operand, other: Operand, *, alpha: Number | None = None) -> Tensor:
    """input + alpha * other."""
    return apply(ops.ADD, input, other if alpha is None else other * alpha)


def sub(input: Operand, other: Operand, *, alpha: Number | None = None) -> Tensor:
    """input - alpha * other."""
    return apply(ops.SUB, input, other if alpha is None else other * alpha)


def div(input: Operand, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    """The quotient, exact or rounded by "floor" or "trunc"."""
    if rounding_mode is None:
        return apply(ops.DIV, input, other)
    if rounding_mode not in ("floor", "trunc"):
        raise ValueError(f"rounding_mode is None, 'floor' or 'trunc', not {rounding_mode!r}")
    floored = floor_divide(input, other)
    if rounding_mode == "floor":
        return floored
    if floored.is_floating_point():
        return trunc(div(input, other))
    return floored + ((floored < 0) & (remainder(input, other) != 0))


def pow(input: Operand, exponent: Operand) -> Tensor:
    """`input` to the power `exponent`."""
    if isinstance(input, Handle) and not isinstance(exponent, Handle):
        if exponent == 2 and (dtypes.is_differentiable(input.dtype) or isinstance(exponent, int)):
            return square(input)
        if isinstance(exponent, int) and exponent < 0 and not dtypes.is_differentiable(input.dtype):
            raise ValueError("integers have no negative powers; cast with .float()")
    if complex_numbers.any_complex(input, exponent):
        return complex_numbers.power(input, exponent)
    return apply(ops.POW, input, exponent)


def square(input: Tensor) -> Tensor:
    """x * x."""
    x = widened(input) if input.is_cuda else input.long() if input.dtype == dtypes.bool_ else input
    return x * x


def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """Rounded to the nearest, and halves to even."""
    if not input.is_floating_point():
        return input.clone()
    if decimals == 0:
        return apply(ops.RINT, input)
    scale = 10.0**decimals
    return (apply(ops.RINT, input.to(dtypes.wide(input.dtype)) * scale) / scale).to(input.dtype)


def where(condition: Tensor, input: Operand, other: Operand) -> Tensor:
    """`input` where `condition` holds, and `other` elsewhere."""
    return apply(ops.WHERE, condition, input, other)


def masked_fill(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """`input`, with `value` where `mask` holds."""
    filler = value.to(input.dtype) if isinstance(value, Handle) else input.new_full((), value)
    return where(mask, filler, input)


def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """Limited to [min, max]. At a bound, the gradient goes to `input`."""
    if min is None and max is None:
        raise ValueError("clamp needs min, max or both")
    raised = input if min is None else where(input < min, min, input)
    return raised if max is None else where(raised > max, max, raised)


def isnan(input: Tensor) -> Tensor:
    """Which elements are NaN."""
    return input != input


def isinf(input: Tensor) -> Tensor:
    """Which elements are infinite."""
    if input.is_complex():
        return isinf(input.real) | isinf(input.imag)
    return (input == float("inf")) | (input == -float("inf"))


def isfinite(input: Tensor) -> Tensor:
    """Which elements are neither infinite nor NaN."""
    return ~(isnan(input) | isinf(input))
