"""Strides, offsets and pointers, as they would be in PyTorch.

singe's real memory is the planner's to arrange, and a write moves a tensor to new memory. So these
answers come from how a view was cut, and hold across writes.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, overload

from singe._engine.handle import Storage
from singe._engine.op import Call
from singe._ops.arguments import existing_axis
from singe._ops.conversion import MemoryFormat
from singe._ops.reinterpret import Reinterpreted
from singe._primitives.views import View, restrided
from singe._types.index import ZERO, flatten, unflatten
from singe._types.layout import Layout, layout_of, row_major

if TYPE_CHECKING:
    from singe._tensor import Tensor


def cuts_of(x: Tensor) -> tuple[Call, ...]:
    """The views that lead from the storage to `x`."""
    return x._alias.cuts if x._alias else ()


def pytorch_layout(x: Tensor, *more_cuts: Call) -> Layout | None:
    """The strides that PyTorch would give `x`, or a view of it. None where it would copy."""
    whole = x._alias.storage.value if x._alias else x._value
    if whole.is_exported:  # an array may have any strides
        start = layout_of(whole.spec.shape, whole.data.strides, whole.data.itemsize)
    else:
        start = row_major(whole.spec.shape)
    return _layout_after((*cuts_of(x), *more_cuts), start)


def is_plain(x: Tensor) -> bool:
    """Whether it is surely row-major, being neither a view nor an array's."""
    alias = x._alias
    return alias is None or not (alias.cuts or alias.storage.value.is_exported)


@functools.lru_cache(maxsize=4096)
def _layout_after(cuts: tuple[Call, ...], layout: Layout | None) -> Layout | None:
    for cut in cuts:
        if not cut.op.is_view:
            layout = row_major(cut.output.shape)
        elif layout is not None:
            layout = restrided(cut, layout)
    return layout


def is_contiguous(input: Tensor, memory_format: MemoryFormat | None = None) -> bool:
    """Whether this is no view, or one whose elements follow each other in row-major order."""
    if is_plain(input):
        return True
    layout = pytorch_layout(input)
    return layout is not None and layout.strides == row_major(input.shape).strides


def contiguous(input: Tensor, memory_format: MemoryFormat | None = None) -> Tensor:
    """`self` if it is contiguous, and otherwise a copy. It is never needed for speed."""
    return input if is_contiguous(input) else input.clone()


@overload
def stride(input: Tensor, dim: None = None) -> tuple[int, ...]: ...
@overload
def stride(input: Tensor, dim: int) -> int: ...
def stride(input: Tensor, dim: int | None = None) -> tuple[int, ...] | int:
    """The steps between elements that PyTorch would have. singe's own memory may differ."""
    layout = pytorch_layout(input) or row_major(input.shape)
    steps, following = list(layout.strides), 1
    for axis, size in reversed(list(enumerate(input.shape))):
        steps[axis] = following if size == 1 else steps[axis]
        following = steps[axis] * max(size, 1)
    return tuple(steps) if dim is None else steps[existing_axis("stride", input, dim)]


@dataclass(frozen=True)
class UntypedStorage:
    """What tensors that share their writes have in common."""

    _storage: Storage

    def data_ptr(self) -> int:
        """The `data_ptr()` of a tensor that starts at its first element."""
        return id(self._storage) << 64  # room for any offset, and too large to be an address

    def nbytes(self) -> int:
        """The bytes that all its elements take."""
        return self._storage.value.spec.nbytes


def untyped_storage(input: Tensor) -> UntypedStorage:
    """What this tensor shares with its views. It tells `data_ptr()` and `nbytes()`."""
    return _located(input)[0]


def storage_offset(input: Tensor) -> int:
    """How many elements of its storage come before this tensor's first; 0 if it is empty."""
    return _located(input)[1] // input.itemsize


def data_ptr(input: Tensor) -> int:
    """A number that tensors share if they share their writes and start at the same element.

    It is an identity, not an address: no memory can be read there. An empty tensor gives 0.
    """
    storage, byte = _located(input)
    return storage.data_ptr() + byte if input.numel() else 0


def _located(x: Tensor, byte: int = 0) -> tuple[UntypedStorage, int]:
    """The storage of `x`, and where in it a byte of `x` is. Both count in row-major order."""
    alias = x.detach()._alias  # a tensor gets its storage when it is first shared
    assert alias is not None
    for cut in reversed(alias.cuts if x.numel() else ()):
        if isinstance(cut.op, View):  # the others read complex numbers, and move no byte
            element, within = divmod(byte, cut.output.dtype.itemsize)
            at = cut.op.source(cut, unflatten(ZERO + element, cut.output.shape))
            element = flatten(at, row_major(cut.inputs[0].shape).strides).constant
            byte = element * cut.output.dtype.itemsize + within
    if isinstance(alias.storage, Reinterpreted):
        return _located(alias.storage.source, byte)
    return UntypedStorage(alias.storage), byte
