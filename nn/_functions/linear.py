"""Affine and bilinear maps."""

from singe import Tensor
from singe._engine.composite import product
from singe._engine.dispatch import apply
from singe._primitives.matmul import AFFINE
from singe._types.errors import DtypeError, ShapeError
from singe.quantization import _weights

__all__ = ["bilinear", "linear"]


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input @ weight.T + bias.

    Args:
        input: (..., in_features).
        weight: (out_features, in_features).
        bias: (out_features,).

    Returns:
        (..., out_features).
    """
    if (quantized := _weights.source_of(weight)) is not None:
        return _weights.linear(input, quantized, bias)
    return _linear(input, weight, bias)


@product
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if x.shape[-1:] != weight.shape[-1:] or weight.ndim not in (1, 2):
        raise ShapeError("their last axes must have one size").naming("linear", x, weight)
    if any(each is not None and each.dtype != x.dtype for each in (weight, bias)):
        reason = "they must have one dtype; cast with .to(dtype)"
        raise DtypeError(reason).naming("linear", x, weight, bias)
    if bias is None or weight.ndim == 1 or bias.shape != weight.shape[:1]:
        result = x @ weight.t()
        return result if bias is None else result + bias
    rows = x.reshape(x.shape[:-1].numel(), x.shape[-1])
    return apply(AFFINE, rows, weight.t(), bias).view(*x.shape[:-1], len(weight))


def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input1 @ weight[k] @ input2 + bias[k], for each output k."""
    widths = (*input1.shape[-1:], *input2.shape[-1:])
    if input1.shape[:-1] != input2.shape[:-1] or weight.ndim != 3 or weight.shape[1:] != widths:
        reason = "it takes (..., A), (..., B) and a weight (outputs, A, B)"
        raise ShapeError(reason).naming("bilinear", input1, input2, weight)
    halfway = linear(input2, weight.flatten(0, 1)).unflatten(-1, weight.shape[:2])
    result = (halfway * input1.unsqueeze(-2)).sum(-1)
    return result if bias is None else result + bias
