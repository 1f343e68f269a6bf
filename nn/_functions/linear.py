"""Affine maps and lookup tables."""

from singe import Tensor, where
from singe._engine.autocast import narrowed
from singe._engine.composite import composite
from singe._engine.dispatch import apply
from singe._engine.errors import DtypeError, ShapeError
from singe._primitives.indexed import Gather

__all__ = ["embedding", "linear"]


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input @ weight.T + bias."""
    return _linear(*narrowed(input, weight, bias))


@composite
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if x.shape[-1:] != weight.shape[-1:] or weight.ndim not in (1, 2):
        raise ShapeError("their last axes must have one size").naming("linear", x, weight)
    if any(each is not None and each.dtype != x.dtype for each in (weight, bias)):
        reason = "they must have one dtype; cast with .to(dtype)"
        raise DtypeError(reason).naming("linear", x, weight, bias)
    product = x @ weight.t()
    return product if bias is None else product + bias


def embedding(input: Tensor, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` that `input` names. The row `padding_idx` gets no gradient."""
    if weight.ndim != 2:
        raise ShapeError("the weight must be a matrix").naming("embedding", input, weight)
    if padding_idx is not None:
        padding_idx = range(len(weight))[padding_idx]
    return _embedding(input, weight, padding_idx=padding_idx)


@composite
def _embedding(ids: Tensor, weight: Tensor, *, padding_idx: int | None) -> Tensor:
    column = ids.reshape(ids.numel(), 1)
    rows = apply(Gather(0), weight, column)
    if padding_idx is not None:
        rows = where(column == padding_idx, rows.detach(), rows)
    return rows.view(*ids.shape, weight.shape[1])
