"""Cutting a sequence into time steps."""

import itertools
from collections.abc import Sequence
from typing import Any

import singe
from singe import Tensor
from singe._engine.composite import Pure
from singe._engine.dispatch import apply_all
from singe._primitives.static import static


@static
class _Steps(Pure):
    """Runs of rows. The gradient is one join, where slices would fill a tensor each."""

    sizes: tuple[int, ...]

    @property
    def name(self) -> str:
        return "steps"

    def decompose(self, *operands: Tensor) -> list[Tensor]:
        starts = itertools.accumulate(self.sizes, initial=0)
        return [operands[0].narrow(0, start, size) for start, size in zip(starts, self.sizes)]

    def gradients(self, needed: Any, grads: Sequence[Tensor], *_: Any) -> list[Tensor]:
        return [singe.cat(grads)]


def steps_of(rows: Tensor, sizes: Sequence[int]) -> Sequence[Tensor]:
    """The rows of each time step, which has `sizes[step]` of them."""
    return apply_all(_Steps(tuple(sizes)), [rows])
