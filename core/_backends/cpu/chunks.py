"""Cuts a convolution into chunks, and works out the tables of offsets that convolution.h follows.

Each pixel of a *target* is a sum over taps in a *source*: the result over the image, or for a
transposed convolution the image over the result. All arrays here are float32, dense, and have their
channels last. A *slab* is all that lies at one position of the first spatial axis.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from singe._backends.cpu import compiler, team
from singe._primitives.base import Array
from singe._primitives.conv import ConvFilter, ConvImage, Convolution, Geometry
from singe._threads import in_parallel, shares
from singe._types.shape import Shape

_CHUNK_ELEMENTS = 1 << 16  # of the source and the target, so that a padded copy stays in cache
_CHUNK_POSITIONS = 384  # at least, so that each reading of the weights serves many
_WORK_A_THREAD = 1 << 22  # in multiplications
_WORK_A_LOAD = 16  # an element that comes from memory takes as long as this many


class _Run(NamedTuple):
    """The target's pixels along an axis that meet the same taps."""

    pixels: range
    taps: Array
    shifts: Array  # for each tap, where the first pixel reads the source


class _Axis(NamedTuple):
    runs: list[_Run]
    move: int  # in the source, from one pixel of a run to the next

    @property
    def length(self) -> int:
        """Of its longest run."""
        return len(self.runs[0].pixels)

    def reach(self, count: int) -> range:
        """The source's positions that the first `count` pixels of each run read."""
        shifts = np.concatenate([run.shifts for run in self.runs]).tolist() or [0]
        return range(min(shifts), max(shifts) + (count - 1) * self.move + 1)


def _axes(g: Geometry, is_transposed: bool) -> Iterator[_Axis]:
    for window, padding, size, count in zip(g.windows, g.padding, g.image[2:], g.result[2:]):
        taps = np.arange(window.size)
        shifts = taps * window.dilation - padding
        if not is_transposed:
            yield _Axis([_Run(range(count), taps, shifts)], window.step)
            continue
        runs = []
        for first in range(min(window.step, size)):
            steps, rests = np.divmod(first - shifts, window.step)
            runs.append(_Run(range(first, size, window.step), taps[rests == 0], steps[rests == 0]))
        yield _Axis(runs, 1)


class _Source(NamedTuple):
    """How to copy what a chunk reads into a buffer, where it has zeros around it."""

    slabs: int  # of a sample
    lines: int  # of a slab
    pixels: int  # of a line
    channels: int
    move: int  # in slabs, for each of the target's
    first: int  # the slab that the target's first one starts to read at
    reach: int  # the slabs of a sample in the buffer
    slab_size: int  # in the buffer
    line_starts: Array  # in a slab of the buffer
    spread: Array | None  # the channel that each of the buffer's is a copy of
    spread_channels: int


class _Phase(NamedTuple):
    """One run of each axis. Its tables cover a whole chunk."""

    starts: Array  # of each position in the target, or of each tap in the weights' gradient
    positions: Array  # in the buffer
    taps: Array  # from a position to each tap, and each channel of a group
    tap_count: int
    slabs: int  # of a sample
    positions_a_slab: int


class _Target(NamedTuple):
    sample_size: int
    slab_size: int  # from one slab of a phase to the next
    width: int  # its channels
    group_width: int
    group_channels: int  # in the buffer


class Job:
    """A convolution in chunks, each of which is a few samples or a band of one's slabs."""

    def __init__(self, op: Convolution, threads: int) -> None:
        g, is_transposed = op.geometry, isinstance(op, ConvImage)
        source, target = (g.result, g.image) if is_transposed else (g.image, g.result)
        self._axes = axes = list(_axes(g, is_transposed))
        work = math.prod((*g.result, *g.filter[1:]))
        work += _WORK_A_LOAD * (math.prod(source) + math.prod(target))
        self._threads = max(min(work // _WORK_A_THREAD, threads), 1)
        self._samples, self._slabs = self._chunk_shape(source, target)
        self._chunks = _chunks(target[0], self._samples, axes[0].length, self._slabs)
        self._width, depth = target[1], source[1] // g.groups
        spread = _spread(source[1], self._width, g.groups)
        self._lay_out_source(source, spread)
        self._target_strides = _row_major_strides((target[0], *target[2:], self._width))
        sample_size, slab_size, *_ = self._target_strides
        groups = (self._width // g.groups, depth) if spread is None else (1, 1)
        step = axes[0].runs[0].pixels.step
        self._target = _Target(sample_size, step * slab_size, self._width, *groups)

        channels = np.arange(depth) * (1 if spread is None else self._width)
        every = list(itertools.product(*(axis.runs for axis in axes)))
        self._phases = [self._phase(runs, channels, isinstance(op, ConvFilter)) for runs in every]
        by_axis = _row_major_strides(g.filter[2:])
        numbers = [_offsets([run.taps for run in runs], by_axis) for runs in every]
        self._tap_numbers = np.concatenate(numbers)  # in the order that the phases take them
        self._records = _records([self._source]), _records([self._target]), _records(self._phases)

    def _phase(self, runs: Sequence[_Run], channels: Array, fills_weights: bool) -> _Phase:
        samples = range(self._samples)
        pixels = [runs[0].pixels[: self._slabs], *(run.pixels for run in runs[1:])]
        moves = [np.arange(len(each)) * axis.move for each, axis in zip(pixels, self._axes)]
        shifts = [run.shifts - first for run, first in zip(runs, self._firsts)]
        positions = _offsets([samples, *moves], self._strides)
        taps = _offsets([*shifts, channels], self._strides[1:])
        if fills_weights:
            starts = np.arange(len(taps)) * self._width
        else:
            starts = _offsets([samples, *pixels], self._target_strides)
        sizes = len(runs[0].pixels), math.prod(map(len, pixels[1:]))
        return _Phase(starts, positions, taps, len(taps), *sizes)

    def _chunk_shape(self, source: Shape, target: Shape) -> tuple[int, int]:
        """Its samples, and the slabs of each."""
        first, *others = self._axes
        positions_a_slab = math.prod(axis.length for axis in others)
        slab_size = (math.prod(source[1:]) + math.prod(target[1:])) // first.length
        slabs = max(_CHUNK_ELEMENTS // slab_size, -(-_CHUNK_POSITIONS // positions_a_slab))
        slabs = max(slabs, len(first.reach(1)) // first.move)  # or most of each copy is overlap
        slabs = min(slabs, -(-target[0] * first.length // self._threads))
        bands = -(-first.length // slabs)
        return max(slabs // first.length, 1), -(-first.length // bands)

    def _lay_out_source(self, source: Shape, spread: Array | None) -> None:
        """In a buffer, unless chunks can read it where it is."""
        _, channels, *sizes = source
        reaches = [axis.reach(axis.length) for axis in self._axes]
        spans = [range(min(r.start, 0), max(r.stop, size)) for r, size in zip(reaches, sizes)]
        is_copied = spread is not None or list(map(len, spans)) != sizes
        if is_copied:
            spans[0] = self._axes[0].reach(self._slabs)
        shape = (self._samples, *map(len, spans), channels if spread is None else len(spread))
        self._strides = strides = _row_major_strides(shape)
        self._buffer_size = math.prod(shape) if is_copied else 0
        self._firsts = [span.start for span in spans]
        inside = [np.arange(size) - span.start for size, span in zip(sizes[1:], spans[1:])]
        lines = _offsets([*inside[:-1], *(last[:1] for last in inside[-1:])], strides[2:])
        self._source = _Source(
            sizes[0], len(lines), math.prod(sizes[1:]) // len(lines), channels, self._axes[0].move,
            spans[0].start, len(spans[0]), strides[1], lines, spread, shape[-1],
        )  # fmt: skip

    def fill(self, source: Array, by_tap: Array, target: Array) -> None:
        weights = np.ascontiguousarray(by_tap[self._tap_numbers])
        self._run("fill_target", source, weights, itertools.repeat(target))

    def weights(self, source: Array, target: Array) -> Array:
        """The gradient of the weights that `fill` takes, from that of its target."""
        shape = self._phases[0].tap_count, self._width
        return self._summed("fill_weights", source, target, shape)

    def _summed(self, name: str, source: Array, target: Array, shape: Shape) -> Array:
        """Each thread has a total of its own."""
        parts = np.empty((min(self._threads, len(self._chunks)), *shape), np.float32)
        self._run(name, source, target, parts)
        return functools.reduce(np.add, parts)

    def _run(self, name: str, source: Array, other: Array, outs: Iterable[Array]) -> None:
        function = getattr(_library(), name)

        def run(task: tuple[slice, Array]) -> None:
            chunks, out = self._chunks[task[0]], task[1]
            buffer = np.zeros(self._buffer_size, np.float32) if self._buffer_size else None
            words = (*self._records, len(self._phases), chunks, len(chunks), buffer)
            function(*map(ctypes.c_int64, map(_word, (*words, source, other, out))))

        list(in_parallel(run, list(zip(shares(len(self._chunks), self._threads), outs))))


def _spread(channels: int, width: int, groups: int) -> Array | None:
    """For groups too narrow to fill a vector: copies of the source's channels that line up with
    the target's, so that each of those is a group of its own.
    """
    depth, group_width = channels // groups, width // groups
    if groups == 1 or group_width > 3 or depth == group_width == 1:
        return None
    return _offsets([range(depth), np.arange(width) // group_width], (1, depth))


def _chunks(batch: int, samples: int, count: int, slabs: int) -> Array:
    """Rows of: the first sample, how many, the first slab, and how many at most."""
    corners = itertools.product(range(0, batch, samples), range(0, count, slabs))
    return np.array([(n, min(samples, batch - n), slab, slabs) for n, slab in corners], np.int64)


def _row_major_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _offsets(indices: Sequence[Array | range], strides: Shape) -> Array:
    """The offset of every combination of the axes' indices."""
    offsets: list[Any] = [
        np.asarray(index, np.int64) * stride for index, stride in zip(indices, strides)
    ]
    return np.ravel(functools.reduce(np.add.outer, offsets, np.zeros((), np.int64)))


def _word(field: int | Array | None) -> int:
    return field.ctypes.data if isinstance(field, np.ndarray) else field or 0


def _records(rows: Sequence[Sequence[int | Array | None]]) -> Array:
    """As C structures, which point into the rows' arrays."""
    return np.array([[*map(_word, row)] for row in rows], np.int64)


@functools.cache
def _library() -> ctypes.CDLL:
    return compiler.load(team.source("vectors.h", "convolution.h", "winograd.h"))
