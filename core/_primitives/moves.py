"""Copies: beside the original, or on another device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from singe._engine.backend import backend_of
from singe._engine.dispatch import apply
from singe._engine.op import Call, Executor, Op
from singe._engine.reading import read_value
from singe._engine.value import Value
from singe._primitives.base import Array, Fusible
from singe._primitives.emitting import Body, Node
from singe._primitives.static import static
from singe._types.device import Device
from singe._types.index import Indices
from singe._types.spec import Spec

if TYPE_CHECKING:
    from singe._tensor import Tensor


@static
class Clone(Fusible):
    """The same values in memory of their own. A plan needs no copy until they leave it."""

    cost, selects = 0, True

    def infer(self, x: Spec) -> Spec:
        return x

    def compute(self, call: Call, x: Array) -> Array:
        return x.copy()

    def emit(self, body: Body, node: Node, at: Indices) -> str:
        return body.read(node.inputs[0], at)

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        return grad


CLONE = Clone()


@static
class Transfer(Op):
    """With `overlaps`, a large copy to an accelerator runs while that is busy with earlier work."""

    device: Device
    overlaps: bool = False

    def infer(self, x: Spec) -> Spec:
        return Spec(x.shape, x.dtype, self.device)

    def executor(self, call: Call) -> Executor:
        def move(values: Sequence[Value]) -> Sequence[Value]:
            backend = backend_of(self.device)
            if not self.device.has_values:
                return backend.executor(call)(values)
            return [Value(call.output, backend.from_host(read_value(values[0]), self.overlaps))]

        return move

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        return apply(Transfer(x.device), grad)
