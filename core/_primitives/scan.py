"""Running totals and extremes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import singe
from singe._engine import dtypes
from singe._engine.dispatch import apply
from singe._engine.op import Call, Op
from singe._engine.value import Spec
from singe._primitives.base import Array
from singe._primitives.elementwise import ADD, MAXIMUM, MINIMUM
from singe._primitives.reduce import MAX, MIN, SUM, Combiner, Reduce
from singe._primitives.static import static

if TYPE_CHECKING:
    from singe import Tensor

_BLOCK = 16  # each element reduces this many others; a larger block needs fewer kernels
_MERGES = {SUM: ADD, MAX: MAXIMUM, MIN: MINIMUM}


@static
class Scan(Op):
    """Each element merged with all before it. Floats accumulate in at least 32 bits.

    Eager NumPy scans by itself. In a plan it is a few reductions, so it needs no kernel of its own.
    """

    combiner: Combiner
    axis: int
    is_composite = True

    @property
    def name(self) -> str:
        return f"cum{self.combiner.name}"

    def infer(self, x: Spec) -> Spec:
        return x

    def compute(self, call: Call, x: Array) -> Array:
        dtype = dtypes.float64 if dtypes.is_float(x.dtype) else x.dtype
        return self.combiner.numpy.accumulate(x, self.axis, dtype)

    def decompose(self, x: Tensor) -> Tensor:
        if x.numel() == 0:
            return x
        rows = x.to(dtypes.wide(x.dtype)).transpose(self.axis, -1)
        return self._along_rows(rows).transpose(self.axis, -1).to(x.dtype)

    def _along_rows(self, x: Tensor) -> Tensor:
        """Scan within blocks, scan the blocks' totals, and merge the two."""
        *batch, size = x.shape
        identity = self.combiner.identity(x.dtype)
        if size <= _BLOCK:
            places = singe.arange(size, device=x.device)
            so_far = x.unsqueeze(-2).masked_fill(places > places.unsqueeze(1), identity)
            return apply(Reduce(self.combiner, (x.ndim,)), so_far).view(x.shape)
        padded = singe.cat([x, x.new_full((*batch, -size % _BLOCK), identity)], -1)
        within = self._along_rows(padded.view(*batch, -1, _BLOCK))
        totals = self._along_rows(within[..., :-1, -1])
        before = singe.cat([x.new_full((*batch, 1), identity), totals], -1)
        merged = apply(_MERGES[self.combiner], before.unsqueeze(-1), within)
        return merged.flatten(-2)[..., :size]

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        assert self.combiner is SUM, "running extremes get their gradients from a gather"
        return apply(self, grad.flip(self.axis)).flip(self.axis)
