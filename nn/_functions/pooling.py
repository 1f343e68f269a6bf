"""Max pooling, once for 1, 2 and 3 dimensions."""

import math
from typing import Any, Literal, Protocol, overload

import singe
from singe import Tensor
from singe._engine.composite import composite
from singe._types import dtypes
from singe.nn._functions.families import Sizes, named_pooling
from singe.nn._functions.windows import Pool, pool_for

__all__ = ["max_pool1d", "max_pool2d", "max_pool3d"]


class MaxPooling(Protocol):
    """The signature of `max_pool2d` and its kin."""

    @overload
    def __call__(
        self,
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        return_indices: Literal[False] = False,
    ) -> Tensor: ...
    @overload
    def __call__(
        self,
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        *,
        return_indices: Literal[True],
    ) -> tuple[Tensor, Tensor]: ...
    @overload
    def __call__(
        self,
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any: ...


def _max_pooling(rank: int) -> MaxPooling:
    def max_pool(
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """The largest value in each window of (N, C, ...) or (C, ...).

        An axis of size n becomes
        (n + 2 * padding - dilation * (kernel_size - 1) - 1) // stride + 1.

        Args:
            kernel_size: The window's size. Like the next three, it is one size or one an axis.
            stride: The step between windows; by default, `kernel_size`.
            padding: The elements added on each side, which never win.
            dilation: The step between a window's elements.
            ceil_mode: Whether to keep a last window that is cut short.
            return_indices: Whether to give also each maximum's flat position in its channel.
        """
        pool = pool_for(input, rank, ceil_mode, kernel_size, stride, padding, dilation)
        values = _max_pool(input, pool=pool)
        return (values, _max_positions(input, pool=pool)) if return_indices else values

    return named_pooling("max_pool", rank, max_pool)


max_pool1d, max_pool2d, max_pool3d = map(_max_pooling, (1, 2, 3))


@composite
def _max_pool(x: Tensor, *, pool: Pool) -> Tensor:
    return pool.cut(x, dtypes.limits(x.dtype)[0]).amax(pool.tap_axes)


def _is_winner(x: Tensor, pool: Pool) -> Tensor:
    """Which tap of each window holds its first maximum. Backward keeps just that tap's number."""
    cuts = pool.cut(x.detach(), dtypes.limits(x.dtype)[0])
    count = math.prod(pool.kernel)
    # The CPU's vectors are fastest if all their elements are as wide as the floats.
    dtype = singe.uint8 if count < 256 and not x.device.is_host else singe.int32
    taps = singe.arange(count, dtype=dtype, device=x.device).view(pool.kernel)
    is_largest = (cuts == cuts.amax(pool.tap_axes, keepdim=True)) | cuts.isnan()
    is_padded = pool.padded != x.shape
    is_inside = pool.cut(singe.ones_like(x, dtype=singe.bool), False) if is_padded else True
    candidates = singe.where(is_largest & is_inside, taps, count)
    return taps == candidates.amin(pool.tap_axes, keepdim=True)


@_max_pool.gradient
def _(grad: Tensor, x: Tensor, *, pool: Pool) -> tuple[Tensor]:
    spread = grad.view(grad.shape + (1,) * len(pool.kernel))
    return (pool.add_back(singe.where(_is_winner(x, pool), spread, 0)),)


@composite
def _max_positions(x: Tensor, *, pool: Pool) -> Tensor:
    plane = x.shape[-len(pool.kernel) :]
    positions = singe.arange(math.prod(plane), device=x.device).view(plane).expand(x.shape)
    return singe.where(_is_winner(x, pool), pool.cut(positions, 0), 0).sum(pool.tap_axes)
