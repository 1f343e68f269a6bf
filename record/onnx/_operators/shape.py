"""Shapes, and operators that only move elements about."""

import math
from collections.abc import Sequence
from typing import Literal

import singe
from singe import Tensor
from singe._ops.arguments import as_axis
from singe.nn import functional as F
from singe.record.onnx._registry import Ints, operator
from singe.record.onnx._values import Host, measured


@operator("Shape", takes_any_dtype=True)
def shape(x: Tensor | Host, *, start: int = 0, end: int | None = None) -> Host | Tensor:
    return measured(tuple(x.shape[start:end]), x)


@operator("Size", takes_any_dtype=True)
def size(x: Tensor | Host) -> Host | Tensor:
    return measured(math.prod(x.shape), x)


@operator("Reshape")
def reshape(x: Tensor, shape: Ints, *, allowzero: int = 0) -> Tensor:
    return x.reshape([n if n or allowzero else x.shape[axis] for axis, n in enumerate(shape)])


@operator("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Squeeze")
def squeeze(x: Tensor, axes: Ints | None = None) -> Tensor:
    if axes is None:
        return x.squeeze()
    if any(x.shape[axis] != 1 for axis in axes):
        raise ValueError(f"the axes {list(axes)} of the shape {list(x.shape)} must have size 1")
    return x.squeeze(tuple(axes)) if axes else x


@operator("Unsqueeze")
def unsqueeze(x: Tensor, axes: Ints) -> Tensor:
    for axis in sorted([as_axis(axis, x.ndim + len(axes)) for axis in axes]):
        x = x.unsqueeze(axis)
    return x


@operator("Transpose")
def transpose(x: Tensor, *, perm: Ints | None = None) -> Tensor:
    return x.permute(tuple(reversed(range(x.ndim))) if perm is None else perm)


@operator("Expand")
def expand(x: Tensor, shape: Ints) -> Tensor:
    return x.expand(singe.broadcast_shapes(x.shape, tuple(shape)))


@operator("Tile")
def tile(x: Tensor, repeats: Ints) -> Tensor:
    return x.tile(tuple(repeats))


@operator("Concat")
def concat(*parts: Tensor, axis: int) -> Tensor:
    return singe.cat(parts, axis)


@operator("Split")
def split_(
    x: Tensor,
    split: Ints | None = None,
    *,
    axis: int = 0,
    num_outputs: int | None = None,
    outputs: int,
) -> tuple[Tensor, ...]:
    if not split:
        length, count = x.shape[axis], num_outputs or outputs
        chunk = -(-length // count)
        split = [min(chunk, max(length - part * chunk, 0)) for part in range(count)]
    return tuple(x.split(list(split), axis))


@operator("Slice")
def slice_(
    x: Tensor, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None
) -> Tensor:
    key = [slice(None)] * x.ndim
    axes, steps = axes or range(len(starts)), steps or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Going backward from before the beginning, ONNX starts at 0 where Python takes nothing.
        key[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[tuple(key)]


@operator("Trilu")
def trilu(x: Tensor, k: int = 0, *, upper: int = 1) -> Tensor:
    return x.triu(k) if upper else x.tril(k)


def laid_along(values: Tensor, axis: int, rank: int) -> Tensor:
    """A vector in the shape that broadcasts it along one axis of a tensor with `rank` axes."""
    return values.reshape(-1, *[1] * (rank - 1 - as_axis(axis, rank)))


def padded(x: Tensor, sides: Sequence[tuple[int, int]], value: float = 0) -> Tensor:
    """With a constant before and after each of the last axes. Negative amounts crop."""
    amounts = [amount for side in reversed(sides) for amount in side]
    return F.pad(x, amounts, value=value) if any(amounts) else x


@operator("Pad")
def pad(
    x: Tensor,
    pads: Ints,
    value: float = 0,
    axes: Ints | None = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
) -> Tensor:
    axes, sides = range(x.ndim) if axes is None else axes, [(0, 0)] * x.ndim
    if len(pads) != 2 * len(axes):
        raise ValueError(f"{len(axes)} axes need {2 * len(axes)} pads, not {list(pads)}")
    for axis, before, after in zip(axes, pads, pads[len(axes) :]):
        sides[axis] = before, after
    cuts = [(min(before, 0), min(after, 0)) for before, after in sides]
    if mode == "constant":  # a cut may reach into what the other side adds
        return padded(padded(x, [(max(a, 0), max(b, 0)) for a, b in sides], value), cuts)
    x = padded(x, cuts)
    for axis, (before, after) in enumerate(sides):
        if max(before, after) > 0:
            length = x.shape[axis]
            places = singe.arange(-max(before, 0), length + max(after, 0), device=x.device)
            x = x.index_select(axis, _brought_inside(places, length, mode))
    return x


def _brought_inside(places: Tensor, length: int, mode: str) -> Tensor:
    if mode == "edge" or length == 1:
        return places.clamp(0, length - 1)
    if mode == "wrap":
        return places % length
    return length - 1 - (places % (2 * length - 2) - (length - 1)).abs()


@operator("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    return F.pixel_shuffle(F.channel_shuffle(x, blocksize**2) if mode == "DCR" else x, blocksize)


@operator("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    result = F.pixel_unshuffle(x, blocksize)
    return F.channel_shuffle(result, x.shape[1]) if mode == "DCR" else result
