"""Interpolation."""

from __future__ import annotations

import inspect
import math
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
from singe.record.onnx._operators import resize as imported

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
        original = inspect.unwrap(interpolation.resize)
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
    scales = op.factors and (1, 1, *op.factors)
    if scales and any(1 < each < 1.5 for each in scales):
        follows_scale = op.mode == "bicubic" and not op.antialias
        return _slightly_enlarged(graph, x, scales, attributes, follows_scale)
    return _resized(graph, x, scales, attributes)


def _slightly_enlarged(
    graph: Graph, x: Tensor, scales: Sequence[float], attributes: Any, follows_scale: bool
) -> str:
    """An axis may keep its size. singe then copies it, unless the mode `follows_scale`."""
    data, raised = graph.name(x), graph.constant(_rounded_up(scales))
    if follows_scale:  # onnxruntime doesn't if no axis grows, so one is made to
        most, pads = max(scales), [0] * (2 * x.ndim)
        pads[x.ndim + scales.index(most)] = math.ceil(1 / (most - 1))
        data = graph.add("Pad", x, graph.sizes(pads), mode="edge")
    else:
        is_kept = graph.add("Equal", graph.sizes(x.shape), graph.sizes(graph.call.output.shape))
        raised = graph.add("Where", is_kept, graph.scalar(1, dtypes.float32), raised)
    return _cut_to_size(graph, graph.add("Resize", data, None, raised, **attributes))


def _is_exact(scale: float) -> bool:
    """Whether its product with a size is the same in float32, which ONNX uses, as in float64."""
    return (scale * 256.0).is_integer()


def _resized(graph: Graph, x: Tensor, scales: Sequence[float] | None, attributes: Any) -> str:
    if not scales:
        return graph.add(
            "Resize", x, None, None, graph.sizes(graph.call.output.shape), **attributes
        )
    result = graph.add("Resize", x, None, graph.constant(_rounded_up(scales)), **attributes)
    return result if all(map(_is_exact, scales)) else _cut_to_size(graph, result)


def _rounded_up(scales: Sequence[float]) -> np.ndarray:
    """In float32. They give enough elements, and at some sizes one too many."""
    rounded = np.array(scales, np.float32)
    return np.where(rounded < scales, np.nextafter(rounded, np.float32(np.inf)), rounded)


def _cut_to_size(graph: Graph, result: str) -> str:
    shape = graph.call.output.shape
    return graph.add("Slice", result, graph.sizes([0] * len(shape)), graph.sizes(shape))


@static
class ImportedResize(Layer):
    """A node of a model from `load_onnx`, which is written as it was read."""

    shape: Shape
    scales: tuple[float, ...] | None
    attributes: tuple[tuple[str, Any], ...]

    def infer(self, x: Spec) -> Spec:
        return x.like(self.shape)

    def decompose(self, x: Tensor) -> list[Tensor]:
        original, sizes = inspect.unwrap(imported.resize), None if self.scales else self.shape
        return [original(x, None, self.scales, sizes, **dict(self.attributes))]


def imported_resize(
    x: Tensor,
    roi: Any = None,
    scales: Any = None,
    sizes: Any = None,
    *,
    axes: Any = None,
    **attributes: Any,
) -> Any:
    """The stand-in for the importer's operator."""
    transformation = attributes.get("coordinate_transformation_mode", "")
    is_stretched = attributes.pop("keep_aspect_ratio_policy", "stretch") == "stretch"
    if transformation.startswith("tf_") or not (is_stretched and all(map(_is_exact, scales or ()))):
        return NotImplemented
    shape, factors = list(x.shape), [1.0] * x.ndim
    for axis, given in zip(axes or range(x.ndim), scales or sizes, strict=True):
        shape[axis], factors[axis] = math.floor(shape[axis] * given) if scales else given, given
    op = ImportedResize(tuple(shape), tuple(factors) if scales else None, (*attributes.items(),))
    return apply(op, x)


@writes(ImportedResize)
def _imported_resize(graph: Graph, op: ImportedResize, x: Tensor) -> Any:
    attributes = {name: value for name, value in op.attributes if name != "antialias" or value}
    is_new = "antialias" in attributes or "half_pixel_symmetric" in attributes.values()
    if (is_new and graph.opset < 19) or not x.is_floating_point():
        return NotImplemented
    return _resized(graph, x, op.scales, attributes)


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
