"""Ops that hand whole arrays to NumPy or CuPy, such as sorting, linear algebra and FFTs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from singe._engine.dispatch import apply_all
from singe._engine.op import Op

if TYPE_CHECKING:
    from singe._tensor import Tensor


class Opaque(Op):
    """An op that runs at once, because a CUDA graph can't hold it or its shape depends on data.

    It defines `run`, which must not write to its operands. Reading them flushes the tape, so no
    composite may use one, nor the gradient of an op that is recorded. If the shapes of its results
    don't depend on values, it also defines `infer`, and so works on the meta device.
    """

    is_opaque = True

    def __call__(self, *operands: Tensor) -> list[Tensor]:
        return apply_all(self, operands)
