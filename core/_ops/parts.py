"""Tensors joined from parts, and cut into them. The parts of a cut are views."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from singe._engine import aliasing
from singe._engine.dispatch import apply, apply_all
from singe._engine.handle import Handle
from singe._engine.op import Op
from singe._ops.arguments import (
    SEQUENCES,
    as_axis,
    as_shape,
    as_size,
    existing_axis,
    numpy_keywords,
)
from singe._ops.shape import atleast_1d, atleast_2d, atleast_3d, unsqueeze
from singe._primitives.assembly import Cat
from singe._primitives.base import replaced
from singe._primitives.slices import Slice
from singe._primitives.static import static
from singe._types import dtypes
from singe._types.errors import ShapeError
from singe._types.shape import Shape
from singe._types.spec import Spec

if TYPE_CHECKING:
    from singe._tensor import Tensor

__all__ = [
    "cat", "chunk", "column_stack", "concat", "concatenate", "dsplit", "dstack", "hsplit", "hstack",
    "row_stack", "split", "split_with_sizes", "stack", "tensor_split", "unbind", "vsplit", "vstack",
]  # fmt: skip


@numpy_keywords
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join along an existing axis."""
    _check_parts("cat", tensors)
    parts, dtype = tensors, tensors[0]._value.spec.dtype
    for each in tensors:
        if each._value.spec.dtype is not dtype or each._value.spec.shape == (0,):
            parts = _joinable(tensors)
            break
    if (rank := len(parts[0]._value.spec.shape)) == 0:
        raise ShapeError("0-d tensors have no axis to join; use stack").naming("cat", parts[0])
    return apply(_cat_along(as_axis(dim, rank)), *parts)


_cat_along = functools.cache(Cat)  # an op that is the same object needs no comparing


def _joinable(tensors: Sequence[Tensor]) -> list[Tensor]:
    """In one dtype. As in PyTorch, an empty vector joins with any shape, and so is left out."""
    dtype = functools.reduce(dtypes.promote_types, (each.dtype for each in tensors))
    return [each.to(dtype) for each in [x for x in tensors if x.shape != (0,)] or tensors]


@numpy_keywords
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join along a new axis."""
    _check_parts("stack", tensors)
    for each in tensors:
        if each.shape != tensors[0].shape:
            raise ShapeError("the shapes must be equal").naming("stack", tensors[0], each)
    return cat([unsqueeze(each, dim) for each in tensors], dim)


def _check_parts(name: str, tensors: Sequence[Tensor]) -> None:
    if not isinstance(tensors, SEQUENCES) or [x for x in tensors if not isinstance(x, Handle)]:
        raise TypeError(f"{name} takes a list or tuple of tensors, as in {name}([a, b])")
    if not tensors:
        raise ShapeError(f"{name} needs at least one tensor")


def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along the second axis; vectors, along their only one."""
    parts = [atleast_1d(each) for each in tensors]
    return cat(parts, 0 if parts and parts[0].ndim == 1 else 1)


def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along the first axis, with vectors as rows."""
    return cat([atleast_2d(each) for each in tensors])


def dstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along the third axis."""
    return cat([atleast_3d(each) for each in tensors], 2)


def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along the second axis, with vectors as columns."""
    return cat([each if each.ndim > 1 else each.view(each.numel(), 1) for each in tensors], 1)


@static
class Split(Op):
    """All the parts as one op, whose gradients are joined once rather than padded and added."""

    axis: int
    sizes: Shape
    is_composite = True

    def infer(self, x: Spec) -> tuple[Spec, ...]:
        return tuple(x.like(replaced(x.shape, self.axis, size)) for size in self.sizes)

    def decompose(self, x: Tensor) -> list[Tensor]:
        return [apply(region, x) for region in Slice.in_turn(x.shape, self.axis, self.sizes)]

    def gradients(self, needed: Any, grads: Any, outputs: Any, inputs: Any) -> list[Tensor]:
        return [apply(Cat(self.axis), *grads)]


def split(
    tensor: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0
) -> tuple[Tensor, ...]:
    """Parts of one size, of which the last may be short, or of the listed sizes."""
    axis = existing_axis("split", tensor, dim)
    length = tensor.shape[axis]
    if isinstance(split_size_or_sections, Sequence):
        sizes = as_shape(split_size_or_sections)
    else:
        size = as_size(split_size_or_sections)
        parts = range(-(-length // size)) if size > 0 else ()
        sizes = tuple(min(size, length - part * size) for part in parts) or (min(size, 0),)
    if sum(sizes) != length or min(sizes, default=0) < 0:
        reason = f"{split_size_or_sections} doesn't divide up dim {dim}, of size {length}"
        raise ShapeError(reason).naming("split", tensor)
    regions = Slice.in_turn(tensor.shape, axis, sizes)
    views = tuple(aliasing.view(region, tensor) for region in regions)
    if len(views) > 1 and views[0].requires_grad:
        # Each stays a view, for writes, but until one comes its gradient goes by way of Split.
        for view, part in zip(views, apply_all(Split(axis, sizes), [tensor])):
            view._value, view._edge = part._value, part._edge
    return views


@numpy_keywords
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """At most `chunks` parts of one size, of which the last may be short."""
    length = input.shape[existing_axis("chunk", input, dim)]
    if chunks < 1:
        raise ShapeError(f"chunks must be 1 or more, not {chunks}").naming("chunk", input)
    return split(input, -(-length // chunks) or [0] * chunks, dim)


@numpy_keywords
def tensor_split(
    input: Tensor,
    indices_or_sections: Tensor | int | Sequence[int] | None = None,
    dim: int = 0,
    *,
    indices: Sequence[int] | None = None,
    sections: int | None = None,
) -> tuple[Tensor, ...]:
    """Exactly so many parts, as equal as can be; or the parts between the listed indices."""
    axis = existing_axis("tensor_split", input, dim)
    given: Any = [each for each in (indices_or_sections, indices, sections) if each is not None]
    if len(given) != 1:
        raise TypeError("tensor_split takes either indices or a number of sections")
    cuts = given[0]
    cuts = cuts.tolist() if hasattr(cuts, "tolist") else cuts
    if isinstance(cuts, Sequence):
        bounds = itertools.pairwise([0, *cuts, None])
        return tuple(input[(slice(None),) * axis + (slice(*pair),)] for pair in bounds)
    if cuts < 1:
        raise ShapeError(f"sections must be 1 or more, not {cuts}").naming("tensor_split", input)
    size, longer = divmod(input.shape[axis], cuts)
    return split(input, [size + min(max(longer - part, 0), 1) for part in range(cuts)], axis)


@numpy_keywords
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """Every slice along an axis, without that axis."""
    axis = existing_axis("unbind", input, dim)
    return tuple(part.squeeze(axis) for part in split(input, [1] * input.shape[axis], axis))


def hsplit(input: Tensor, indices_or_sections: Tensor | int | Sequence[int]) -> tuple[Tensor, ...]:
    """Undoes `hstack`: so many equal parts, or the parts between the listed indices."""
    return _split_evenly("hsplit", input, indices_or_sections, 1 if input.ndim > 1 else 0)


def vsplit(input: Tensor, indices_or_sections: Tensor | int | Sequence[int]) -> tuple[Tensor, ...]:
    """Undoes `vstack`: so many equal parts, or the parts between the listed indices."""
    return _split_evenly("vsplit", input, indices_or_sections, 0)


def dsplit(input: Tensor, indices_or_sections: Tensor | int | Sequence[int]) -> tuple[Tensor, ...]:
    """Undoes `dstack`: so many equal parts, or the parts between the listed indices."""
    return _split_evenly("dsplit", input, indices_or_sections, 2)


def split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """`split`, into parts of the listed sizes."""
    return split(input, as_shape([split_sizes]), dim)


def _split_evenly(name: str, x: Tensor, cuts: Any, axis: int) -> tuple[Tensor, ...]:
    parts = tensor_split(x, cuts, axis)
    if isinstance(cuts, int) and x.shape[axis] % cuts:
        raise ShapeError(f"dim {axis} doesn't divide into {cuts} equal parts").naming(name, x)
    return parts


concat = concatenate = cat
row_stack = vstack
