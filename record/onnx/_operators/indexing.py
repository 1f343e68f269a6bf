"""Gathers and scatters. Negative indices count from the end, and any out of range raises."""

import math
from typing import Literal

import singe
from singe import Tensor
from singe._ops.arguments import as_axis
from singe.record.onnx._operators.shape import laid_along
from singe.record.onnx._registry import operator

Reduction = Literal["none", "add", "mul", "max", "min", "mean"]
_REDUCTIONS = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin", "mean": "mean"}


def _from_start(indices: Tensor, length: int) -> Tensor:
    return singe.where(indices < 0, indices + length, indices).long()


def _counting(axis: int, like: Tensor) -> Tensor:
    """0, 1, 2 and so on along one axis of `like`, in a shape that broadcasts to it."""
    return laid_along(singe.arange(like.shape[axis], device=like.device), axis, like.ndim)


@operator("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = as_axis(axis, x.ndim)
    taken = x[(slice(None),) * axis + (indices.flatten(),)]
    return taken.reshape((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


@operator("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return x.gather(axis, _from_start(indices, x.shape[axis]))


@operator("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    columns = indices[None].unbind(-1)  # the extra axis keeps a lone index from being read
    batches = [_counting(axis + 1, columns[0]) for axis in range(batch_dims)]
    return x[(*batches, *columns)][0]


def _scattered(x: Tensor, axis: int, indices: Tensor, updates: Tensor, reduction: str) -> Tensor:
    if reduction == "none":
        return x.scatter(axis, indices, updates)
    return x.scatter_reduce(axis, indices, updates, _REDUCTIONS[reduction])


@operator("ScatterElements", "Scatter")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: Reduction = "none"
) -> Tensor:
    return _scattered(x, axis, _from_start(indices, x.shape[axis]), updates, reduction)


@operator("ScatterND")
def scatter_nd(
    x: Tensor, indices: Tensor, updates: Tensor, *, reduction: Reduction = "none"
) -> Tensor:
    depth, count = indices.shape[-1], math.prod(indices.shape[:-1])
    rows = x.reshape(math.prod(x.shape[:depth]), math.prod(x.shape[depth:]))
    numbers = singe.arange(len(rows), device=x.device).view(x.shape[:depth])
    places = numbers[indices.reshape(count, depth).unbind(1)].expand(count)
    updates = updates.reshape(count, rows.shape[1])
    places = places[:, None].expand(updates.shape)
    return _scattered(rows, 0, places, updates, reduction).view(x.shape)


@operator("TensorScatter")
def tensor_scatter(
    cache: Tensor,
    update: Tensor,
    starts: Tensor | None = None,
    *,
    axis: int = -2,
    mode: Literal["linear", "circular"] = "linear",
) -> Tensor:
    places = _counting(axis, update)
    if starts is not None:
        places = places + laid_along(starts, 0, cache.ndim)
    if mode == "circular":
        places = places % cache.shape[axis]
    return cache.scatter(axis, places.expand(update.shape), update)


@operator("ReverseSequence")
def reverse_sequence(
    x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0
) -> Tensor:
    times, lengths = _counting(time_axis, x), laid_along(lengths, batch_axis, x.ndim)
    sources = singe.where(times < lengths, lengths - 1 - times, times)
    return x.gather(time_axis, sources.expand(x.shape))
