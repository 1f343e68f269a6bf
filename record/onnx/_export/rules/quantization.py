"""Quantized weights, and the rounding that a model was trained with."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import ml_dtypes
import numpy as np

import singe
from singe import Tensor
from singe._engine.dispatch import apply, value_of
from singe._primitives.static import static
from singe._types import dtypes
from singe._types.shape import Shape
from singe._types.spec import Spec
from singe.nn import functional as F
from singe.quantization import _fake, _weights
from singe.quantization._arithmetic import calibrated, dequantized, restored, rounded, unpacked
from singe.quantization._format import Format
from singe.record.onnx._export.nodes import Layer, Traced
from singe.record.onnx._export.rules.registry import rewrites, writes
from singe.record.onnx._export.sizes import is_static

if TYPE_CHECKING:
    from singe.record.onnx._export.graph import Graph

_BLOCKS_AND_INT4 = 21  # the opset that has them


@rewrites(_weights._linear)
def _linear(x: Tensor, *operands: Any, format: Format, shape: Shape, method: str) -> Tensor:
    """onnxruntime rounds `x` to int8 in a MatMul. So it gets one only where singe rounds too."""
    *parts, bias = operands
    weight = dequantized(*parts, format=format, shape=shape).to(x.dtype)
    if method != "integers":
        return F.linear(x, weight, bias)
    return x @ weight.T if bias is None else x @ weight.T + bias


def _grouping(graph: Graph, format: Format, shape: Shape) -> dict[str, int]:
    """The attributes that say which elements share a scale."""
    if format.block_size is None:
        return {} if format.axis is None else {"axis": format.axis}
    if graph.opset < _BLOCKS_AND_INT4 or not is_static(shape[-1]):
        raise NotImplementedError
    return {"axis": len(shape) - 1, "block_size": min(format.block_size, shape[-1])}


def _is_stored(x: Tensor | None) -> bool:
    return x is None or not isinstance(value := value_of(x), Traced) or value.is_constant


def _parameter(graph: Graph, x: Tensor | None, format: Format) -> Any:
    """A scale or a zero point. For an axis, ONNX takes a vector."""
    if x is None or format.axis is None:
        return x
    if _is_stored(x):
        return graph.stored_as(x, lambda x: x.detach().numpy().ravel())
    return graph.add("Reshape", x, graph.sizes([-1]))


@writes(dequantized)
def _dequantize(
    graph: Graph,
    values: Tensor,
    scale: Tensor,
    zero_point: Tensor | None,
    *,
    format: Format,
    shape: Shape,
) -> Any:
    is_half = scale.dtype in dtypes.HALVES and graph.opset >= 19
    if not (scale.dtype is dtypes.float32 or is_half):
        return NotImplemented
    grouping, steps = _grouping(graph, format, shape), _parameter(graph, scale, format)
    if not format.is_packed:
        zero = _parameter(graph, zero_point, format)
        return graph.add("DequantizeLinear", values, steps, zero, **grouping)
    if graph.opset < _BLOCKS_AND_INT4 or not (_is_stored(values) and _is_stored(zero_point)):
        return NotImplemented
    integers = graph.stored_as(values, lambda x: _as_int4(unpacked(x, format, shape)))
    if zero_point is None:
        return graph.add("DequantizeLinear", integers, steps, **grouping)
    zero = graph.stored_as(
        zero_point, lambda x: _as_int4(x if format.axis is None else x.flatten())
    )
    return graph.add("DequantizeLinear", integers, steps, zero, **grouping)


def _as_int4(integers: Tensor) -> np.ndarray:
    return integers.numpy().astype(ml_dtypes.int4)


@static
class RoundTrip(Layer):
    """From x, a scale and an int8 zero point: the floats of the nearest int8."""

    format: Format

    def infer(self, x: Spec, scale: Spec, zero_point: Spec) -> Spec:
        return x

    def decompose(self, x: Tensor, scale: Tensor, zero_point: Tensor) -> Sequence[Tensor]:
        integers = rounded(x, scale, zero_point, self.format).clamp(-128, 127)
        return [restored(integers, scale, zero_point, self.format)]


@writes(RoundTrip)
def _round_trip(graph: Graph, op: RoundTrip, x: Tensor, *parameters: Tensor) -> str:
    names = [_parameter(graph, each, op.format) for each in parameters]
    grouping = _grouping(graph, op.format, x.shape)
    integers = graph.add("QuantizeLinear", x, *names, **grouping)
    return graph.add("DequantizeLinear", integers, *names, **grouping)


@rewrites(_fake.round_trip)
def _rounded_weight(x: Tensor, *, format: Format) -> Tensor:
    if format.is_packed or x.dtype is not dtypes.float32:
        return NotImplemented
    scale, zero_point = calibrated(x, format)
    zero_point = singe.zeros_like(scale).char() if zero_point is None else zero_point
    return apply(RoundTrip(format), x, scale, zero_point)


@rewrites(_fake.between_bounds)
def _rounded_activation(x: Tensor, low: Tensor, high: Tensor, *, steps: int) -> Tensor:
    """ONNX rounds a half to even, and singe rounds it up."""
    if steps != 255 or x.dtype is not dtypes.float32 or not (_is_stored(low) and _is_stored(high)):
        return NotImplemented
    if not (low < high).all():
        return NotImplemented
    width, below = _fake._nudged(low, high, steps)
    axis, shape = (x.ndim - 1, (-1,)) if width.numel() > 1 else (None, ())
    parameters = (each.view(shape) for each in (width / steps, (below - 128).char()))
    return apply(RoundTrip(Format("affine", "int8", axis)), x, *parameters)
