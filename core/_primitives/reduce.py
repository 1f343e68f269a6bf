"""Reductions. They keep their axes, with size 1."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from singe._engine.dispatch import apply
from singe._engine.op import OUTPUT, Call, Op
from singe._primitives.base import Array
from singe._primitives.elementwise import where
from singe._primitives.emitting import Body, Node
from singe._primitives.static import static
from singe._primitives.views import broadcast_source
from singe._types import dtypes
from singe._types.dtypes import Dtype
from singe._types.errors import DtypeError, ShapeError
from singe._types.index import Indices
from singe._types.spec import Number, Spec

if TYPE_CHECKING:
    from singe._tensor import Tensor


@dataclass(frozen=True, eq=False)
class Combiner:
    """An associative way to merge two values, shared by reductions and scatters."""

    name: str
    numpy: np.ufunc
    c: str
    identity: Callable[[Dtype], Number]


SUM = Combiner("sum", np.add, "{a} + {b}", lambda dtype: 0)
PROD = Combiner("prod", np.multiply, "{a} * {b}", lambda dtype: 1)
MAX = Combiner("max", np.maximum, "maximum({a}, {b})", lambda dtype: dtypes.limits(dtype)[0])
MIN = Combiner("min", np.minimum, "minimum({a}, {b})", lambda dtype: dtypes.limits(dtype)[1])


@static
class Reduce(Op):
    """The result has the operand's dtype; floats accumulate in at least 32 bits."""

    combiner: Combiner
    axes: tuple[int, ...]

    @property
    def name(self) -> str:
        return self.combiner.name

    @property
    def selects(self) -> bool:
        return self.combiner in (MAX, MIN)

    def count(self, x: Spec) -> int:
        """How many elements go into each result."""
        return math.prod(x.shape[axis] for axis in self.axes)

    def infer(self, x: Spec) -> Spec:
        if self.combiner in (MAX, MIN):
            if dtypes.kind(x.dtype) is dtypes.Kind.COMPLEX:
                raise DtypeError("complex numbers have no order")
            if self.count(x) == 0 and x.dtype != dtypes.bool_:
                raise ShapeError("it has no value over an empty axis")
        return x.like(1 if axis in self.axes else size for axis, size in enumerate(x.shape))

    def compute(self, call: Call, x: Array) -> Array:
        return self.specialized(call)(x)

    def specialized(self, call: Call) -> Callable[..., Array]:
        dtype = dtypes.wide(call.output.dtype)
        if self.combiner is SUM and dtype.is_floating_point:
            dtype = dtypes.float64  # NumPy sums pairwise only along the last axis
        reduce: Callable[..., Array] = self.combiner.numpy.reduce
        initial = self.combiner.identity(dtype)
        return lambda x: reduce(x, self.axes, dtype.dtype, None, True, initial)

    def emit(self, body: Body, node: Node, at: Indices) -> str:
        """A short reduction, unrolled into the kernel that reads it."""
        (x,), start = node.inputs, broadcast_source(node.spec.shape, at)
        ranges = (range(n) if axis in self.axes else [0] for axis, n in enumerate(x.spec.shape))
        first, *terms = (
            body.read(x, tuple(index + step for index, step in zip(start, steps)))
            for steps in itertools.product(*ranges)
        )
        for term in terms:
            first = body.rounded(dtypes.wide(x.spec.dtype), self.combiner.c.format(a=first, b=term))
        return first

    def saves(self, position: int) -> Sequence[int]:
        return () if self.combiner is SUM else (0, OUTPUT)

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        if self.combiner is SUM:
            return grad.expand(x.shape)
        if self.combiner is PROD:
            return grad * self._product_of_others(x).conj()
        winners = (x == out) | x.isnan()
        return where(winners, grad / winners.sum(self.axes, keepdim=True), 0)

    def _product_of_others(self, x: Tensor) -> Tensor:
        is_zero = x == 0
        nonzero = where(is_zero, 1, x)
        zeros = where(is_zero, x, 0)
        other_zeros = is_zero.sum(self.axes, keepdim=True) - is_zero.long()
        # A lone other zero stays in the product as a factor, for the sake of second derivatives.
        lone_zero = zeros.sum(self.axes, keepdim=True) - zeros
        factor = where(other_zeros == 0, 1, where(other_zeros == 1, lone_zero, 0))
        return apply(self, nonzero) / nonzero * factor
