"""Arithmetic, rounding and selection on each element."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, cast, overload

import numpy as np

from singe._engine.composite import composite
from singe._engine.dispatch import apply
from singe._engine.handle import Handle
from singe._engine.modes import modes
from singe._engine.reading import read
from singe._engine.shortcuts import apply_binary, apply_unary
from singe._ops import complex_numbers
from singe._ops.arguments import named
from singe._ops.information import finfo, result_type
from singe._ops.overflow import check_fits, check_in_range
from singe._ops.precision import as_floats, floats, widened_on_gpu
from singe._primitives import elementwise as ops
from singe._primitives.base import Array
from singe._types import dtypes
from singe._types.errors import DtypeError, OperandError, ShapeError
from singe._types.spec import Number, common_dtype

if TYPE_CHECKING:
    from singe._ops.creation import Scalar
    from singe._tensor import Tensor

    Operand: TypeAlias = Tensor | complex | np.generic | Array

__all__ = [
    "abs", "absolute", "add", "addcdiv", "addcmul", "ceil", "clamp", "clamp_max", "clamp_min",
    "clip", "copysign", "div", "divide", "fix", "float_power", "floor", "floor_divide", "fmax",
    "fmin", "fmod", "frac", "heaviside", "ldexp", "lerp", "masked_fill", "maximum", "minimum",
    "mul", "multiply", "nan_to_num", "neg", "negative", "positive", "pow", "reciprocal", "relu",
    "remainder", "round", "rsub", "sign", "square", "sub", "subtract", "true_divide", "trunc",
    "where",
]  # fmt: skip


class _BinaryMethod(Protocol):
    def __call__(self, other: Operand) -> Tensor: ...


class Binary(Protocol):
    """A function of two operands that can be a method. `Callable` would lose their names."""

    def __call__(self, input: Operand, other: Operand) -> Tensor: ...
    @overload
    def __get__(self, instance: None, owner: type, /) -> Binary: ...
    @overload
    def __get__(self, instance: Tensor, owner: type, /) -> _BinaryMethod: ...


def unary(op: ops.Elementwise, doc: str, *, widens: bool = False) -> Callable[[Tensor], Tensor]:
    """The public function of a primitive. With `widens`, a GPU's autocast uses float32."""
    on_complex = complex_numbers.COMPLEX_FORMS.get(op.name)

    def function(input: Tensor) -> Tensor:
        if on_complex and input.is_complex():
            return on_complex(input)
        return apply_unary(op, widened_on_gpu(input) if widens else input)

    return named(function, op.name, doc)


def binary(op: ops.Elementwise, doc: str) -> Binary:
    def function(input: Operand, other: Operand) -> Tensor:
        return apply_binary(op, input, other)

    return cast(Binary, named(function, op.name, doc))


def _rounding(op: ops.Elementwise, doc: str) -> Callable[[Tensor], Tensor]:
    def function(input: Tensor) -> Tensor:
        return apply(op, input) if dtypes.is_differentiable(input.dtype) else input.clone()

    return named(function, op.name, doc)


def _dividing(op: ops.Elementwise, doc: str) -> Binary:
    """Integers have no infinity, so a zero divisor raises wherever seeing it stalls no GPU."""

    def function(input: Operand, other: Operand) -> Tensor:
        result = apply(op, input, other)
        if not result.is_floating_point() and _is_seen_to_hold_zero(other):
            raise OperandError("integer division by zero").naming(op.name, input, other)
        return result

    return cast(Binary, named(function, op.name, doc))


def _is_seen_to_hold_zero(divisor: Operand) -> bool:
    if not isinstance(divisor, Handle):
        return not np.all(divisor)
    is_known = not modes.recorder.hides_values
    return is_known and divisor.device.is_host and not np.all(read(divisor))


neg = negative = unary(ops.NEG, "-x.")
abs = absolute = unary(ops.ABS, "The absolute value.")
sign = unary(ops.SIGN, "-1, 0 or 1.")
relu = unary(ops.RELU, "max(x, 0).")
floor = _rounding(ops.FLOOR, "Rounded down.")
ceil = _rounding(ops.CEIL, "Rounded up.")
trunc = fix = _rounding(ops.TRUNC, "Rounded toward zero.")

mul = multiply = binary(ops.MUL, "The product.")
true_divide = binary(ops.DIV, "The exact quotient.")
floor_divide = _dividing(ops.FLOOR_DIVIDE, "The quotient, rounded down.")
remainder = _dividing(ops.REMAINDER, "The remainder, with the sign of the divisor.")
fmod = _dividing(ops.FMOD, "The remainder, with the sign of the dividend.")
copysign = binary(ops.COPYSIGN, "The size of `input` with the sign of `other`.")
maximum = binary(ops.MAXIMUM, "The larger of two; NaN wins.")
minimum = binary(ops.MINIMUM, "The smaller of two; NaN wins.")


def positive(input: Tensor) -> Tensor:
    """+x, which is x itself."""
    return input


def scaled(term: Operand, factor: complex, partner: Operand) -> Any:
    """term * factor, in the dtype of its sum with `partner`, where its own might overflow."""
    if isinstance(term, Handle) and isinstance(partner, Handle):
        dtype = result_type(term, partner)
        check_fits(factor, dtypes.wide(dtype))
        term = term.to(dtypes.promote_types(term.dtype, dtype))
    return cast(Any, term) * factor


def add(input: Operand, other: Operand, *, alpha: Number | None = None) -> Tensor:
    """input + alpha * other."""
    return apply_binary(ops.ADD, input, other if alpha is None else scaled(other, alpha, input))


def sub(input: Operand, other: Operand, *, alpha: Number | None = None) -> Tensor:
    """input - alpha * other."""
    return apply_binary(ops.SUB, input, other if alpha is None else scaled(other, alpha, input))


def rsub(input: Operand, other: Operand, *, alpha: Number | None = None) -> Tensor:
    """other - alpha * input."""
    return sub(other, input, alpha=alpha)


def div(input: Operand, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    """The quotient, exact or rounded by "floor" or "trunc"."""
    if rounding_mode is None:
        return apply_binary(ops.DIV, input, other)
    if rounding_mode not in ("floor", "trunc"):
        raise ValueError(f"rounding_mode is None, 'floor' or 'trunc', not {rounding_mode!r}")
    floored = floor_divide(input, other)
    if rounding_mode == "floor":
        return floored
    if floored.is_floating_point():
        return trunc(div(input, other))
    return floored + ((floored < 0) & (remainder(input, other) != 0))


def ldexp(input: Tensor, other: Tensor) -> Tensor:
    """input * 2 ** other."""
    x = as_floats(input)
    return (x.double() * other.double().exp2()).to(x.dtype)  # the power alone may not fit


def reciprocal(input: Tensor) -> Tensor:
    """1 / x."""
    return 1 / widened_on_gpu(input)


@composite
def _inverse_root(x: Tensor) -> Tensor:
    return apply(ops.RSQRT, x)


@_inverse_root.gradient
def _(grad: Tensor, x: Tensor) -> tuple[Tensor]:
    """A power's, as in PyTorch. That of rsqrt differs at -0 and -inf."""
    return (-0.5 * grad * x**-1.5,)


# As in PyTorch. A general power takes longer than all the rest of a GELU that spells out its cube.
_SIMPLE_POWERS: dict[float, Callable[[Tensor], Tensor]] = {
    3: lambda x: x * x * x,
    0.5: lambda x: apply(ops.SQRT, x),
    -0.5: _inverse_root,
    -1: reciprocal,
}


def pow(input: Operand, exponent: Operand) -> Tensor:
    """`input` to the power `exponent`."""
    if isinstance(exponent, np.integer):
        exponent = int(exponent)
    if isinstance(input, Handle) and isinstance(exponent, (int, float)):
        is_float = dtypes.is_differentiable(input.dtype)
        is_whole = not is_float and isinstance(exponent, int)
        if exponent == 2 and (is_float or is_whole):
            return square(input)
        if is_whole:
            if exponent < 0:
                reason = "integers have no negative powers; cast with .float()"
                raise DtypeError(reason).naming("pow", input, exponent)
            check_in_range(exponent, input.dtype)
        input = widened_on_gpu(input)
        if exponent in _SIMPLE_POWERS and input.is_floating_point():
            return _SIMPLE_POWERS[exponent](input)
    if complex_numbers.any_complex(input, exponent):
        return complex_numbers.power(input, exponent)
    return apply(ops.POW, input, exponent)


def float_power(input: Operand, exponent: Operand) -> Tensor:
    """`pow`, in float64."""
    if complex_numbers.any_complex(input, exponent):
        raise DtypeError("float_power of complex numbers needs complex128, which singe lacks")
    return pow(*(each.double() if isinstance(each, Handle) else each for each in (input, exponent)))


def square(input: Tensor) -> Tensor:
    """x * x."""
    x = input.long() if input.dtype is dtypes.bool_ else widened_on_gpu(input)
    return x * x


def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """Rounded to the nearest, and halves to even."""
    if not dtypes.is_differentiable(input.dtype):
        if decimals < 0:
            reason = "only floats round to tens; cast with .double()"
            raise DtypeError(reason).naming("round", input)
        return input.clone()
    if decimals == 0:
        return apply(ops.RINT, input)
    scale = 10.0**decimals
    return (apply(ops.RINT, input.to(dtypes.wide(input.dtype)) * scale) / scale).to(input.dtype)


def frac(input: Tensor) -> Tensor:
    """What follows the decimal point, with the sign of x."""
    return input - trunc(input)


def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Number = 1) -> Tensor:
    """input + value * tensor1 * tensor2."""
    return _plus(mul, input, tensor1, tensor2, value)


def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Number = 1) -> Tensor:
    """input + value * tensor1 / tensor2."""
    return _plus(div, input, tensor1, tensor2, value)


def _plus(combine: Callable[..., Tensor], x: Tensor, a: Tensor, b: Tensor, value: Number) -> Tensor:
    """x + combine(value * a, b), with no step in a dtype narrower than the result's or 32 bits."""
    dtype = common_dtype((x._spec, a._spec, b._spec))
    wide = dtypes.wide(dtype)
    check_fits(value, wide)
    result = x + combine(value * a.to(wide), b)
    return result if wide == dtype else result.to(dtype)


def lerp(input: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """input + weight * (end - input), which is exactly `end` at a weight of 1."""
    return _lerp(floats("lerp", input), end, weight)


@composite
def _lerp(start: Tensor, end: Tensor, weight: Any) -> Tensor:
    dtype = result_type(start, end)
    start, end = start.to(dtypes.wide(dtype)), end.to(dtypes.wide(dtype))
    gap = end - start
    return where(weight < 0.5, start + weight * gap, end - (1 - weight) * gap).to(dtype)


@overload
def where(condition: Tensor) -> tuple[Tensor, ...]: ...
@overload
def where(condition: Tensor, input: Operand, other: Operand) -> Tensor: ...
def where(condition: Tensor, input: Any = None, other: Any = None) -> Any:
    """`input` where `condition` holds, and `other` elsewhere. Alone, the indices where it holds."""
    if input is None and other is None:
        return condition.nonzero(as_tuple=True)
    result = apply(ops.WHERE, condition, input, other)
    for choice in (input, other):
        if not isinstance(choice, Handle):  # as in PyTorch, -1e9 is a 16-bit float's -inf here
            check_fits(choice, dtypes.wide(result.dtype))
    return result


def masked_fill(input: Tensor, mask: Tensor, value: Scalar) -> Tensor:
    """`input`, with `value` where `mask` holds."""
    if mask.dtype != dtypes.bool_:
        reason = "the mask must be bool; compare it, or cast with .bool()"
        raise DtypeError(reason).naming("masked_fill", input, mask)
    filler = value.to(input.dtype) if isinstance(value, Handle) else input.new_full((), value)
    try:
        return where(mask, filler, input)
    except ShapeError:
        raise ShapeError("the mask must broadcast").naming("masked_fill", input, mask) from None


def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """Limited to [min, max]. At a bound, the gradient goes to `input`."""
    if min is None and max is None:
        raise ValueError("clamp needs min, max or both")
    raised = input if min is None else clamp_min(input, min)
    return raised if max is None else clamp_max(raised, max)


def clamp_min(input: Tensor, min: Operand) -> Tensor:
    """Raised to at least `min`."""
    check_bound(min, input)
    return apply(ops.CLAMP_MIN, input, min)


def clamp_max(input: Tensor, max: Operand) -> Tensor:
    """Lowered to at most `max`."""
    check_bound(max, input)
    return apply(ops.CLAMP_MAX, input, max)


def check_bound(bound: Operand, x: Tensor) -> None:
    """An integer would wrap around. A float makes the result a float, and at worst rounds."""
    if isinstance(bound, int | np.integer) and dtypes.kind(x.dtype) is dtypes.Kind.INT:
        check_in_range(bound, x.dtype)


def fmax(input: Tensor, other: Tensor) -> Tensor:
    """The larger of two; NaN loses."""
    return where((input >= other) | other.isnan(), input, other)


def fmin(input: Tensor, other: Tensor) -> Tensor:
    """The smaller of two; NaN loses."""
    return where((input <= other) | other.isnan(), input, other)


def heaviside(input: Tensor, values: Tensor) -> Tensor:
    """0 below zero, `values` at it and 1 above."""
    return where(input == 0, values, (input > 0).to(input.dtype))


def nan_to_num(
    input: Tensor, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """With NaN replaced, and infinities too: by default, by the dtype's extreme finite values."""
    if not input.is_floating_point():
        return input.clone()
    largest = finfo(input.dtype).max
    result = where(input.isnan(), nan or 0.0, input)
    result = where(input.isposinf(), largest if posinf is None else posinf, result)
    return where(input.isneginf(), -largest if neginf is None else neginf, result)


clip = clamp
divide = div
subtract = sub
