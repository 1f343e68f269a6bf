"""Average and power pooling."""

import math
from typing import Any, Protocol

import singe
from singe import Tensor
from singe._engine.composite import composite
from singe._ops.arguments import per_axis
from singe._types.dtypes import wide
from singe.nn._functions.checks import check_floats
from singe.nn._functions.families import Sizes, named, named_pooling
from singe.nn._functions.pooling import max_pool1d, max_pool2d, max_pool3d
from singe.nn._functions.windows import Pool, pool_for

__all__ = ["avg_pool1d", "avg_pool2d", "avg_pool3d", "lp_pool1d", "lp_pool2d", "lp_pool3d"]


class AveragePooling(Protocol):
    """The signature of `avg_pool2d` and its kin."""

    def __call__(
        self,
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor: ...


def _average_pooling(rank: int) -> AveragePooling:
    def avg_pool(
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        """The mean of each window of (N, C, ...) or (C, ...).

        An axis of size n becomes (n + 2 * padding - kernel_size) // stride + 1.

        Args:
            kernel_size: The window's size: one for all axes, or one for each.
            stride: The step between windows; by default, `kernel_size`.
            padding: The zeros added on each side.
            ceil_mode: Whether to keep a last window that is cut short.
            count_include_pad: Whether those zeros count in a window's size.
            divisor_override: What to divide each sum by, in place of that size.
        """
        if divisor_override == 0:
            raise ValueError("divisor_override can't be 0")
        pool = pool_for(input, rank, ceil_mode, kernel_size, stride, padding, 1)
        return _avg_pool(input, pool=pool, with_padding=count_include_pad, divisor=divisor_override)

    return named_pooling("avg_pool", rank, avg_pool)


avg_pool1d, avg_pool2d, avg_pool3d = map(_average_pooling, (1, 2, 3))


def _counts(sums: Tensor, pool: Pool, with_padding: bool) -> Any:
    """How many elements each window covers; a plain number if they all agree."""
    counts: Any = 1
    for windows in pool.windows:
        inside = pool.interior.spans[windows.axis]
        low, high = (0, inside.stop + inside.start) if with_padding else (inside.start, inside.stop)
        if low == 0 and pool.padded[windows.axis] <= high:
            counts = counts * windows.size
            continue
        starts = singe.arange(sums.shape[windows.axis], device=sums.device) * windows.step
        covered = (starts + windows.size).clamp(max=high) - starts.clamp(min=low)
        counts = counts * covered.view(-1, *[1] * (sums.ndim - windows.axis - 1))
    return counts


@composite
def _avg_pool(x: Tensor, *, pool: Pool, with_padding: bool, divisor: int | None) -> Tensor:
    check_floats("avg_pool", x)
    sums = pool.cut(x.to(wide(x.dtype)), 0).sum(pool.tap_axes)
    return (sums / (divisor or _counts(sums, pool, with_padding))).to(x.dtype)


class PowerPooling(Protocol):
    """The signature of `lp_pool2d` and its kin."""

    def __call__(
        self,
        input: Tensor,
        norm_type: float,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        ceil_mode: bool = False,
    ) -> Tensor: ...


def _power_pooling(rank: int) -> PowerPooling:
    def lp_pool(
        input: Tensor,
        norm_type: float,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        ceil_mode: bool = False,
    ) -> Tensor:
        """sum(x**norm_type) ** (1 / norm_type) over each window of (N, C, ...) or (C, ...).

        An axis of size n becomes (n - kernel_size) // stride + 1.

        Args:
            norm_type: 1 gives the sum, and infinity the largest magnitude.
            kernel_size: The window's size: one for all axes, or one for each.
            stride: The step between windows; by default, `kernel_size`.
            ceil_mode: Whether to keep a last window that is cut short.
        """
        if norm_type == 0:
            raise ValueError("norm_type can't be 0")
        if math.isinf(norm_type):
            sign = math.copysign(1, norm_type)
            pool = (max_pool1d, max_pool2d, max_pool3d)[rank - 1]
            return sign * pool(sign * input.abs(), kernel_size, stride, ceil_mode=ceil_mode)
        average = (avg_pool1d, avg_pool2d, avg_pool3d)[rank - 1]
        means = average(input**norm_type, kernel_size, stride, 0, ceil_mode)
        taps = math.prod(per_axis(kernel_size, rank, "kernel_size"))
        return (singe.where(means == 0, 0, means) * taps) ** (1 / norm_type)  # no slope at 0

    return named(f"lp_pool{rank}d", lp_pool)


lp_pool1d, lp_pool2d, lp_pool3d = map(_power_pooling, (1, 2, 3))
