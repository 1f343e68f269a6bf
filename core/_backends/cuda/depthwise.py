"""Depthwise convolution, by the kernels of depthwise.h.

cuDNN's would be compiled for each shape in turn, which takes up to a second for each. These compile
side by side, and serve every batch and image size.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from singe._backends.cuda.algorithm import Algorithm
from singe._backends.cuda.handwritten import Handwritten
from singe._backends.cuda.kernels import Kernels
from singe._codegen.body import c_type
from singe._engine.op import Call
from singe._planner.schedule import Place
from singe._primitives.conv import Conv, ConvFilter, ConvImage, Convolution, Geometry
from singe._types.shape import Shape

_THREADS = 256
_SIDE_BY_SIDE = 8  # elements of the filter whose parts one block adds up
_MOST_SLAB = 32  # vectors of channels that neighbouring threads take, before the next row
_FEWEST_TILES_A_PART = 8  # or the parts would be more to move than the images
_THREADS_A_MULTIPROCESSOR = 512
# Where each op has the image, the result and the filter, among its operands and its output.
_POSITIONS = {Conv: (0, 2, 1), ConvImage: (2, 0, 1), ConvFilter: (0, 1, 2)}


def depthwise(call: Call, places: Sequence[Place], kernels: Kernels) -> Algorithm:
    op = call.op
    assert isinstance(op, Convolution)
    geometry, split = op.geometry, _Split(op, kernels.driver.multiprocessors)
    types = {"Element": c_type(call.output.dtype)}
    module = Handwritten(["depthwise.h"], types, _constants(geometry, split))
    launches = [(module.kernel(name, kernels, resident=2), n) for name, n in split.blocks().items()]

    def enqueue(addresses: Sequence[int], workspace: int, stream: Any) -> None:
        image, result, weight = (addresses[position] for position in _POSITIONS[type(op)])
        words = [image, *_in_3d(geometry.image[2:]), result, *_in_3d(geometry.result[2:])]
        words += [weight, workspace, split.tiles_a_row, split.tiles, split.parts]
        for kernel, blocks in launches:
            kernel(blocks, _THREADS, words, stream)

    parts = split.parts if isinstance(op, ConvFilter) else 0
    return Algorithm(0, 4 * parts * math.prod(geometry.filter), enqueue)


class _Split:
    """How the work is divided among threads. The header explains the names."""

    def __init__(self, op: Convolution, multiprocessors: int) -> None:
        self._op, geometry = op, op.geometry
        stride, dilation, taps = geometry.stride[-1], geometry.dilation[-1], geometry.filter[-1]
        self.width = math.gcd(geometry.groups, 4 if taps < 12 else 2)
        self._vectors = geometry.groups // self.width
        self.slab = max(n for n in range(1, _MOST_SLAB + 1) if self._vectors % n == 0)
        if isinstance(op, ConvImage):
            batch, _, *outer, length = geometry.image
            length += geometry.padding[-1] % stride
            sizes = (8, 7) if stride == 1 else (stride * -(-8 // stride),)
        else:
            batch, _, *outer, length = geometry.result
            sizes = (8, 7) if stride == 1 else (4,)
        # Long rows waste little either way, so that new lengths find their kernel compiled.
        self.tile = min(sizes, key=lambda size: -length % size if length < 64 else 0)
        self.tiles_a_row = -(-length // (self.tile * dilation)) * dilation
        self.tiles = batch * math.prod(outer) * self.tiles_a_row
        self._threads_a_part = self._vectors * math.prod(geometry.filter[2:-1])
        to_fill = multiprocessors * _THREADS_A_MULTIPROCESSOR // self._threads_a_part
        self.parts = max(1, min(to_fill, self.tiles // _FEWEST_TILES_A_PART))

    def blocks(self) -> dict[str, int]:
        """For each of the header's functions that the op needs, in order."""
        if isinstance(self._op, ConvFilter):
            return {
                "partials": -(-self.parts * self._threads_a_part // _THREADS),
                "filter": -(-math.prod(self._op.geometry.filter) // _SIDE_BY_SIDE),
            }
        function = "image" if isinstance(self._op, ConvImage) else "result"
        return {function: -(-self.tiles * self._vectors // _THREADS)}


def _in_3d(sizes: Shape, fill: int = 1) -> Shape:
    return (fill,) * (3 - len(sizes)) + sizes


def _constants(geometry: Geometry, split: _Split) -> dict[str, int]:
    by_axis = {
        "TAPS": _in_3d(geometry.filter[2:]),
        "STRIDE": _in_3d(geometry.stride),
        "PADDING": _in_3d(geometry.padding, 0),
        "DILATION": _in_3d(geometry.dilation),
    }
    return {
        "THREADS": _THREADS,
        "SIDE_BY_SIDE": _SIDE_BY_SIDE,
        "CHANNELS": geometry.groups,
        "WIDTH": split.width,
        "SLAB": split.slab,
        "TILE": split.tile,
        "HAS_DEPTH": len(geometry.stride) == 3,
        **{f"{axis}_{name}": n for name, sizes in by_axis.items() for axis, n in zip("ZYX", sizes)},
    }
