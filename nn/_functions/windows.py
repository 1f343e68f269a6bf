"""Where the windows of pooling, `unfold` and `fold` lie."""

import functools
from dataclasses import dataclass
from typing import Any

from singe import Tensor
from singe._engine.dispatch import apply
from singe._ops.arguments import per_axis
from singe._primitives.slices import Paste, Slice
from singe._primitives.windows import OverlapAdd, Windows
from singe._types.errors import ShapeError
from singe._types.layout import Span
from singe._types.shape import Shape, Size
from singe.nn._functions.families import Sizes


@dataclass(frozen=True, eq=False)  # plans know it by identity, so equal pools come from a cache
class Pool:
    """Windows over the last axes of a tensor, as if it were padded."""

    windows: tuple[Windows, ...]
    padded: Shape
    ceil_mode: bool  # whether a last window that is cut short is kept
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
    if list in map(type, sizes):
        sizes = tuple(tuple(each) if type(each) is list else each for each in sizes)
    try:
        return _pool(x.shape, rank, ceil_mode, *sizes)
    except ShapeError as error:
        raise error.naming(f"pool{rank}d", x) from None


@functools.lru_cache(maxsize=1024)
def _pool(
    shape: Shape,
    rank: int,
    ceil_mode: bool,
    kernel: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    dilation: Sizes,
) -> Pool:
    if len(shape) not in (rank + 1, rank + 2):
        raise ShapeError(f"it takes {rank + 1} or {rank + 2} axes")
    stride = kernel if stride is None or stride == () else stride
    kernel, stride, padding, dilation = _per_axis(rank, kernel, stride, padding, dilation)
    is_padding_small = all(0 <= 2 * pad <= size for pad, size in zip(padding, kernel))
    if min(*kernel, *stride, *dilation) < 1 or not is_padding_small:
        raise ShapeError(f"sizes must be positive, and padding {padding} at most half of {kernel}")
    windows, padded = _windows(shape, kernel, stride, dilation), list(shape)
    for each, pad in zip(windows, padding):
        end = pad + shape[each.axis]  # of the input, counted from the start of the padding
        room = end + pad - each.span + (each.step - 1 if ceil_mode else 0)
        last_start = room // each.step * each.step
        if ceil_mode:  # no window may hold nothing but padding
            last_start = min(last_start, (end - 1) // each.step * each.step)
        if last_start < 0:
            raise ShapeError(
                f"a kernel of {kernel} with padding {padding} doesn't fit {shape[-rank:]}"
            )
        padded[each.axis] = max(last_start + each.span, end)
    return Pool(windows, Size(padded), bool(ceil_mode), _interior(shape, padding))


def patches_for(
    shape: Shape, kernel: Sizes, dilation: Sizes, padding: Sizes, stride: Sizes
) -> tuple[Pool, Shape]:
    """The patches of images of `shape`, and how many lie along each axis."""
    return _patches(shape, *_per_axis(2, kernel, stride, padding, dilation))


@functools.lru_cache(maxsize=1024)
def _patches(
    shape: Shape, kernel: Shape, stride: Shape, padding: Shape, dilation: Shape
) -> tuple[Pool, Shape]:
    windows = _windows(shape, kernel, stride, dilation)
    padded = (*shape[:-2], *(size + 2 * pad for size, pad in zip(shape[-2:], padding)))
    fits = all(each.span <= padded[each.axis] for each in windows)
    if min(*kernel, *dilation, *stride) < 1 or min(padding) < 0 or not fits:
        raise ShapeError(
            f"a kernel of {kernel} with dilation {dilation}, padding {padding} and stride {stride} "
            f"doesn't fit {shape[-2:]}"
        )
    counts = tuple((padded[each.axis] - each.span) // each.step + 1 for each in windows)
    return Pool(windows, Size(padded), False, _interior(shape, padding)), counts


def _per_axis(rank: int, *sizes: Sizes) -> list[Shape]:
    names = ("kernel_size", "stride", "padding", "dilation")
    return [per_axis(each, rank, name) for each, name in zip(sizes, names)]


def _windows(shape: Shape, kernel: Shape, stride: Shape, dilation: Shape) -> tuple[Windows, ...]:
    axes = range(len(shape) - len(kernel), len(shape))
    return tuple(map(Windows, axes, kernel, stride, dilation))


def _interior(shape: Shape, padding: Shape) -> Slice:
    """Where a tensor of `shape` lies, once its last axes are padded."""
    starts = (0,) * (len(shape) - len(padding)) + padding
    return Slice(tuple(map(Span, starts, shape)))
