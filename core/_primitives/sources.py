"""Ops that make a tensor from nothing but numbers."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from singe._engine.dispatch import apply
from singe._engine.op import Call
from singe._primitives.base import Array, Fusible
from singe._primitives.emitting import Body, Node
from singe._primitives.static import static
from singe._types import dtypes
from singe._types.device import Device
from singe._types.errors import ShapeError
from singe._types.index import Indices, flatten
from singe._types.layout import row_major
from singe._types.spec import Number, Spec

if TYPE_CHECKING:
    from singe._tensor import Tensor


@static
class Source(Fusible):
    spec: Spec

    def infer(self, *numbers: Spec) -> Spec:
        if any(size < 0 for size in self.spec.shape):
            raise ShapeError(f"the shape {self.spec.shape} has a negative size")
        return self.spec


class Full(Source):
    cost = 0

    def compute(self, call: Call, value: Number) -> Array:
        return np.full(self.spec.shape, np.asarray(value).astype(self.spec.dtype))

    def emit(self, body: Body, node: Node, at: Indices) -> str:
        return body.read(node.inputs[0], ())


class Arange(Source):
    """0, 1, 2, ... along one axis."""

    def compute(self, call: Call) -> Array:
        return np.arange(self.spec.numel)

    def emit(self, body: Body, node: Node, at: Indices) -> str:
        return body.integer(at[0])


def counting(size: int, device: Device) -> Tensor:
    """`arange(size)`."""
    return apply(Arange(Spec((size,), dtypes.int64, device)))


class Uniform(Source):
    """Floats in [0, 1), from Philox4x64-10 with the key (seed, 0) and counter (block, draw, 0, 0).

    A block of 256 bits gives eight float32 or four float64, the same on every device.
    """

    cost = 200

    def compute(self, call: Call, seed: int, draw: int) -> Array:
        key = np.array([seed, 0]).astype(np.uint64)
        bits = np.random.Philox(key=key, counter=np.array([0, draw, 0, 0]).astype(np.uint64))
        return np.random.Generator(bits).random(self.spec.shape, self.spec.dtype)

    def emit(self, body: Body, node: Node, at: Indices) -> str:
        seed, draw = (body.read(number, ()) for number in node.inputs)
        position = flatten(at, row_major(self.spec.shape).strides)
        body.favoured.append(position)  # neighbours share a block, which is dear to compute
        is_double = self.spec.dtype == dtypes.float64
        function, per_block = ("uniform64", 4) if is_double else ("uniform32", 8)
        block, word = body.integer(position // per_block), body.integer(position % per_block)
        bits = body.add("RandomBlock", f"philox({seed}, {draw}, {block})")
        return f"{function}({bits}, {word})"
