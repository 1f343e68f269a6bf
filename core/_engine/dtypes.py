"""Dtypes and PyTorch's promotion rules, which differ from NumPy's."""

import builtins
import enum
import functools
from typing import Any

import ml_dtypes
import numpy as np

from singe._engine.errors import DtypeError

Dtype = np.dtype[Any]

bool_: Dtype = np.dtype(np.bool_)
uint8: Dtype = np.dtype(np.uint8)
int8: Dtype = np.dtype(np.int8)
int16: Dtype = np.dtype(np.int16)
int32: Dtype = np.dtype(np.int32)
int64: Dtype = np.dtype(np.int64)
float16: Dtype = np.dtype(np.float16)
bfloat16: Dtype = np.dtype(ml_dtypes.bfloat16)
float32: Dtype = np.dtype(np.float32)
float64: Dtype = np.dtype(np.float64)
complex64: Dtype = np.dtype(np.complex64)


class Kind(enum.IntEnum):
    """Families of dtypes, in the order that they promote."""

    BOOL = 0
    INT = 1
    FLOAT = 2
    COMPLEX = 3


KINDS: dict[Dtype, Kind] = {
    bool_: Kind.BOOL,
    **dict.fromkeys((uint8, int8, int16, int32, int64), Kind.INT),
    **dict.fromkeys((float16, bfloat16, float32, float64), Kind.FLOAT),
    complex64: Kind.COMPLEX,
}
DEFAULTS = {Kind.BOOL: bool_, Kind.INT: int64, Kind.FLOAT: float32, Kind.COMPLEX: complex64}
HALVES = (float16, bfloat16)


def as_dtype(dtype: Any) -> Dtype:
    """The dtype that a dtype, a name or a Python type stands for."""
    return complex64 if dtype is builtins.complex else np.dtype(dtype)


def kind(dtype: Dtype) -> Kind:
    if dtype not in KINDS:
        raise DtypeError(f"singe can't compute in {dtype}; cast first, as in .to(singe.float32)")
    return KINDS[dtype]


def is_float(dtype: Dtype) -> bool:
    return "float" in dtype.name if dtype not in KINDS else KINDS[dtype] is Kind.FLOAT


def is_differentiable(dtype: Dtype) -> bool:
    return KINDS.get(dtype, Kind.BOOL) >= Kind.FLOAT


def wide(dtype: Dtype) -> Dtype:
    """The dtype that arithmetic on `dtype` is carried out in."""
    return float32 if dtype in HALVES else dtype


@functools.cache
def promote_types(first: Dtype, second: Dtype) -> Dtype:
    """The smallest dtype that two tensors' dtypes both convert to."""
    low, high = sorted((first, second), key=kind)
    if (low, high) == (float64, complex64):
        raise DtypeError("singe has no complex128; cast the float64 operand to float32")
    if low == high or kind(low) < kind(high):
        return high
    return np.promote_types(wide(low), wide(high))


def limits(dtype: Dtype) -> tuple[float, float]:
    """The lowest and highest value of a dtype, infinite for floats."""
    if kind(dtype) is Kind.BOOL:
        return False, True
    if kind(dtype) is Kind.INT:
        return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    return -np.inf, np.inf
