"""Activations that ONNX has an operator for. The others are written as their formulas."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from singe import Tensor
from singe._types import dtypes
from singe.nn import functional as F
from singe.nn._functions.activation import _gelu
from singe.record.onnx._export.rules.registry import writes
from singe.record.onnx._export.sizes import is_same

if TYPE_CHECKING:
    from singe.record.onnx._export.graph import Graph


def _operator(graph: Graph, op_type: str, x: Tensor, **attributes: Any) -> Any:
    """onnxruntime has these in neither float64 nor integers."""
    is_plain = all(type(each) in (int, float, str) for each in attributes.values())
    if not (is_plain and x.is_floating_point() and x.dtype is not dtypes.float64):
        return NotImplemented
    attributes = {k: v if isinstance(v, str) else float(v) for k, v in attributes.items()}
    return graph.add(op_type, x, **attributes)


@writes(_gelu)
def _gaussian(graph: Graph, x: Tensor, *, is_exact: bool) -> Any:
    return _operator(graph, "Gelu", x, approximate="none" if is_exact else "tanh")


@writes(F.leaky_relu)
def _leaky(graph: Graph, input: Tensor, negative_slope: Any = 0.01, inplace: bool = False) -> Any:
    if isinstance(negative_slope, Tensor) and negative_slope.dtype is input.dtype:
        return graph.add("PRelu", input, negative_slope)
    return _operator(graph, "LeakyRelu", input, alpha=negative_slope)


@writes(F.hardtanh)
def _clip(
    graph: Graph, input: Tensor, min_val: Any = -1.0, max_val: Any = 1.0, inplace: bool = False
) -> Any:
    if not input.is_floating_point() or Tensor in (type(min_val), type(max_val)):
        return NotImplemented
    return graph.add("Clip", input, *(graph.scalar(x, input.dtype) for x in (min_val, max_val)))


@writes(F.elu)
def _elu(graph: Graph, input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Any:
    return _operator(graph, "Elu", input, alpha=alpha)


@writes(F.selu)
def _selu(graph: Graph, input: Tensor, inplace: bool = False) -> Any:
    return _operator(graph, "Selu", input)


@writes(F.softplus)
def _softplus(graph: Graph, input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Any:
    is_usual = is_same(beta, 1) and is_same(threshold, 20)
    return _operator(graph, "Softplus", input) if is_usual else NotImplemented


@writes(F.hardsigmoid)
def _hardsigmoid(graph: Graph, input: Tensor, inplace: bool = False) -> Any:
    return _operator(graph, "HardSigmoid", input, alpha=1 / 6, beta=0.5)


@writes(F.hardswish)
def _hardswish(graph: Graph, input: Tensor, inplace: bool = False) -> Any:
    return _operator(graph, "HardSwish", input)
