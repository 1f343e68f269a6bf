"""Ops on each element."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

import singe
from singe import Tensor
from singe._engine.dispatch import apply
from singe._primitives import elementwise as ops
from singe._primitives.elementwise import Elementwise
from singe._primitives.softmax import _DECAY
from singe._primitives.special import ERFC
from singe._types import dtypes
from singe._types.dtypes import Dtype
from singe.record.onnx._export.rules.registry import rewrites, writes

if TYPE_CHECKING:
    from singe.record.onnx._export.graph import Graph

# Of integers that leave no remainder, where ONNX's rounding toward zero can't show.
_EXACT_QUOTIENT = Elementwise("divide", np.floor_divide, "floor_divide({a}, {b})")
_OPERATORS = {
    ops.ADD: "Add", ops.SUB: "Sub", ops.MUL: "Mul", ops.DIV: "Div", ops.POW: "Pow", ops.NEG: "Neg",
    ops.ABS: "Abs", ops.SIGN: "Sign", ops.RELU: "Relu", ops.MAXIMUM: "Max", ops.MINIMUM: "Min",
    ops.CLAMP_MIN: "Max", ops.CLAMP_MAX: "Min", ops.WHERE: "Where", ops.REMAINDER: "Mod",
    ops.FMOD: "Mod", ops.EXP: "Exp", ops.LOG: "Log", ops.SQRT: "Sqrt", ops.SIN: "Sin",
    ops.COS: "Cos", ops.TAN: "Tan", ops.TANH: "Tanh", ops.SIGMOID: "Sigmoid", ops.ERF: "Erf",
    ops.ASIN: "Asin", ops.ACOS: "Acos", ops.ATAN: "Atan", ops.SINH: "Sinh", ops.COSH: "Cosh",
    ops.ASINH: "Asinh", ops.ACOSH: "Acosh", ops.ATANH: "Atanh", ops.FLOOR: "Floor",
    ops.CEIL: "Ceil", ops.RINT: "Round", ops.EQ: "Equal", ops.LT: "Less", ops.LE: "LessOrEqual",
    ops.GT: "Greater", ops.GE: "GreaterOrEqual", ops.AND: "BitwiseAnd", ops.OR: "BitwiseOr",
    ops.XOR: "BitwiseXor", ops.NOT: "BitwiseNot", _EXACT_QUOTIENT: "Div",
}  # fmt: skip
_ON_BOOLS = {
    ops.AND: "And", ops.MUL: "And", ops.MINIMUM: "And", ops.OR: "Or", ops.ADD: "Or",
    ops.MAXIMUM: "Or", ops.XOR: "Xor", ops.NOT: "Not", ops.EQ: "Equal",
}  # fmt: skip


def computable(dtype: Dtype) -> Dtype:
    """ONNX or its runtimes have few operators for bools and short integers."""
    return dtypes.int32 if dtype.kind in "biu" and dtype.itemsize < 4 else dtype


@writes(*_OPERATORS)
def _operator(graph: Graph, op: Elementwise, *operands: Tensor) -> str:
    result, wanted = graph.call.output.dtype, op._conversions(graph.call)
    if op in _ON_BOOLS and wanted[-1] is dtypes.bool_:
        return graph.add(_ON_BOOLS[op], *operands)
    conditions, rest = (operands[:1], wanted[1:]) if op is ops.WHERE else ((), wanted)
    dtype = computable(max(rest, key=lambda each: each.itemsize))
    inputs: list[Any] = [*conditions, *(graph.cast(x, dtype) for x in operands[len(conditions) :])]
    name = graph.add(_OPERATORS[op], *inputs, fmod=1 if op is ops.FMOD else None)
    return name if op._result is not None else graph.converted(name, dtype, result)


@writes(ops.Cast)
def _cast(graph: Graph, op: ops.Cast, x: Tensor) -> str:
    return graph.cast(x, op.dtype)


def _log1p(x: Tensor) -> Tensor:
    """The quotient makes up for the rounding of the sum."""
    total = 1 + x
    return singe.where((total == 1) | (x == math.inf), x, total.log() * (x / (total - 1)))


def _remainder(a: Tensor, b: Tensor) -> Tensor:
    if not a.is_floating_point():
        return NotImplemented
    rest = a.fmod(b)
    return singe.where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)


def _floor_divide(a: Tensor, b: Tensor) -> Tensor:
    if a.is_floating_point():
        return singe.where(b == 0, a / b, ((a - a % b) / b).round())
    return apply(_EXACT_QUOTIENT, a - a % b, b)


def _is_negative(x: Tensor) -> Tensor:
    return (x < 0) | (1 / x < 0)  # as -0.0 is


def _atan2(y: Tensor, x: Tensor) -> Tensor:
    angle = singe.where(y == 0, y, (y / x).atan())
    return singe.where(_is_negative(x), angle + singe.full_like(y, math.pi).copysign(y), angle)


def _logaddexp(a: Tensor, b: Tensor) -> Tensor:
    return a.maximum(b) + singe.where(a == b, 0, -(a - b).abs()).exp().log1p()


def _power_of_two(exponent: Tensor) -> Tensor:
    return (2 ** exponent.double()).long()


_FORMULAS: dict[Elementwise, Any] = {
    ops.NE: lambda a, b: ~(a == b),
    ops.RELU: lambda x: NotImplemented if x.is_floating_point() else x.clamp(min=0),
    ops.RSQRT: lambda x: 1 / x.sqrt(),
    ops.EXPM1: lambda x: singe.where(x.abs() < 1, (x / 2).tanh() * (x.exp() + 1), x.exp() - 1),
    ops.LOG1P: _log1p,
    ops.EXP2: lambda x: 2**x,
    ops.LOG2: lambda x: (x.double().log() / math.log(2)).to(x.dtype),
    ops.LOG10: lambda x: (x.double().log() / math.log(10)).to(x.dtype),
    ops.LOGADDEXP: _logaddexp,
    ops.ATAN2: _atan2,
    ops.HYPOT: lambda a, b: (a.double().square() + b.double().square()).sqrt().to(a.dtype),
    ops.COPYSIGN: lambda a, b: singe.where(_is_negative(b), -a.abs(), a.abs()),
    ops.TRUNC: lambda x: singe.where(x < 0, x.ceil(), x.floor()),
    ops.REMAINDER: _remainder,
    ops.FLOOR_DIVIDE: _floor_divide,
    ops.LEFT_SHIFT: lambda a, b: (a * _power_of_two(b)).to(a.dtype),
    ops.RIGHT_SHIFT: lambda a, b: (a.long() // _power_of_two(b)).to(a.dtype),
    _DECAY: lambda x: x.exp(),
    ERFC: lambda x: 1 - x.erf(),
}


@rewrites(*_FORMULAS)
def _formula(op: Elementwise, *operands: Tensor) -> Any:
    wanted = op.operand_dtypes(tuple(each._spec for each in operands))
    return _FORMULAS[op](*(each.to(dtype) for each, dtype in zip(operands, wanted)))
