"""Einstein summation, as a chain of batched matrix products."""

from __future__ import annotations

import collections
import math
import re
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from singe._engine.autocast import narrowed
from singe._engine.composite import composite
from singe._engine.modes import switched
from singe._types import dtypes
from singe._types.errors import DtypeError, OperandError, ShapeError

if TYPE_CHECKING:
    from singe._tensor import Tensor

__all__ = ["einsum"]

# A name for each axis: a letter, or for the axes under "...", their place from its end: "-1".
Labels = list[str]
_TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"


def einsum(equation: str, *operands: Tensor | Sequence[Tensor]) -> Tensor:
    """Sums of products over named axes, as in "bij,bjk->bik", from left to right."""
    tensors: Sequence[Any] = operands
    if len(operands) == 1 and isinstance(operands[0], Sequence):
        tensors = operands[0]
    if not isinstance(equation, str) or not tensors:
        raise TypeError("einsum takes an equation and tensors, as in einsum('ij,jk->ik', a, b)")
    equation = equation.replace(" ", "")
    if len(tensors) > 1:
        return _einsum(*narrowed(*tensors), equation=equation)
    with switched(autocast=None):  # no composite, so that "ii->i" is a view that takes writes
        return _einsum.body(*tensors, equation=equation)


@composite
def _einsum(*tensors: Tensor, equation: str) -> Tensor:
    try:
        terms, output = _parse(equation, tensors)
        if len({x.dtype for x in tensors}) > 1:
            raise DtypeError("they must have one dtype; cast with .to(dtype)")
        sizes = _sizes(terms, tensors)
    except OperandError as error:
        raise error.naming(f"einsum {equation!r}", *tensors) from None
    operands = [_simplified(x, labels, sizes) for x, labels in zip(tensors, terms)]
    result, labels = operands.pop(0)
    while operands:
        other, other_labels = operands.pop(0)
        needed = {*output, *(label for _, later in operands for label in later)}
        result, labels = _contracted(result, labels, other, other_labels, needed, sizes)
    result, labels = _summed(result, labels, output)
    result = result.permute([labels.index(label) for label in output])
    return result.clone() if len(tensors) > 1 else result


def _parse(equation: str, tensors: Sequence[Tensor]) -> tuple[list[Labels], Labels]:
    """The labels of each operand, and of the result."""
    if not re.fullmatch(f"{_TERM}(,{_TERM})*(->{_TERM})?", equation):
        raise ShapeError("an equation holds letters, commas, '->' and one '...' to a term")
    inputs, arrow, result = equation.partition("->")
    if len(texts := inputs.split(",")) != len(tensors):
        raise ShapeError(f"it has {len(texts)} terms for {len(tensors)} operands")
    spares = [x.ndim - len(text.replace(".", "")) for text, x in zip(texts, tensors)]
    for text, spare, x in zip(texts, spares, tensors):
        if spare < 0 or (spare and "." not in text):
            raise ShapeError(f"the term {text!r} doesn't fit {x.ndim} axes")
    counts = collections.Counter(filter(str.isalpha, inputs))
    if not arrow:
        result = "..." + "".join(sorted(letter for letter in counts if counts[letter] == 1))
    letters = result.replace(".", "")
    if len(set(letters) & set(counts)) < len(letters):
        raise ShapeError("each letter of the result must be in an operand, and be named once")
    return list(map(_labels, texts, spares)), _labels(result, max(spares))


def _labels(text: str, spare: int) -> Labels:
    before, dots, after = text.partition("...")
    return [*before, *map(str, range(-spare if dots else 0, 0)), *after]


def _sizes(terms: Sequence[Labels], tensors: Sequence[Tensor]) -> dict[str, int]:
    """The size of each label. Between operands, a size of 1 broadcasts."""
    sizes: dict[str, int] = {}
    for labels, x in zip(terms, tensors):
        for label, size in zip(labels, x.shape):
            first_here, so_far = x.shape[labels.index(label)], sizes.get(label, 1)
            if size != first_here:
                raise _two_sizes(label, first_here, size)
            if size != so_far and 1 not in (size, so_far):
                raise _two_sizes(label, so_far, size)
            sizes[label] = so_far if size == 1 else size
    return sizes


def _two_sizes(label: str, first: int, second: int) -> ShapeError:
    name = label if label.isalpha() else "..."
    return ShapeError(f"{name} has the size {first} and also {second}")


def _simplified(x: Tensor, labels: Labels, sizes: dict[str, int]) -> tuple[Tensor, Labels]:
    """With each repeated label taken as a diagonal, and without the axes that broadcast."""
    for label in dict.fromkeys(labels):
        while len(axes := [axis for axis, each in enumerate(labels) if each == label]) > 1:
            x = x.diagonal(0, axes[0], axes[1])
            labels = [*(each for axis, each in enumerate(labels) if axis not in axes[:2]), label]
    kept = [label for label, size in zip(labels, x.shape) if size == sizes[label]]
    return x.view([sizes[label] for label in kept]), kept


def _summed(x: Tensor, labels: Labels, needed: Collection[str]) -> tuple[Tensor, Labels]:
    axes = [axis for axis, label in enumerate(labels) if label not in needed]
    if not axes:
        return x, labels
    return x.sum(axes), [label for label in labels if label in needed]


def _contracted(
    a: Tensor, left: Labels, b: Tensor, right: Labels, needed: set[str], sizes: dict[str, int]
) -> tuple[Tensor, Labels]:
    """The product of two operands, summed over every label that is not needed later."""
    a, left = _summed(a, left, {*needed, *right})
    b, right = _summed(b, right, {*needed, *left})
    batch = [label for label in left if label in right and label in needed]
    inner = [label for label in left if label not in needed]
    rows = [label for label in left if label not in right]
    columns = [label for label in right if label not in left]

    def grouped(x: Tensor, labels: Labels, first: Labels, second: Labels) -> Tensor:
        ordered = x.permute([labels.index(label) for label in batch + first + second])
        groups = [*([label] for label in batch), first, second]
        return ordered.view([math.prod(sizes[label] for label in group) for group in groups])

    a, b = grouped(a, left, rows, inner), grouped(b, right, inner, columns)
    dtype = dtypes.promote_types(a.dtype, b.dtype)  # a sum of integers is int64
    product = a.to(dtype) @ b.to(dtype) if inner else a * b
    return product.view([sizes[label] for label in batch + rows + columns]), batch + rows + columns
