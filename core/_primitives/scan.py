"""Running totals and extremes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from singe._engine.dispatch import apply
from singe._engine.op import Call, Op
from singe._primitives.assembly import Cat
from singe._primitives.base import Array
from singe._primitives.elementwise import ADD, MAXIMUM, MINIMUM
from singe._primitives.reduce import MAX, MIN, SUM, Combiner, Reduce
from singe._primitives.sources import counting
from singe._primitives.static import static
from singe._types import dtypes
from singe._types.spec import Spec

if TYPE_CHECKING:
    from singe._tensor import Tensor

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
        dtype = dtypes.float64 if call.output.dtype.is_floating_point else x.dtype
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
            places = counting(size, x.device)
            so_far = x.unsqueeze(-2).masked_fill(places > places.unsqueeze(1), identity)
            return apply(Reduce(self.combiner, (x.ndim,)), so_far).view(x.shape)
        padded = apply(Cat(len(batch)), x, x.new_full((*batch, -size % _BLOCK), identity))
        within = self._along_rows(padded.view(*batch, -1, _BLOCK))
        totals = self._along_rows(within[..., :-1, -1])
        before = apply(Cat(len(batch)), x.new_full((*batch, 1), identity), totals)
        merged = apply(_MERGES[self.combiner], before.unsqueeze(-1), within)
        return merged.flatten(-2)[..., :size]

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        assert self.combiner is SUM, "running extremes get their gradients from a gather"
        return apply(self, grad.flip(self.axis)).flip(self.axis)
