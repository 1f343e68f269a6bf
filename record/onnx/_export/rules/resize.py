"""Interpolation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import singe
from singe import Tensor
from singe._engine.dispatch import apply
from singe._primitives.static import static
from singe._types import dtypes
from singe._types.shape import Shape
from singe._types.spec import Spec
from singe.nn import functional as F
from singe.nn._functions import interpolation
from singe.record.onnx._export.nodes import Layer
from singe.record.onnx._export.rules.registry import writes
from singe.record.onnx._export.sizes import is_static

if TYPE_CHECKING:
    from singe.record.onnx._export.graph import Graph

_MODES = {"linear": "linear", "bilinear": "linear", "trilinear": "linear", "bicubic": "cubic"}


@static
class Resize(Layer):
    """Its fields are the arguments of `interpolation.resize`."""

    sizes: Shape
    factors: tuple[float, ...] | None
    mode: str
    align_corners: bool
    antialias: bool

    def infer(self, x: Spec) -> Spec:
        return x.like((*x.shape[:2], *self.sizes))

    def decompose(self, x: Tensor) -> list[Tensor]:
        original = interpolation.resize.__wrapped__  # type: ignore[attr-defined]
        return [
            original(x, self.sizes, self.factors, self.mode, self.align_corners, self.antialias)
        ]


def resize(
    x: Tensor, sizes: Shape, factors: Sequence[float] | None, mode: str, *flags: bool
) -> Tensor:
    """The stand-in for `interpolation.resize`."""
    steps = (
        [1 / each for each in factors] if factors else [n / m for n, m in zip(x.shape[2:], sizes)]
    )
    is_whole = is_static(steps) and all((1 / step).is_integer() for step in steps)
    if mode.startswith("nearest") and not is_whole:
        # Which pixel is nearest turns on the rounding, in which runtimes differ.
        for axis, (new, step) in enumerate(zip(sizes, steps), 2):
            places = singe.arange(new, device=x.device).float() + 0.5 * (mode == "nearest-exact")
            x = x.index_select(axis, (places * step).long().clamp(max=x.shape[axis] - 1))
        return x
    return apply(Resize(sizes, tuple(factors) if factors else None, mode, *flags), x)


@writes(Resize)
def _resize(graph: Graph, op: Resize, x: Tensor) -> Any:
    is_nearest = op.mode.startswith("nearest")
    is_smooth = op.mode in _MODES and x.is_floating_point() and x.dtype is not dtypes.float64
    if not (is_nearest or is_smooth) or (op.antialias and (graph.opset < 18 or op.align_corners)):
        return NotImplemented
    attributes: dict[str, Any] = {
        "mode": _MODES.get(op.mode, "nearest"),
        "coordinate_transformation_mode": "align_corners" if op.align_corners else "half_pixel",
    }
    if is_nearest:
        attributes |= {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    if op.antialias:
        attributes |= {"antialias": 1, "cubic_coeff_a": -0.5, "exclude_outside": 1}
    if op.factors is None:
        sizes = graph.sizes(graph.call.output.shape)
        return graph.add("Resize", x, None, None, sizes, **attributes)
    scales = graph.constant(np.array([1, 1, *op.factors], np.float32))
    return graph.add("Resize", x, None, scales, **attributes)


@writes(F.grid_sample)
def _grid_sample(
    graph: Graph,
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Any:
    if input.ndim != 4 or mode == "bicubic" or input.dtype is not grid.dtype:
        return NotImplemented
    mode = mode.removeprefix("bi") if graph.opset >= 20 else mode
    options = {"padding_mode": padding_mode, "align_corners": int(bool(align_corners))}
    return graph.add("GridSample", input, grid, mode=mode, **options)
