"""Gathers and scatters."""

from __future__ import annotations

from typing import TYPE_CHECKING

from singe._engine.dispatch import apply
from singe._engine.errors import ShapeError
from singe._ops.arguments import as_axis
from singe._primitives.base import replaced
from singe._primitives.indexed import Gather

if TYPE_CHECKING:
    from singe import Tensor

__all__ = ["gather", "index_select"]


def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """out[i, j] = input[index[i, j], j] for dim 0. The result has the shape of `index`."""
    axis = as_axis(dim, input.ndim)
    if input.ndim == 0 or index.ndim == 0:
        return gather(input.flatten(), 0, index.flatten()).view(index.shape)
    corner = replaced(index.shape, axis, input.shape[axis])
    if index.ndim != input.ndim or any(want > have for want, have in zip(corner, input.shape)):
        reason = f"the index must have the same rank, and be no larger except along dim {dim}"
        raise ShapeError(reason).naming("gather", input, index)
    data = input if corner == input.shape else input[tuple(map(slice, corner))]
    return apply(Gather(axis), data, index)


def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """The slices along `dim` that a 1-d index names."""
    axis = as_axis(dim, input.ndim)
    if index.ndim > 1:
        raise ShapeError("the index must be 1-d").naming("index_select", input, index)
    if input.ndim == 0:
        return index_select(input.view(1), 0, index).view(())
    return apply(Gather(axis), input, index.view(replaced((1,) * input.ndim, axis, index.numel())))
