"""The op in which all ranks take part."""

from __future__ import annotations

from singe._engine.op import Call, Op
from singe._primitives.base import Array
from singe._primitives.static import static
from singe._ranks import world
from singe._types import dtypes
from singe._types.spec import Spec


@static
class AllReduce(Op):
    """Each operand's sum over the ranks. Its operands are one bucket: they travel together.

    The other ranks wait for it, so a plan runs every one once, in the order that they were made.
    """

    def infer(self, *parts: Spec) -> tuple[Spec, ...]:
        # MPI has no 16-bit floats, and the planner drops whatever is empty.
        assert all(part.numel and part.dtype in (dtypes.float32, dtypes.float64) for part in parts)
        return parts

    def compute(self, call: Call, *parts: Array) -> Array | list[Array]:
        sums = [world().summed(part) for part in parts]
        return sums if len(sums) > 1 else sums[0]


ALL_REDUCE = AllReduce()
