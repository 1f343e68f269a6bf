"""Dtypes, the default one, and PyTorch's promotion rules, which differ from NumPy's."""

from __future__ import annotations

import builtins
import enum
import functools
from typing import Any

import ml_dtypes
import numpy as np

from singe._types.errors import DtypeError


class Dtype:
    """The type of a tensor's elements. Equal dtypes are one object.

    It equals NumPy's dtype of the same name, and goes wherever that does: NumPy takes any object
    with a `dtype` attribute. `singe.dtype(x)` takes a dtype of NumPy's, a name or a Python type.
    """

    __slots__ = (
        "_hash", "dtype", "is_complex", "is_floating_point", "is_signed", "itemsize", "kind",
        "name", "type",
    )  # fmt: skip
    dtype: np.dtype[Any]
    name: str
    itemsize: int
    is_floating_point: bool
    is_complex: bool
    is_signed: bool
    kind: str  # NumPy's letter
    type: builtins.type[np.generic]
    _hash: int

    def __new__(cls, like: object) -> Dtype:
        return as_dtype(like)

    @property
    def __numpy_dtype__(self) -> np.dtype[Any]:
        return self.dtype

    def to_real(self) -> Dtype:
        """The dtype of a complex number's parts. Any other is its own."""
        return {complex64: float32, complex128: float64}.get(self, self)

    def to_complex(self) -> Dtype:
        """The complex dtype whose parts hold this one."""
        if self in (bfloat16, float32, float64) or self.is_complex:
            return complex128 if self.to_real() is float64 else complex64
        raise DtypeError(f"no complex dtype is made of {self.name}; use float32")

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Dtype):
            return self is other
        if isinstance(other, np.dtype | type):
            return bool(self.dtype == other)
        return self.name == other if isinstance(other, str) else NotImplemented

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[object, ...]:
        return Dtype, (self.name,)

    def __repr__(self) -> str:
        return f"singe.{self.name}"


def as_dtype(like: Any) -> Dtype:
    """The dtype that a dtype, a name or a Python type stands for."""
    if type(like) is Dtype:
        return like
    return complex64 if like is builtins.complex else _interned(np.dtype(like))


@functools.cache
def _interned(numpy: np.dtype[Any]) -> Dtype:
    if not numpy.isnative:
        return _interned(numpy.newbyteorder("="))
    dtype = object.__new__(Dtype)
    dtype.dtype, dtype._hash = numpy, hash(numpy)
    dtype.name, dtype.itemsize = numpy.name, numpy.itemsize
    dtype.kind, dtype.type = numpy.kind, numpy.type
    dtype.is_floating_point, dtype.is_complex = "float" in numpy.name, numpy.kind == "c"
    dtype.is_signed = numpy.kind not in "bu" and not numpy.name.endswith("fnu")
    return dtype


bool_ = as_dtype(np.bool_)
uint8 = as_dtype(np.uint8)
int8 = as_dtype(np.int8)
int16 = as_dtype(np.int16)
int32 = as_dtype(np.int32)
int64 = as_dtype(np.int64)
float16 = as_dtype(np.float16)
bfloat16 = as_dtype(ml_dtypes.bfloat16)
float32 = as_dtype(np.float32)
float64 = as_dtype(np.float64)
complex64 = as_dtype(np.complex64)

uint16 = as_dtype(np.uint16)
uint32 = as_dtype(np.uint32)
uint64 = as_dtype(np.uint64)
float8_e4m3fn = as_dtype(ml_dtypes.float8_e4m3fn)
float8_e4m3fnuz = as_dtype(ml_dtypes.float8_e4m3fnuz)
float8_e5m2 = as_dtype(ml_dtypes.float8_e5m2)
float8_e5m2fnuz = as_dtype(ml_dtypes.float8_e5m2fnuz)
float8_e8m0fnu = as_dtype(ml_dtypes.float8_e8m0fnu)
complex128 = as_dtype(np.complex128)


class Kind(enum.IntEnum):
    """Families of dtypes, in the order that they promote."""

    BOOL = 0
    INT = 1
    FLOAT = 2
    COMPLEX = 3


# The dtypes that singe computes in. It only stores any other, such as uint16 or the float8s.
KINDS: dict[Dtype, Kind] = {
    bool_: Kind.BOOL,
    **dict.fromkeys((uint8, int8, int16, int32, int64), Kind.INT),
    **dict.fromkeys((float16, bfloat16, float32, float64), Kind.FLOAT),
    complex64: Kind.COMPLEX,
}
HALVES = (float16, bfloat16)
# By name, since a dtype's hash runs Python.
_DIFFERENTIABLE = {dtype.name for dtype, family in KINDS.items() if family >= Kind.FLOAT}

default_float = float32  # of Python's floats and new layers, as `set_default_dtype` chose


def default_of(family: Kind) -> Dtype:
    """The dtype that a Python number of this kind takes."""
    return (bool_, int64, default_float, complex64)[family]


def kind(dtype: Dtype) -> Kind:
    if dtype not in KINDS:
        raise DtypeError(
            f"singe can't compute in {dtype.name}; cast first, as in .to(singe.float32)"
        )
    return KINDS[dtype]


def is_differentiable(dtype: Dtype) -> bool:
    return dtype.name in _DIFFERENTIABLE


def wide(dtype: Dtype) -> Dtype:
    """The dtype that arithmetic on `dtype` is carried out in."""
    return float32 if dtype is float16 or dtype is bfloat16 else dtype


def index_dtype(size: int) -> Dtype:
    """The narrowest dtype, of those that are fast, that counts to `size`."""
    return int32 if size < 2**31 else int64


@functools.cache
def promote_types(first: Dtype, second: Dtype) -> Dtype:
    """The smallest dtype that two tensors' dtypes both convert to."""
    if first == second:
        return as_dtype(first)
    low, high = sorted((as_dtype(first), as_dtype(second)), key=kind)
    if low is float64 and high is complex64:
        raise DtypeError("singe has no complex128; cast the float64 operand to float32")
    if kind(low) < kind(high):
        return high
    return as_dtype(np.promote_types(wide(low), wide(high)))


def limits(dtype: Dtype) -> tuple[float, float]:
    """The lowest and highest value of a dtype, infinite for floats."""
    if kind(dtype) is Kind.BOOL:
        return False, True
    if kind(dtype) is Kind.INT:
        return int(np.iinfo(dtype.dtype).min), int(np.iinfo(dtype.dtype).max)
    return -np.inf, np.inf
