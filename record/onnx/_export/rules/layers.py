"""Products, convolutions, pooling and norms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from singe import Tensor
from singe._ops.arguments import per_axis
from singe._ops.products import _matmul
from singe._primitives.conv import Conv, ConvImage, Geometry
from singe._primitives.determinants import Det
from singe._primitives.matmul import Matmul
from singe._types import dtypes
from singe._types.dtypes import Dtype
from singe._types.shape import Shape
from singe.nn._functions.adaptive import _block_means
from singe.nn._functions.averaging import _avg_pool
from singe.nn._functions.conv import _conv, _conv_transpose, same_padding
from singe.nn._functions.linear import _linear
from singe.nn._functions.norm import _layer_norm, _running_norm
from singe.nn._functions.pooling import _max_pool
from singe.nn._functions.sample_norm import _group_norm
from singe.nn._functions.windows import Pool
from singe.record.onnx._export.rules.elementwise import computable
from singe.record.onnx._export.rules.registry import writes
from singe.record.onnx._export.rules.structure import reshaped
from singe.record.onnx._export.sizes import is_same, is_static

if TYPE_CHECKING:
    from singe.record.onnx._export.graph import Graph


def _are_native(x: Tensor, *others: Tensor | None) -> bool:
    """Whether they have one dtype, in which onnxruntime has kernels for layers."""
    is_shared = all(each is None or each.dtype is x.dtype for each in others)
    return is_shared and x.is_floating_point() and x.dtype is not dtypes.float64


@writes(_matmul)
def _product(graph: Graph, a: Tensor, b: Tensor) -> str:
    dtype = computable(a.dtype)
    result = graph.add("MatMul", graph.cast(a, dtype), graph.cast(b, dtype))
    return graph.converted(result, dtype, a.dtype)


@writes(Matmul)
def _product_of_one_rank(graph: Graph, op: Matmul, a: Tensor, b: Tensor) -> str:
    return _product(graph, a, b)


@writes(Det)
def _determinant(graph: Graph, op: Det, x: Tensor) -> str:
    return graph.add("Det", x)


@writes(_linear)
def _affine(graph: Graph, x: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
    if weight.ndim != 2 or not x.is_floating_point():
        return NotImplemented
    # onnxruntime would round x to int8 in a MatMul by a dequantized weight.
    is_quantized = graph.operator_of(weight) == "DequantizeLinear"
    if (x.ndim == 2 or is_quantized) and (bias is None or bias.ndim == 1):
        rows, shape = math.prod(x.shape[:-1]), graph.call.output.shape
        matrix = reshaped(graph, x, x.shape, (rows, x.shape[-1]))
        product = graph.add("Gemm", matrix, weight, bias, transB=1)
        return reshaped(graph, product, (rows, shape[-1]), shape)
    product = graph.add("MatMul", x, graph.add("Transpose", weight, perm=[1, 0]))
    return product if bias is None else graph.add("Add", product, bias)


def _moves(kernel: Shape, stride: Shape, dilation: Shape, pads: Sequence[int]) -> dict[str, Any]:
    """The attributes of an operator that slides a window."""
    if not is_static(stride, dilation, pads):
        raise NotImplementedError
    fixed = kernel if is_static(kernel) else None
    return {"kernel_shape": fixed, "strides": stride, "dilations": dilation, "pads": pads}


@writes(_conv)
def _convolution(
    graph: Graph,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    *,
    rank: int,
    spacing: Any,
    groups: int,
) -> Any:
    if x.ndim != weight.ndim or not _are_native(x) or not is_static(groups):
        return NotImplemented
    stride, dilation = (per_axis(spacing[n], rank, "spacing") for n in (0, 2))
    if spacing[1] == "same":
        pads = [side[end] for end in (0, 1) for side in same_padding(weight.shape[2:], dilation)]
    else:
        pads = [*per_axis(0 if spacing[1] == "valid" else spacing[1], rank, "padding")] * 2
    moves = _moves(weight.shape[2:], stride, dilation, pads)
    return graph.add("Conv", x, weight, bias, group=groups, **moves)


def _attributes(geometry: Geometry) -> dict[str, Any]:
    if not is_static(geometry.groups):
        raise NotImplementedError
    moves = _moves(geometry.filter[2:], geometry.stride, geometry.dilation, geometry.padding * 2)
    return moves | {"group": geometry.groups}


@writes(Conv)
def _bare_convolution(graph: Graph, op: Conv, x: Tensor, weight: Tensor) -> Any:
    return (
        graph.add("Conv", x, weight, **_attributes(op.geometry))
        if _are_native(x)
        else NotImplemented
    )


@writes(_conv_transpose)
def _transposed_convolution(
    graph: Graph,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    *,
    spacing: Any,
    extra: Shape,
    groups: int,
) -> Any:
    stride, padding, dilation = spacing
    if x.ndim != weight.ndim or not _are_native(x) or not is_static(extra, groups):
        return NotImplemented
    if any(more >= step for more, step in zip(extra, stride)):
        return NotImplemented
    moves = _moves(weight.shape[2:], stride, dilation, padding * 2)
    return graph.add("ConvTranspose", x, weight, bias, group=groups, output_padding=extra, **moves)


@writes(ConvImage)
def _bare_transposed_convolution(graph: Graph, op: ConvImage, x: Tensor, weight: Tensor) -> Any:
    """The whole result, cut or padded to the image's size, which may depend on a dynamic one."""
    if not _are_native(x):
        return NotImplemented
    g, unpadded = op.geometry, (0,) * len(op.geometry.padding)
    whole = graph.add("ConvTranspose", x, weight, **_attributes(g) | {"pads": unpadded * 2})
    ends = [pad + wanted for pad, wanted in zip(g.padding, g.image[2:])]
    missing = [stride - 1 for stride in g.stride]
    grown = graph.add("Pad", whole, graph.sizes([0, 0, *unpadded, 0, 0, *missing]))
    return graph.add("Slice", grown, *map(graph.sizes, (g.padding, ends, range(2, x.ndim))))


def _pooling(x: Tensor, pool: Pool) -> dict[str, Any]:
    pads = [pool.interior.spans[each.axis].start for each in pool.windows]
    if x.ndim != len(pads) + 2 or not _are_native(x) or not is_static(pool.windows):
        raise NotImplementedError
    # Opsets differ on whether a last window counts if it starts in the padding.
    if pool.ceil_mode and any(pad + each.step > each.span for pad, each in zip(pads, pool.windows)):
        raise NotImplementedError
    stride, dilation = zip(*((each.step, each.dilation) for each in pool.windows))
    return _moves(pool.kernel, stride, dilation, pads * 2) | {"ceil_mode": int(pool.ceil_mode)}


@writes(_max_pool)
def _maximum(graph: Graph, x: Tensor, *, pool: Pool) -> str:
    return graph.add("MaxPool", x, **_pooling(x, pool))


@writes(_avg_pool)
def _average(
    graph: Graph, x: Tensor, *, pool: Pool, with_padding: bool, divisor: int | None
) -> Any:
    if divisor is not None or (pool.ceil_mode and with_padding and graph.opset < 19):
        return NotImplemented
    attributes = _pooling(x, pool) | {"dilations": None}
    return graph.add("AveragePool", x, count_include_pad=int(with_padding), **attributes)


@writes(_block_means)
def _adaptive_average(graph: Graph, x: Tensor, *, sizes: Shape) -> Any:
    if x.ndim != len(sizes) + 2 or not _are_native(x):
        return NotImplemented
    if all(is_same(size, 1) for size in sizes):
        return graph.add("GlobalAveragePool", x)
    kernel = [old // new for old, new in zip(x.shape[2:], sizes)]
    if not is_static(kernel):
        return NotImplemented
    return graph.add("AveragePool", x, kernel_shape=kernel, strides=kernel)


def _filled(graph: Graph, given: Tensor | None, number: int, shape: Shape, dtype: Dtype) -> Any:
    """A weight that a layer may lack, and its operator needs."""
    if given is not None:
        return given
    return graph.add("Expand", graph.scalar(number, dtype), graph.sizes(shape))


@writes(_running_norm)
def _batch_norm(graph: Graph, x: Tensor, *vectors: Tensor | None, eps: float) -> Any:
    if not _are_native(x, *vectors):
        return NotImplemented
    weight, bias = (_filled(graph, v, n, x.shape[1:2], x.dtype) for v, n in zip(vectors, (1, 0)))
    return graph.add("BatchNormalization", x, weight, bias, *vectors[2:], epsilon=float(eps))


@writes(_layer_norm)
def _layer_normalization(
    graph: Graph, x: Tensor, weight: Tensor | None, bias: Tensor | None, *, shape: Shape, eps: float
) -> Any:
    if not _are_native(x, weight, bias):
        return NotImplemented
    scale = _filled(graph, weight, 1, shape, x.dtype)
    return graph.add("LayerNormalization", x, scale, bias, axis=-len(shape), epsilon=float(eps))


@writes(_group_norm)
def _group_normalization(
    graph: Graph, x: Tensor, weight: Tensor | None, bias: Tensor | None, *, groups: int, eps: float
) -> Any:
    """As InstanceNormalization, which every opset and runtime has."""
    if not _are_native(x, weight, bias):
        return NotImplemented

    def normalized(data: Any, *given: Tensor | None) -> str:
        vectors = (_filled(graph, v, n, (groups,), x.dtype) for v, n in zip(given, (1, 0)))
        return graph.add("InstanceNormalization", data, *vectors, epsilon=float(eps))

    if is_same(groups, x.shape[1]):
        return normalized(x, weight, bias)
    grouped = (x.shape[0], groups, math.prod(x.shape[1:]) // groups)
    result = normalized(reshaped(graph, x, x.shape, grouped), None, None)
    result = reshaped(graph, result, grouped, x.shape)
    for op_type, vector in (("Mul", weight), ("Add", bias)):
        if vector is not None:
            column = reshaped(graph, vector, vector.shape, (*vector.shape, *[1] * (x.ndim - 2)))
            result = graph.add(op_type, result, column)
    return result
