"""Pooling, once for 1, 2 and 3 dimensions."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import singe
from singe import Tensor
from singe._engine import dtypes
from singe._engine.composite import composite
from singe._engine.dispatch import apply
from singe._engine.errors import ShapeError
from singe._engine.value import Shape
from singe._ops.arguments import per_axis
from singe._primitives.assembly import OverlapAdd, Paste
from singe._primitives.views import Slice, Windows
from singe.nn._functions.formula import pooling

__all__ = ["max_pool1d", "max_pool2d", "max_pool3d"]

Sizes = int | Sequence[int]


@dataclass(frozen=True, eq=False)  # `pool_for` gives equal pools as one object
class Pool:
    """Windows over the last axes of a tensor, as if it were padded."""

    windows: tuple[Windows, ...]
    padded: Shape
    interior: Slice

    @property
    def kernel(self) -> Shape:
        return tuple(each.size for each in self.windows)

    @property
    def tap_axes(self) -> tuple[int, ...]:
        return tuple(range(-len(self.windows), 0))

    def cut(self, x: Tensor, fill: float) -> Tensor:
        """(..., *positions, *taps)."""
        if self.padded != x.shape:
            x = apply(Paste(self.interior), x.new_full(self.padded, fill), x)
        for windows in self.windows:
            x = apply(windows, x)
        return x

    def add_back(self, cuts: Tensor) -> Tensor:
        """The transpose of `cut`."""
        for windows in reversed(self.windows):
            cuts = apply(OverlapAdd(windows, self.padded[windows.axis]), cuts)
        return apply(self.interior, cuts)


def pool_for(x: Tensor, rank: int, ceil_mode: bool, *sizes: Any) -> Pool:
    """From PyTorch's kernel_size, stride, padding and dilation."""
    try:
        return _pool(x.shape, rank, ceil_mode, *(tuple(s) if type(s) is list else s for s in sizes))
    except ShapeError as error:
        raise error.naming(f"pool{rank}d", x) from None


@functools.lru_cache(maxsize=1024)
def _pool(shape: Shape, rank: int, ceil_mode: bool, *sizes: Any) -> Pool:
    if len(shape) not in (rank + 1, rank + 2):
        raise ShapeError(f"it takes {rank + 1} or {rank + 2} axes")
    named = zip(
        (sizes[0], sizes[1] or sizes[0], *sizes[2:]),
        ("kernel_size", "stride", "padding", "dilation"),
    )
    kernel, stride, padding, dilation = (per_axis(value, rank, name) for value, name in named)
    if min(*kernel, *stride, *dilation) < 1 or any(
        not 0 <= 2 * p <= k for p, k in zip(padding, kernel)
    ):
        raise ShapeError(f"sizes must be positive, and padding {padding} at most half of {kernel}")
    first = len(shape) - rank
    windows = [
        Windows(axis, *each) for axis, each in enumerate(zip(kernel, stride, dilation), first)
    ]
    padded = list(shape)
    for each, pad in zip(windows, padding):
        room = shape[each.axis] + 2 * pad - each.span + (each.step - 1) * ceil_mode
        last_start = room // each.step * each.step
        last_start -= each.step * (ceil_mode and last_start >= shape[each.axis] + pad)
        if last_start < 0:
            raise ShapeError(
                f"a kernel of {kernel} with padding {padding} doesn't fit {shape[first:]}"
            )
        padded[each.axis] = max(last_start + each.span, shape[each.axis] + pad)
    interior = (range(pad, pad + size) for size, pad in zip(shape, (0,) * first + padding))
    return Pool(tuple(windows), tuple(padded), Slice(tuple(interior)))


def _max_pooling(rank: int) -> Callable[..., Any]:
    def max_pool(
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """The largest value in each window, and on request its flat position in its channel."""
        pool = pool_for(input, rank, ceil_mode, kernel_size, stride, padding, dilation)
        values = _max_pool(input, pool=pool)
        return (values, _max_positions(input, pool=pool)) if return_indices else values

    return pooling("max_pool", rank, max_pool)


max_pool1d, max_pool2d, max_pool3d = map(_max_pooling, (1, 2, 3))


@composite
def _max_pool(x: Tensor, *, pool: Pool) -> Tensor:
    return pool.cut(x, dtypes.limits(x.dtype)[0]).amax(pool.tap_axes)


def _is_winner(x: Tensor, pool: Pool) -> Tensor:
    """Which tap of each window holds its first maximum. Backward keeps just that tap's number."""
    cuts = pool.cut(x.detach(), dtypes.limits(x.dtype)[0])
    count = math.prod(pool.kernel)
    dtype = singe.uint8 if count < 256 else singe.int32
    taps = singe.arange(count, dtype=dtype, device=x.device).view(pool.kernel)
    is_largest = (cuts == cuts.amax(pool.tap_axes, keepdim=True)) | cuts.isnan()
    is_inside = (
        pool.cut(singe.ones_like(x, dtype=singe.bool), False) if pool.padded != x.shape else True
    )
    return taps == singe.where(is_largest & is_inside, taps, count).amin(
        pool.tap_axes, keepdim=True
    )


@_max_pool.gradient
def _(grad: Tensor, x: Tensor, *, pool: Pool) -> tuple[Tensor]:
    spread = grad.view(grad.shape + (1,) * len(pool.kernel))
    return (pool.add_back(singe.where(_is_winner(x, pool), spread, 0)),)


@composite
def _max_positions(x: Tensor, *, pool: Pool) -> Tensor:
    plane = x.shape[-len(pool.kernel) :]
    positions = singe.arange(math.prod(plane), device=x.device).view(plane).expand(x.shape)
    return singe.where(_is_winner(x, pool), pool.cut(positions, 0), 0).sum(pool.tap_axes)
