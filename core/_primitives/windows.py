"""Sliding windows, and adding them back up. Each is the other's gradient."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from singe._engine.dispatch import apply
from singe._engine.op import Call
from singe._primitives.base import Array, Fusible, replaced
from singe._primitives.emitting import Body, Node
from singe._primitives.slices import Slice
from singe._primitives.static import static
from singe._primitives.views import View, with_strides
from singe._types import dtypes
from singe._types.errors import ShapeError
from singe._types.index import ZERO, Bound, Indices
from singe._types.layout import Span
from singe._types.spec import Spec

if TYPE_CHECKING:
    from singe._tensor import Tensor


@static
class Windows(View):
    """Sliding windows: `axis` comes to count them, and a new last axis runs through each."""

    axis: int
    size: int
    step: int
    dilation: int = 1

    @property
    def name(self) -> str:
        return "unfold"

    @property
    def span(self) -> int:
        return self.dilation * (self.size - 1) + 1

    def infer(self, x: Spec) -> Spec:
        length = x.shape[self.axis]
        if min(self.size, self.step, self.dilation) < 1 or self.span > length:
            raise ShapeError(
                f"windows of size {self.size}, step {self.step} and dilation {self.dilation} "
                f"don't fit axis {self.axis}, of size {length}"
            )
        count = (length - self.span) // self.step + 1
        return x.like((*replaced(x.shape, self.axis, count), self.size))

    def compute(self, call: Call, x: Array) -> Array:
        stride = x.strides[self.axis]
        strides = (*replaced(x.strides, self.axis, stride * self.step), stride * self.dilation)
        return with_strides(x, call.output.shape, strides, writeable=False)

    def repeats(self, call: Call) -> bool:
        return True

    def source(self, call: Call, at: Indices) -> Indices:
        return replaced(at[:-1], self.axis, at[self.axis] * self.step + at[-1] * self.dilation)

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        return apply(OverlapAdd(self, x.shape[self.axis]), grad)


@static
class OverlapAdd(Fusible):
    """Adds sliding windows back into an axis of `length`: the transpose of `Windows`."""

    windows: Windows
    length: int

    @property
    def cost(self) -> int:  # type: ignore[override]
        return 1 if self.overlap == 1 else 6 * self.overlap

    @property
    def overlap(self) -> int:
        """How many windows may cover one position."""
        return -(-self.windows.span // self.windows.step)

    def infer(self, x: Spec) -> Spec:
        return x.like(replaced(x.shape[:-1], self.windows.axis, self.length))

    def compute(self, call: Call, x: Array) -> Array:
        axis, step = self.windows.axis, self.windows.step
        result = np.zeros(call.output.shape, dtypes.wide(x.dtype))
        for tap in range(self.windows.size):
            positions = Span(tap * self.windows.dilation, x.shape[axis], step)
            result[Slice.along(result.shape, axis, positions).slices] += x[..., tap]
        return result

    def emit(self, body: Body, node: Node, at: Indices) -> str:
        (x,), windows = node.inputs, self.windows
        position, terms = at[windows.axis], []
        for back in range(self.overlap):
            window = position // windows.step - back
            within = position % windows.step + back * windows.step
            tap = within // windows.dilation if windows.size > 1 else ZERO
            bounds = [
                Bound(window, x.spec.shape[windows.axis]),
                Bound(within, windows.span),
                Bound(within % windows.dilation, 1),
            ]
            source = (*replaced(at, windows.axis, window), tap)
            terms.append(body.read_within(bounds, x, source, "0"))
        return " + ".join(terms)

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        return apply(self.windows, grad)
