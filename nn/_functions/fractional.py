"""Max pooling by any factor, over windows that are placed at random (Graham, 2014)."""

import math
from collections.abc import Sequence
from typing import Any

import singe
from singe import Tensor
from singe._engine.composite import composite
from singe._ops.arguments import per_axis
from singe._types.dtypes import wide
from singe._types.errors import ShapeError
from singe._types.shape import Shape
from singe.nn._functions.checks import check_floats, check_rank
from singe.nn._functions.families import Sizes

__all__ = ["fractional_max_pool2d", "fractional_max_pool3d"]

Ratios = float | Sequence[float]


def fractional_max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: Ratios | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    """The maxima of windows over (N, C, height, width), spread so as to give `output_size`.

    Along an axis, with a = (size - kernel_size) / (output_size - 1) and one uniform u for each
    channel of each sample, the window i starts at floor((i + u) * a) - floor(u * a).

    Args:
        kernel_size: The window's size: one for all axes, or one for each.
        output_size: The result's size, likewise.
        output_ratio: In place of `output_size`, its share of the input's size.
        return_indices: Whether to give also each maximum's place in its flattened channel.
        _random_samples: The u, (N, C, 2), for the width and then the height.
    """
    samples = None if _random_samples is None else _random_samples.flip(-1)
    return _pool(input, 2, kernel_size, output_size, output_ratio, return_indices, samples)


def fractional_max_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: Ratios | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    """`fractional_max_pool2d` over (N, C, depth, height, width).

    Args:
        kernel_size: The window's size: one for all axes, or one for each.
        output_size: The result's size, likewise.
        output_ratio: In place of `output_size`, its share of the input's size.
        return_indices: Whether to give also each maximum's place in its flattened channel.
        _random_samples: (N, C, 3), for the depth, the height and the width.
    """
    return _pool(input, 3, kernel_size, output_size, output_ratio, return_indices, _random_samples)


def _pool(
    x: Tensor, rank: int, kernel: Sizes, sizes: Any, ratios: Any, indexed: bool, samples: Any
) -> Any:
    name = f"fractional_max_pool{rank}d"
    check_rank(name, x, rank + 1, rank + 2)
    check_floats(name, x)
    if (sizes is None) == (ratios is None):
        raise ValueError(f"{name} takes either output_size or output_ratio")
    if sizes is None:
        shares = ratios if isinstance(ratios, Sequence) else [ratios] * rank
        sizes = [int(size * share) for size, share in zip(x.shape[-rank:], shares, strict=True)]
    kernel, sizes = per_axis(kernel, rank, "kernel_size"), per_axis(sizes, rank, "output_size")
    if not all(
        0 < n <= size - k + 1 and k > 0 for n, k, size in zip(sizes, kernel, x.shape[-rank:])
    ):
        raise ShapeError(f"{sizes} different windows of {kernel} don't fit").naming(name, x)
    if samples is None:
        samples = singe.rand(*x.shape[:-rank], rank, dtype=wide(x.dtype), device=x.device)
    samples = samples.detach().reshape(*x.shape[:-rank], rank)
    maxima, indices = _maxima(x, samples, kernel=kernel, sizes=sizes)
    return (maxima, indices) if indexed else maxima


@composite
def _maxima(x: Tensor, samples: Tensor, *, kernel: Shape, sizes: Shape) -> tuple[Tensor, Tensor]:
    rank = len(kernel)
    leading = x.shape[:-rank]
    places: Any = 0  # (*leading, *sizes, *kernel)
    for axis, (size, count, taps) in enumerate(zip(x.shape[-rank:], sizes, kernel)):
        u, spacing = samples[..., axis : axis + 1], (size - taps) / max(count - 1, 1)
        numbers = singe.arange(count, device=x.device)
        starts = ((numbers + u) * spacing).long() - (u * spacing).long()
        starts = singe.where(numbers == count - 1, size - taps, starts)
        starts = starts.view(*leading, *[1] * axis, count, *[1] * (2 * rank - axis - 1))
        within = singe.arange(taps, device=x.device).view(taps, *[1] * (rank - axis - 1))
        places = places * size + starts + within
    windows = x.flatten(-rank).gather(-1, places.flatten(-2 * rank))
    maxima, chosen = windows.view(*leading, *sizes, math.prod(kernel)).max(-1, keepdim=True)
    return maxima.squeeze(-1), places.flatten(-rank).gather(-1, chosen).squeeze(-1)
