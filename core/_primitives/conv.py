"""Convolution in any number of dimensions, and its two transposes.

Image, filter and result are tied by one bilinear form. Each op finds one of the three from the
other two, so each is the gradient of the others.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from singe._engine.dispatch import apply
from singe._engine.op import Call, Op
from singe._primitives.base import Array
from singe._primitives.slices import Paste, Slice
from singe._primitives.static import static
from singe._primitives.windows import OverlapAdd, Windows
from singe._threads import in_parallel, matmul
from singe._types import dtypes
from singe._types.errors import DtypeError, ShapeError
from singe._types.layout import Span
from singe._types.shape import Shape
from singe._types.spec import Spec

if TYPE_CHECKING:
    from singe._tensor import Tensor

_CHUNK_BYTES = 4 << 20  # of patches at a time, so that they are still in cache for the product


@static
class Geometry:
    """The shapes of the image (N, C, ...) and the filter (K, C / groups, ...), and how it moves."""

    image: Shape
    filter: Shape
    stride: Shape
    padding: Shape
    dilation: Shape
    groups: int

    @property
    def windows(self) -> list[Windows]:
        moves = zip(self.filter[2:], self.stride, self.dilation)
        return [Windows(axis, *move) for axis, move in enumerate(moves, start=2)]

    @property
    def padded(self) -> Shape:
        return (*self.image[:2], *(n + 2 * p for n, p in zip(self.image[2:], self.padding)))

    @property
    def interior(self) -> Slice:
        """The image within the padded image."""
        return Slice(tuple(map(Span, (0, 0, *self.padding), self.image)))

    @property
    def result(self) -> Shape:
        counts = ((self.padded[w.axis] - w.span) // w.step + 1 for w in self.windows)
        return (self.image[0], self.filter[0], *counts)

    @property
    def patch_elements(self) -> int:
        """In all the patches that the filters meet."""
        return math.prod((*self.image[:2], *self.result[2:], *self.filter[2:]))

    def check(self) -> None:
        if min(*self.stride, *self.dilation, self.groups) < 1 or min(self.padding) < 0:
            raise ShapeError("stride, dilation and groups must be positive, and padding at least 0")
        if self.filter[0] % self.groups:
            raise ShapeError(f"{self.filter[0]} filters don't divide into {self.groups} groups")
        if self.image[1] != self.filter[1] * self.groups:
            expected = self.filter[1] * self.groups
            raise ShapeError(f"the weight takes {expected} channels, not {self.image[1]}")
        if min(self.result[2:]) < 1 or min(self.filter[2:]) < 1:
            spans = tuple(w.span for w in self.windows)
            raise ShapeError(
                f"a kernel that spans {spans} doesn't fit the padded {self.padded[2:]}"
            )


@static
class Convolution(Op):
    """In NumPy, patches (groups, positions, taps x channels) meet the filter in one product."""

    geometry: Geometry

    @property
    def name(self) -> str:
        return f"conv{len(self.geometry.stride)}d"

    @property
    def shape(self) -> Shape:
        raise NotImplementedError

    def infer(self, a: Spec, b: Spec) -> Spec:
        self.geometry.check()
        if a.dtype != b.dtype or not a.dtype.is_floating_point:
            raise DtypeError("they must have one float dtype; cast with .to(dtype)")
        return a.like(self.shape)

    def compute(self, call: Call, a: Array, b: Array, out: Array | None = None) -> Array:
        """`out`, if given, has its channels last in memory."""
        dtype = dtypes.wide(a.dtype)
        if out is not None and out.dtype == dtype:
            result = out
        else:
            result = _channels_last_empty(self.shape, dtype)
        if result.size and a.size and b.size:
            self._fill(result, a, b)
        else:
            result[...] = 0
        if out is not None and out is not result:
            out[...] = result
        return result

    def _fill(self, out: Array, a: Array, b: Array) -> None:
        raise NotImplementedError

    def decompose(self, a: Tensor, b: Tensor) -> Tensor:
        if a.dtype in dtypes.HALVES:  # a library may have float32, as cuDNN does on any card
            return apply(self, a.float(), b.float()).to(a.dtype)
        return self._by_products(a, b)

    def _by_products(self, a: Tensor, b: Tensor, /) -> Tensor:
        raise NotImplementedError

    def saves(self, position: int) -> Sequence[int]:
        return (1 - position,)

    def _by_chunk(self, function: Callable[[slice], Array | None]) -> Iterator[Any]:
        """The results of `function` on parts of the batch, in order."""
        g = self.geometry
        sample_bytes = 4 * math.prod((*g.result[2:], *g.filter[1:], g.groups))
        count = max(1, _CHUNK_BYTES // max(sample_bytes, 1))
        chunks = [slice(start, start + count) for start in range(0, g.image[0], count)]
        return in_parallel(np.errstate(all="ignore")(function), chunks)

    def _patches(self, image: Array) -> Array:
        g, rank = self.geometry, len(self.geometry.stride)
        padded = np.ascontiguousarray(_channels_last(image))
        if any(g.padding):
            padded = np.pad(padded, [(0, 0), *((p, p) for p in g.padding), (0, 0)])
        batch, *spatial, channel = padded.strides
        moves = [s * step for s, step in zip(spatial, g.stride)]
        taps = [s * dilation for s, dilation in zip(spatial, g.dilation)]
        shape = (g.groups, len(image), *g.result[2:], *g.filter[2:], g.filter[1])
        strides = (channel * g.filter[1], batch, *moves, *taps, channel)
        patches = np.lib.stride_tricks.as_strided(padded, shape, strides)
        return patches.reshape(g.groups, math.prod(shape[1 : rank + 2]), math.prod(g.filter[1:]))

    def _filter_rows(self, weight: Array) -> Array:
        g = self.geometry
        rows = (g.groups, g.filter[0] // g.groups, math.prod(g.filter[1:]))
        return _channels_last(weight).reshape(rows)

    def _result_rows(self, result: Array) -> Array:
        g = self.geometry
        return _channels_last(result).reshape(-1, g.groups, g.filter[0] // g.groups).swapaxes(0, 1)

    def _patch_tensor(self, image: Tensor) -> Tensor:
        """(N, groups, channels x taps, positions), from views alone."""
        g, rank = self.geometry, len(self.geometry.stride)
        patches = apply(Paste(g.interior), image.new_zeros(g.padded), image)
        for windows in g.windows:
            patches = apply(windows, patches)
        patches = patches.permute(0, 1, *range(rank + 2, 2 * rank + 2), *range(2, rank + 2))
        return patches.reshape(
            g.image[0], g.groups, math.prod(g.filter[1:]), math.prod(g.result[2:])
        )

    def _grouped(self, tensor: Tensor, axis: int) -> Tensor:
        """A filter as (groups, K / groups, rest), or a result as (N, groups, K / groups, rest)."""
        groups = self.geometry.groups
        return tensor.flatten(axis + 1).unflatten(axis, (groups, tensor.shape[axis] // groups))


def _channels_last(array: Array) -> Array:
    return np.moveaxis(array, 1, -1).astype(dtypes.wide(array.dtype), copy=False)


def _channels_last_empty(shape: Shape, dtype: dtypes.Dtype) -> Array:
    return np.moveaxis(np.empty((shape[0], *shape[2:], shape[1]), dtype), -1, 1)


class Conv(Convolution):
    """The result, from the image and the filter."""

    @property
    def shape(self) -> Shape:
        return self.geometry.result

    def _fill(self, result: Array, image: Array, weight: Array) -> None:
        rows = self._filter_rows(weight)

        def fill(chunk: slice) -> None:
            matmul(self._patches(image[chunk]), rows.mT, out=self._result_rows(result[chunk]))

        list(self._by_chunk(fill))

    def _by_products(self, image: Tensor, weight: Tensor) -> Tensor:
        return (self._grouped(weight, 0) @ self._patch_tensor(image)).reshape(self.shape)

    def gradient(self, position: int, grad: Tensor, out: Tensor, *inputs: Tensor) -> Tensor:
        image, weight = inputs
        if position == 0:
            return apply(ConvImage(self.geometry), grad, weight)
        return apply(ConvFilter(self.geometry), image, grad)


class ConvImage(Convolution):
    """The image, from the result and the filter: a transposed convolution."""

    @property
    def name(self) -> str:
        return f"conv_transpose{len(self.geometry.stride)}d"

    @property
    def shape(self) -> Shape:
        return self.geometry.image

    def _fill(self, image: Array, result: Array, weight: Array) -> None:
        g = self.geometry
        by_tap = self._filter_rows(weight).reshape(
            g.groups, g.filter[0] // g.groups, -1, g.filter[1]
        )
        by_tap = np.ascontiguousarray(np.moveaxis(by_tap, 2, 0))

        def fill(chunk: slice) -> None:
            count, rows = len(image[chunk]), self._result_rows(result[chunk])
            target = np.zeros((g.groups, count, *g.padded[2:], g.filter[1]), image.dtype)
            for tap, matrix in zip(np.ndindex(g.filter[2:]), by_tap):
                moves = zip(tap, g.dilation, g.result[2:], g.stride)
                under = target[:, :, *(slice(t * d, t * d + n * s, s) for t, d, n, s in moves)]
                under += matmul(rows, matrix).reshape(under.shape)
            padded = np.moveaxis(target, (0, -1), (1, 2)).reshape(count, *g.padded[1:])
            image[chunk] = padded[:, *g.interior.slices[1:]]

        list(self._by_chunk(fill))

    def _by_products(self, result: Tensor, weight: Tensor) -> Tensor:
        g, rank = self.geometry, len(self.geometry.stride)
        patches = self._grouped(weight, 0).mT @ self._grouped(result, 1)
        patches = patches.reshape(*g.image[:2], *g.filter[2:], *g.result[2:])
        padded = patches.permute(0, 1, *range(rank + 2, 2 * rank + 2), *range(2, rank + 2))
        for windows in reversed(g.windows):
            padded = apply(OverlapAdd(windows, g.padded[windows.axis]), padded)
        return apply(g.interior, padded)

    def gradient(self, position: int, grad: Tensor, out: Tensor, *inputs: Tensor) -> Tensor:
        result, weight = inputs
        if position == 0:
            return apply(Conv(self.geometry), grad, weight)
        return apply(ConvFilter(self.geometry), grad, result)


class ConvFilter(Convolution):
    """The filter, from the image and the result."""

    @property
    def name(self) -> str:
        return f"conv{len(self.geometry.stride)}d_weight"

    @property
    def shape(self) -> Shape:
        return self.geometry.filter

    def _fill(self, weight: Array, image: Array, result: Array) -> None:
        def share(chunk: slice) -> Array:
            return matmul(self._result_rows(result[chunk]).mT, self._patches(image[chunk]))

        self._filter_rows(weight)[...] = sum(self._by_chunk(share))

    def _by_products(self, image: Tensor, result: Tensor) -> Tensor:
        return (self._grouped(result, 1) @ self._patch_tensor(image).mT).sum(0).reshape(self.shape)

    def gradient(self, position: int, grad: Tensor, out: Tensor, *inputs: Tensor) -> Tensor:
        image, result = inputs
        if position == 0:
            return apply(ConvImage(self.geometry), result, grad)
        return apply(Conv(self.geometry), image, grad)
