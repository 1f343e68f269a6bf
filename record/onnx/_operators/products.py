"""Matrix products and attention."""

from typing import Any

import singe
from singe import Tensor
from singe.nn import functional as F
from singe.nn._functions.attention import softmax_or_zeros
from singe.record.onnx._registry import operator


@operator("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


@operator("Gemm")
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    product = (a.mT if transA else a) @ (b.mT if transB else b)
    result = product if alpha == 1 else product * alpha
    if c is not None and beta != 0:
        result = result + (c if beta == 1 else c * beta)
    return result.to(product.dtype)


@operator("Einsum")
def einsum(*operands: Tensor, equation: str) -> Tensor:
    result = singe.einsum(equation.replace(" ", ""), *operands)
    return result if result.is_floating_point() else result.to(operands[0].dtype)


@operator("Det")
def det(x: Tensor) -> Tensor:
    return singe.linalg.det(x if x.dtype == singe.float64 else x.float()).to(x.dtype)


@operator("Attention")
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    *cache: Tensor | None,
    is_causal: int = 0,
    scale: float | None = None,
    q_num_heads: int = 1,
    kv_num_heads: int = 1,
    left_window_size: int = -1,
    right_window_size: int = -1,
    outputs: int,
    **refinements: Any,
) -> Any:
    """The plain forms reach the fused kernel. Caches, windows and caps use ONNX's body."""
    has_window = max(left_window_size, right_window_size) >= 0
    if cache or has_window or outputs > 1 or any(refinements.values()):
        return NotImplemented
    if mask is not None and (mask.shape[-1:] != key.shape[-2:-1] or mask.dtype.kind in "iu"):
        return NotImplemented
    is_packed = query.ndim == 3
    if is_packed:
        heads = ((query, q_num_heads), (key, kv_num_heads), (value, kv_num_heads))
        query, key, value = (x.unflatten(2, (count, -1)).transpose(1, 2) for x, count in heads)
    result = F.scaled_dot_product_attention(
        query, key, value, mask, is_causal=bool(is_causal), scale=scale, enable_gqa=True
    )
    return result.transpose(1, 2).flatten(2) if is_packed else result


@operator("Attention/Softmax")
def attention_softmax(scores: Tensor, *, axis: int = -1) -> Tensor:
    """ONNX's body zeroes a fully masked row only after its Softmax, too late for the gradient."""
    return softmax_or_zeros(scores, axis)
