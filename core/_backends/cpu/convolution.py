"""Convolutions of few channels, where copying out patches for BLAS costs as much as the product.

All arrays here are float32, dense, and have their channels last.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from singe._backends.cpu import compiler
from singe._primitives.base import Array
from singe._primitives.conv import Conv, ConvFilter, ConvImage, Convolution, Geometry
from singe._threads import in_parallel, shares
from singe._types.layout import layout_of
from singe._types.shape import Shape

_WIDTHS = range(8, 257)  # fewer channels leave vectors empty; with more, the copy matters less
_CHUNK_ELEMENTS = 1 << 19  # of the image and the result, so that a padded copy stays in cache
_WORK_A_THREAD = 1 << 22  # in multiplications


def is_narrow(op: Convolution, a: Array, b: Array) -> bool:
    """Whether `convolve` can do the call, and should."""
    width = op.geometry.filter[1 if isinstance(op, ConvImage) else 0]
    is_plain = a.dtype == np.float32 and op.geometry.groups == 1
    return is_plain and width in _WIDTHS and a.size > 0 and b.size > 0


def convolve(op: Convolution, a: Array, b: Array, out: Array) -> None:
    """Like `op.compute`, on arrays of PyTorch's shapes that have their channels last in memory."""
    direction = {Conv: _forward, ConvFilter: _to_filter, ConvImage: _to_image}[type(op)]
    direction(op.geometry, *(np.moveaxis(array, 1, -1) for array in (a, b, out)))


def _forward(geometry: Geometry, image: Array, weight: Array, result: Array) -> None:
    by_tap = np.ascontiguousarray(weight.reshape(len(weight), -1).T)

    def fill(chunk: slice) -> None:
        padded, positions, taps = _patches(geometry, image[chunk])
        _multiply(result[chunk], _row_starts(result[chunk]), padded, positions, taps, by_tap)

    list(_by_chunk(geometry, fill))


def _to_filter(geometry: Geometry, image: Array, result: Array, weight: Array) -> None:
    def share(chunk: slice) -> Array:
        padded, positions, taps = _patches(geometry, image[chunk])
        by_tap = np.empty((len(taps), len(weight)), np.float32)
        _multiply(by_tap, _row_starts(by_tap), padded, taps, positions, result[chunk])
        return by_tap

    weight[...] = functools.reduce(np.add, _by_chunk(geometry, share)).T.reshape(weight.shape)


class _Phase(NamedTuple):
    """Pixels that lie a stride apart along an axis, and so meet the same taps."""

    pixels: slice
    taps: Array
    shifts: Array  # for each tap, from a pixel's number to its position in the result


def _phases(geometry: Geometry, axis: int) -> Iterator[_Phase]:
    window, padding = geometry.windows[axis], geometry.padding[axis]
    for first in range(window.step):
        reaches = first + padding - window.dilation * np.arange(window.size)
        taps = np.flatnonzero(reaches % window.step == 0)
        yield _Phase(slice(first, None, window.step), taps, reaches[taps] // window.step)


def _margins(geometry: Geometry) -> Iterator[tuple[int, int]]:
    """How far the image's pixels reach beyond each end of the result."""
    axes = zip(geometry.windows, geometry.padding, geometry.image[2:], geometry.result[2:])
    for window, padding, size, count in axes:
        lowest = (padding + 1 - window.span) // window.step
        highest = (padding + size - 1) // window.step
        yield max(-lowest, 0), max(highest + 1 - count, 0)


def _to_image(geometry: Geometry, result: Array, weight: Array, image: Array) -> None:
    """One product for each combination of the axes' phases."""
    margins, products = list(_margins(geometry)), []
    for phases in itertools.product(*(_phases(geometry, axis) for axis in range(len(margins)))):
        by_tap = np.moveaxis(weight, 0, -2)[np.ix_(*(phase.taps for phase in phases))]
        shifts = [phase.shifts + before for phase, (before, _) in zip(phases, margins)]
        products.append(([phase.pixels for phase in phases], shifts, np.ascontiguousarray(by_tap)))

    def fill(chunk: slice) -> None:
        padded = _padded(result[chunk], margins)
        for pixels, shifts, by_tap in products:
            target = image[chunk, *pixels]
            if by_tap.size and target.size:
                positions = _grid(target.shape[:-1], _strides(padded)[:-1])
                columns = _sums([*shifts, np.arange(padded.shape[-1])], _strides(padded)[1:])
                _multiply(target, _row_starts(target), padded, positions, columns, by_tap)
            else:
                target[...] = 0

    list(_by_chunk(geometry, fill))


def _by_chunk(geometry: Geometry, function: Callable[[slice], Any]) -> Iterator[Any]:
    sample = math.prod(geometry.image[1:]) + math.prod(geometry.result[1:])
    count = max(_CHUNK_ELEMENTS // sample, 1)
    return in_parallel(function, [slice(n, n + count) for n in range(0, geometry.image[0], count)])


def _patches(geometry: Geometry, image: Array) -> tuple[Array, Array, Array]:
    """The padded image, where each patch starts in it, and where each tap lies from there."""
    padded = _padded(image, [(pad, pad) for pad in geometry.padding])
    sample, *spatial, _ = _strides(padded)
    moves, gaps = (map(operator.mul, spatial, n) for n in (geometry.stride, geometry.dilation))
    positions = _grid((len(image), *geometry.result[2:]), (sample, *moves))
    return padded, positions, _grid((*geometry.filter[2:], geometry.filter[1]), (*gaps, 1))


def _padded(array: Array, margins: Sequence[tuple[int, int]]) -> Array:
    if not any(itertools.chain(*margins)):
        return array
    sizes = array.shape[1:-1]
    grown = (size + sum(margin) for size, margin in zip(sizes, margins))
    padded = np.zeros((len(array), *grown, array.shape[-1]), np.float32)
    padded[:, *(slice(before, before + size) for size, (before, _) in zip(sizes, margins))] = array
    return padded


def _strides(array: Array) -> Shape:
    return layout_of(array.shape, array.strides, array.itemsize).strides


def _row_starts(array: Array) -> Array:
    return _grid(array.shape[:-1], _strides(array)[:-1])


@functools.lru_cache(maxsize=64)
def _grid(shape: Shape, strides: Shape) -> Array:
    return _sums([np.arange(size) for size in shape], strides)


def _sums(indices: Sequence[Array], strides: Shape) -> Array:
    """The offset of every combination of the axes' indices."""
    offsets = [index * stride for index, stride in zip(indices, strides)]
    return np.ravel(functools.reduce(np.add.outer, offsets)).astype(np.int64)


def _multiply(out: Array, starts: Array, a: Array, rows: Array, columns: Array, b: Array) -> None:
    def multiply(part: slice) -> None:
        pointers = (each.ctypes.data for each in (out, starts[part], a, rows[part], columns, b))
        _kernel()(*pointers, part.stop - part.start, len(columns), b.shape[-1])

    list(in_parallel(multiply, shares(len(rows), len(rows) * b.size // _WORK_A_THREAD)))


@functools.cache
def _kernel() -> Callable[..., None]:
    kernel = compiler.load(Path(__file__).with_suffix(".h").read_text()).multiply
    kernel.argtypes = [ctypes.c_void_p] * 6 + [ctypes.c_int64] * 3
    return kernel
