"""Lookup tables."""

import math

import numpy as np

import singe
from singe import Tensor, where
from singe._engine.aliasing import overwrite
from singe._engine.composite import composite
from singe._engine.dispatch import apply
from singe._ops.reductions import positions
from singe._primitives.indexed import Gather, scatter
from singe._primitives.reduce import MAX, MIN, SUM, Combiner
from singe._types.dtypes import wide
from singe._types.errors import ShapeError
from singe.nn._functions.checks import check_choice, check_same_shape
from singe.quantization import _weights

__all__ = ["embedding", "embedding_bag"]


def row_of(padding_idx: int | None, rows: int) -> int | None:
    """`padding_idx`, counted from 0."""
    if padding_idx is not None and not -rows <= padding_idx < rows:
        raise IndexError(f"padding_idx {padding_idx} is out of range for {rows} rows")
    return None if padding_idx is None else padding_idx % rows


def refuse_sparse(sparse: bool) -> None:
    if sparse:
        raise ValueError("singe has no sparse gradients; leave out sparse=True")


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` that `input` names. The row `padding_idx` gets no gradient.

    With `max_norm`, the rows that are named are first shrunk to that norm, in `weight` itself.
    """
    refuse_sparse(sparse)
    if weight.ndim != 2:
        raise ShapeError("the weight must be a matrix").naming("embedding", input, weight)
    if max_norm is not None:
        overwrite(weight, _shrunk(input, weight.detach(), limit=max_norm, p=norm_type))
    padding_idx = row_of(padding_idx, weight.shape[0])
    if (quantized := _weights.source_of(weight)) is not None:
        return _weights.rows(quantized, input)
    return _embedding(input, weight, padding_idx=padding_idx, by_frequency=scale_grad_by_freq)


@composite
def _embedding(
    ids: Tensor, weight: Tensor, *, padding_idx: int | None, by_frequency: bool
) -> Tensor:
    column = ids.reshape(ids.numel(), 1)
    rows = apply(Gather(0), weight, column)
    if padding_idx is not None:
        rows = where(column == padding_idx, rows.detach(), rows)
    if by_frequency:
        uses = _merged(singe.ones_like(column), column, len(weight), SUM).gather(0, column)
        rows = rows.detach() + (rows - rows.detach()) / uses
    return rows.view(*ids.shape, weight.shape[1])


def _merged(
    rows: Tensor, column: Tensor, count: int, combiner: Combiner, start: float = 0
) -> Tensor:
    """`count` rows, each of which combines the `rows` that `column` sends to it."""
    return scatter(rows.new_full((count, rows.shape[1]), start), column, rows, 0, combiner)


@composite
def _shrunk(ids: Tensor, weight: Tensor, *, limit: float, p: float) -> Tensor:
    column = ids.reshape(ids.numel(), 1)
    rows = apply(Gather(0), weight, column).to(wide(weight.dtype))
    norms = rows.norm(p, 1, keepdim=True)
    rows = where(norms > limit, rows * (limit / (norms + 1e-7)), rows)
    return scatter(weight, column, rows.to(weight.dtype), 0)


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The "sum", "mean" or "max" of each bag of rows; 0 if it is empty or all `padding_idx`.

    A bag is a row of a 2-d `input`, or the part of a 1-d one that starts at one of `offsets`.
    """
    check_choice("mode", mode, "sum", "mean", "max")
    if input.ndim != (2 if offsets is None else 1) or (offsets is not None and offsets.ndim != 1):
        reason = "it takes a 2-d input alone, or a 1-d input with 1-d offsets"
        raise ShapeError(reason).naming("embedding_bag", input, offsets)
    rows = embedding(input, weight, None, max_norm, norm_type, scale_grad_by_freq, sparse)
    if per_sample_weights is not None:
        check_choice("with per_sample_weights, mode", mode, "sum")
        check_same_shape("embedding_bag", input, per_sample_weights)
        rows = rows * per_sample_weights.unsqueeze(-1)
    if offsets is None:
        count = len(input)
        bags = singe.arange(count, device=input.device).unsqueeze(1).expand(input.shape)
    else:
        count, bags = len(offsets) - include_last_offset, _bags(offsets, len(input))
    if padding_idx is not None:
        bags = bags.masked_fill(input == row_of(padding_idx, len(weight)), count)
    return _pooled(rows.flatten(0, -2), bags.flatten().unsqueeze(1), count=count, mode=mode)


def _bags(offsets: Tensor, length: int) -> Tensor:
    """The bag of each of `length` ids."""
    starts = offsets.numpy()
    if starts[:1].tolist() != [0] or (np.diff(starts, append=length) < 0).any():
        raise ValueError(f"offsets must rise from 0 to at most {length}, not {starts}")
    return singe.tensor(starts.searchsorted(np.arange(length), "right") - 1, device=offsets.device)


@composite
def _pooled(rows: Tensor, bags: Tensor, *, count: int, mode: str) -> Tensor:
    """One more bag than `count` takes the rows that belong to none."""
    if mode == "max":
        largest = _merged(rows.detach(), bags, count + 1, MAX, -math.inf)
        is_largest = (rows == apply(Gather(0), largest, bags)) | rows.isnan()
        places = where(is_largest, positions(rows, 0), len(rows))
        firsts = _merged(places, bags, count + 1, MIN, len(rows))[:count]
        return singe.cat([rows, rows.new_zeros(1, rows.shape[1])]).gather(0, firsts)
    sums = _merged(rows, bags, count + 1, SUM)
    sizes = _merged(singe.ones_like(bags), bags, count + 1, SUM).clamp(min=1)
    return (sums / sizes if mode == "mean" else sums)[:count].clone()
