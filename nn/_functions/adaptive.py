"""Pooling to a given size, once for 1, 2 and 3 dimensions."""

import math
from collections.abc import Sequence
from typing import Any, Literal, Protocol, overload

import numpy as np

import singe
from singe import Tensor
from singe._engine.composite import composite
from singe._engine.exporting import replaceable
from singe._ops.arguments import per_axis
from singe._types.dtypes import wide
from singe._types.errors import ShapeError
from singe._types.shape import Shape
from singe.nn._functions.checks import check_floats, check_rank
from singe.nn._functions.families import named_pooling
from singe.nn._functions.resampling import Taps, resample

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d",
    "adaptive_max_pool2d", "adaptive_max_pool3d",
]  # fmt: skip

OutputSizes = int | Sequence[int | None]


def _sizes(x: Tensor, output_size: Any, rank: int) -> Shape:
    name = f"adaptive_pool{rank}d"
    check_rank(name, x, rank + 1, rank + 2)
    old = x.shape[-rank:]
    if isinstance(output_size, Sequence) and len(output_size) == rank:
        output_size = [size if new is None else new for size, new in zip(old, output_size)]
    sizes = per_axis(output_size, rank, "output_size")
    if min(*old, *sizes) < 1:
        raise ShapeError(f"it can't pool {old} to {sizes}").naming(name, x)
    return sizes


class AdaptiveAveragePooling(Protocol):
    """The signature of `adaptive_avg_pool2d` and its kin."""

    def __call__(self, input: Tensor, output_size: OutputSizes) -> Tensor: ...


def _average_pooling(rank: int) -> AdaptiveAveragePooling:
    def pool(input: Tensor, output_size: OutputSizes) -> Tensor:
        """The means of nearly equal windows: from (N, C, ...) to (N, C, *output_size).

        Along an axis, the window i runs from floor(i * n / output_size) to
        ceil((i + 1) * n / output_size), where n is the input's size.

        Args:
            output_size: One size, or one for each pooled axis, where None keeps the input's.
        """
        check_floats(pool.__name__, input)
        return average_to(input, _sizes(input, output_size, rank))

    return named_pooling("adaptive_avg_pool", rank, pool)


class AdaptiveMaxPooling(Protocol):
    """The signature of `adaptive_max_pool2d` and its kin."""

    @overload
    def __call__(
        self, input: Tensor, output_size: OutputSizes, return_indices: Literal[False] = False
    ) -> Tensor: ...
    @overload
    def __call__(
        self, input: Tensor, output_size: OutputSizes, *, return_indices: Literal[True]
    ) -> tuple[Tensor, Tensor]: ...
    @overload
    def __call__(
        self, input: Tensor, output_size: OutputSizes, return_indices: bool = False
    ) -> Any: ...


def _max_pooling(rank: int) -> AdaptiveMaxPooling:
    def pool(input: Tensor, output_size: OutputSizes, return_indices: bool = False) -> Any:
        """The maxima of nearly equal windows: from (N, C, ...) to (N, C, *output_size).

        Along an axis, the window i runs from floor(i * n / output_size) to
        ceil((i + 1) * n / output_size), where n is the input's size.

        Args:
            output_size: One size, or one for each pooled axis, where None keeps the input's.
            return_indices: Whether to give also each maximum's flat position in its channel.
        """
        results = _adaptive_max(input, sizes=_sizes(input, output_size, rank))
        return results if return_indices else results[0]

    return named_pooling("adaptive_max_pool", rank, pool)


adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = map(_average_pooling, (1, 2, 3))
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = map(_max_pooling, (1, 2, 3))


def window_bounds(results: Any, old: int, new: int) -> tuple[Any, Any]:
    """Where the windows of `results`, an array or a tensor, start and stop."""
    return results * old // new, ((results + 1) * old + new - 1) // new


def _widest(old: int, new: int) -> int:
    return old // new if old % new == 0 else old // new + 2


@replaceable
def average_to(input: Tensor, sizes: Shape) -> Tensor:
    """Pool the last axes to `sizes`."""
    axes = list(enumerate(sizes, input.ndim - len(sizes)))
    if all(input.shape[axis] % new == 0 for axis, new in axes):
        return _block_means(input, sizes=sizes)
    x = input.to(wide(input.dtype))
    for axis, new in axes:
        x = resample(x, axis, _window_taps, new)
    return x.to(input.dtype)


@composite
def _block_means(x: Tensor, *, sizes: Shape) -> Tensor:
    first = x.ndim - len(sizes)
    split = [size for old, new in zip(x.shape[first:], sizes) for size in (new, old // new)]
    return x.view(*x.shape[:first], *split).mean(tuple(range(first + 1, first + len(split), 2)))


def _window_taps(old: int, new: int) -> Taps:
    start, stop = window_bounds(np.arange(new), old, new)
    sources = start + np.arange((stop - start).max())[:, None]
    return Taps(sources.clip(max=old - 1), (sources < stop) / (stop - start))


def _windows(x: Tensor, sizes: Shape) -> Tensor:
    """(..., *sizes, taps). A window that is shorter than the widest repeats its last element."""
    first = x.ndim - len(sizes)
    for axis, new in enumerate(sizes, first):
        old = x.shape[axis]
        if old % new:
            start, stop = window_bounds(singe.arange(new, device=x.device).unsqueeze(1), old, new)
            sources = (start + singe.arange(_widest(old, new), device=x.device)).minimum(stop - 1)
            x = x.index_select(axis, sources.flatten())
        x = x.unflatten(axis, (new, _widest(old, new)))
        x = x.permute(*range(axis + 1), *range(axis + 2, x.ndim), axis + 1)
    return x.flatten(-len(sizes))


@composite
def _adaptive_max(x: Tensor, *, sizes: Shape) -> tuple[Tensor, Tensor]:
    values, taps = _windows(x, sizes).max(-1)
    plane = x.shape[-len(sizes) :]
    places = _windows(singe.arange(math.prod(plane), device=x.device).view(plane), sizes)
    return values, places.expand(*taps.shape, -1).gather(-1, taps.unsqueeze(-1)).squeeze(-1)
