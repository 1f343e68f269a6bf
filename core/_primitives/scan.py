"""Running totals."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

import singe
from singe._engine import dtypes
from singe._engine.dispatch import apply
from singe._engine.op import Call, Op
from singe._engine.value import Spec
from singe._primitives.base import Array

if TYPE_CHECKING:
    from singe import Tensor


def scanned(merge: Callable[[Tensor, Tensor], Tensor], x: Tensor, axis: int) -> Tensor:
    """Each element merged with all before it, in passes that double their reach."""
    size, reach = x.shape[axis], 1
    while reach < size:
        merged = merge(x.narrow(axis, 0, size - reach), x.narrow(axis, reach, size - reach))
        x = singe.cat([x.narrow(axis, 0, reach), merged], axis)
        reach *= 2
    return x.clone()


@dataclass(frozen=True)
class Cumsum(Op):
    """The result has the operand's dtype; floats accumulate in at least 32 bits."""

    axis: int

    def infer(self, x: Spec) -> Spec:
        return x

    def compute(self, call: Call, x: Array) -> Array:
        return np.cumsum(x, self.axis, dtypes.float64 if dtypes.is_float(x.dtype) else x.dtype)

    def decompose(self, x: Tensor) -> Tensor:
        return scanned(singe.add, x.to(dtypes.wide(x.dtype)), self.axis).to(x.dtype)

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        return apply(self, grad.flip(self.axis)).flip(self.axis)
