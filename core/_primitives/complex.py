"""Other ways to read complex numbers. They are copies in memory, but share writes as views do."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from singe._engine.aliasing import Cut
from singe._engine.dispatch import apply
from singe._engine.op import Call
from singe._primitives.base import Array, Fusible
from singe._primitives.emitting import Body, Node
from singe._primitives.static import static
from singe._types import dtypes
from singe._types.errors import DtypeError, ShapeError
from singe._types.index import ZERO, Indices
from singe._types.spec import Spec

if TYPE_CHECKING:
    from singe._tensor import Tensor


class Reading(Fusible, Cut):
    """A change of form that loses nothing. Its inverse carries writes and gradients back."""

    def inverse(self) -> Reading:
        raise NotImplementedError

    def put_back(self, base: Tensor, new: Tensor) -> Tensor:
        return apply(self.inverse(), new)

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        return self.put_back(x, grad)


@static
class ViewAsReal(Reading):
    """A last axis of size 1 comes to hold the real and the imaginary part."""

    def inverse(self) -> Reading:
        return ViewAsComplex()

    def infer(self, x: Spec) -> Spec:
        return x.like((*x.shape[:-1], 2), dtypes.float32)

    def compute(self, call: Call, x: Array) -> Array:
        return x.view(np.float32)

    def emit(self, body: Body, node: Node, at: Indices) -> str:
        number = body.read(node.inputs[0], (*at[:-1], ZERO))
        return f"({body.integer(at[-1])}) ? ({number}).im : ({number}).re"


@static
class ViewAsComplex(Reading):
    def inverse(self) -> Reading:
        return ViewAsReal()

    def infer(self, x: Spec) -> Spec:
        if x.dtype != dtypes.float32:
            raise DtypeError("complex64 is made of float32; cast with .float()")
        if x.shape[-1:] != (2,):
            raise ShapeError("the last axis must have size 2")
        return x.like((*x.shape[:-1], 1), dtypes.complex64)

    def compute(self, call: Call, x: Array) -> Array:
        return np.ascontiguousarray(x).view(np.complex64)

    def emit(self, body: Body, node: Node, at: Indices) -> str:
        real, imaginary = (body.read(node.inputs[0], (*at[:-1], ZERO + part)) for part in (0, 1))
        return f"complex64({real}, {imaginary})"


@static
class Conj(Reading):
    def inverse(self) -> Reading:
        return self

    def infer(self, x: Spec) -> Spec:
        return x

    def compute(self, call: Call, x: Array) -> Array:
        return np.conj(x)

    def emit(self, body: Body, node: Node, at: Indices) -> str:
        number = body.read(node.inputs[0], at)
        return f"complex64(({number}).re, -({number}).im)"
