"""`x[key]` and `x[key] = value`, by NumPy's rules as PyTorch follows them."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from singe._engine import aliasing
from singe._engine.dispatch import apply, value_of
from singe._engine.handle import Handle
from singe._engine.modes import modes
from singe._engine.op import Call, checked
from singe._ops.arguments import as_size
from singe._ops.creation import arange, as_tensor, full
from singe._ops.updates import scatter_into
from singe._primitives.base import broadcast_shapes
from singe._primitives.indexed import Gather
from singe._primitives.reduce import SUM
from singe._primitives.slices import Slice
from singe._primitives.views import Reshape
from singe._types import dtypes
from singe._types.device import CPU
from singe._types.errors import OperandError, ShapeError, out_of_range
from singe._types.layout import Span
from singe._types.shape import Shape, Size
from singe._types.spec import Spec

if TYPE_CHECKING:
    from singe._tensor import Tensor

__all__ = ["index_put"]

_BOUNDS = {int, type(None)}


def get_item(x: Tensor, key: Any) -> Tensor:
    """x[key]: a view, unless the key holds index tensors or lists."""
    if (plain := _plain(key)) is not None:
        for call in _cuts_for_plain(x._value.spec, plain):
            x = aliasing.view_by(call, x)
        return x
    sliced, indices = _split_key(x, key)
    return _Selection(sliced, indices).read() if indices else sliced


def _plain(key: Any) -> tuple[Any, ...] | None:
    """A key that holds nothing but ints, None and Ellipsis, with its slices made hashable."""
    parts: list[Any] = []
    for part in key if type(key) is tuple else (key,):
        if type(part) is slice:
            part = start, stop, step = part.start, part.stop, part.step
            if not (type(start) in _BOUNDS and type(stop) in _BOUNDS and type(step) in _BOUNDS):
                return None
        elif type(part) is not int and part is not None and part is not ...:
            return None
        parts.append(part)
    return tuple(parts)


@functools.lru_cache(maxsize=4096)
def _cuts_for_plain(spec: Spec, key: tuple[Any, ...]) -> list[Call]:
    """The commonest subscripts are parsed only once."""
    return _cuts(spec, [slice(*part) if type(part) is tuple else part for part in key])[0]


def set_item(x: Tensor, key: Any, value: Any) -> None:
    """x[key] = value, which is broadcast, cast and moved to fit."""
    value = _assigned(value, x)
    if _needs_no_count(x, key, value):
        mask = key.to(x.device).view(key.shape + (1,) * (x.ndim - key.ndim))
        x.copy_(value.where(mask, x))
        return
    sliced, indices = _split_key(x, key)
    if indices:
        _Selection(sliced, indices).write(value)
    else:
        sliced.copy_(_without_leading_ones(value, sliced.ndim))


def _needs_no_count(x: Tensor, key: Any, value: Tensor) -> bool:
    """Whether `key` is a mask whose places all get the same value.

    On the CPU, finding the places for a row costs less than a pass over all of `x`.
    """
    is_mask = isinstance(key, Handle) and key._spec.dtype == dtypes.bool_
    if not is_mask or key.shape != x.shape[: key.ndim]:
        return False
    return value.ndim == 0 or (x.device.is_accelerator and value.shape == x.shape[key.ndim :])


def _assigned(value: Any, x: Tensor) -> Tensor:
    """A number, a list, an array or a tensor, with the dtype and device of `x`."""
    if isinstance(value, int | float | np.generic):
        # As in PyTorch, -1e9 is a 16-bit float's -inf here.
        return full((), value, dtype=dtypes.wide(x.dtype), device=x.device).to(x)
    return as_tensor(value, x.dtype, x.device)


def index_put(
    input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    """A copy with `values` at `indices`, or added there."""
    return index_put_(input.clone(), indices, values, accumulate)


def index_put_(
    self: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    """`index_put`, in place."""
    # In a subscript, a 0-d integer would be read, and taken as a plain number.
    parts = tuple(each if each.ndim else each.view(1) for each in indices)
    _Selection(*_split_key(self, parts)).write(values, accumulate)
    return self


def _without_leading_ones(value: Tensor, rank: int) -> Tensor:
    extra = value.ndim - rank
    if extra > 0 and set(value.shape[:extra]) == {1}:
        return value.view(value.shape[extra:])
    return value


def _parsed(part: Any, x: Tensor) -> Any:
    """None, Ellipsis, a slice, an int, or an index tensor on the device of `x`."""
    if part is None or part is ... or part.__class__ in (slice, int):
        return part
    index = as_tensor(part, device=None if isinstance(part, Handle) else CPU)
    if index.numel() == 0 and not isinstance(part, Handle | np.ndarray):
        index = index.long()
    if index.is_floating_point() or index.is_complex():
        raise IndexError(
            f"an index holds integers or bools, not {index.dtype.name}; cast with .long()"
        )
    if index.dtype == dtypes.uint8:
        raise IndexError("a uint8 index is ambiguous; cast it with .bool() or .long()")
    if index.dtype not in dtypes.KINDS:
        index = index.long()
    is_number = index.ndim == 0 and index.dtype != dtypes.bool_
    if is_number and not modes.recorder.maps(value_of(index)):
        return index.item()
    return index.to(x.device)


def _axes_taken(part: Any) -> int:
    if isinstance(part, Handle) and part._spec.dtype == dtypes.bool_:
        return len(part._spec.shape)
    return 0 if part is None or part is ... else 1


def _split_key(x: Tensor, key: Any) -> tuple[Tensor, dict[int, Tensor]]:
    """The view that ints, slices and None give, and the index tensors by their axis in it."""
    parts = [_parsed(part, x) for part in (key if isinstance(key, tuple) else (key,))]
    cuts, indices = _cuts(x._value.spec, parts)
    for call in cuts:
        x = aliasing.view_by(call, x)
    return x, indices


def _cuts(x: Spec, parts: list[Any]) -> tuple[list[Call], dict[int, Tensor]]:
    spare = len(x.shape) - sum(map(_axes_taken, parts))
    ellipses = [position for position, part in enumerate(parts) if part is ...]
    if spare < 0 or len(ellipses) > 1:
        raise IndexError(f"too many indices for a tensor of shape {Size(x.shape)}")
    gap = ellipses[0] if ellipses else len(parts)
    parts[gap : gap + 1] = [slice(None)] * spare

    spans: list[Span] = []
    shape: list[int] = []
    indices: dict[int, Tensor] = {}
    for part in parts:
        sizes = x.shape[len(spans) : len(spans) + _axes_taken(part)]
        if part is None:
            shape.append(1)
        elif isinstance(part, slice):
            spans.append(_span(part, sizes[0]))
            shape.append(spans[-1].size)
        elif isinstance(part, int):
            if not -sizes[0] <= part < sizes[0]:
                raise out_of_range(part, sizes[0])
            spans.append(Span(part % sizes[0], 1))
        else:
            indices.update(enumerate(_index_columns(part, sizes), start=len(shape)))
            spans += Slice.corner(sizes).spans
            shape += sizes or (1,)
    if spans == [(0, size, 1) for size in x.shape]:
        return [checked(Reshape(tuple(shape)), x)], indices
    cuts = [checked(Slice(tuple(spans)), x)]
    if cuts[0].output.shape != tuple(shape):
        cuts.append(checked(Reshape(tuple(shape)), cuts[0].output))
    return cuts, indices


def _span(part: slice, size: int) -> Span:
    """`range(size)[part]`, worked out by hand so that a symbol stays one."""
    step = 1 if part.step is None else as_size(part.step)
    if step == 0:
        raise ValueError("slice step cannot be zero")
    first, end = (0, size) if step > 0 else (size - 1, -1)
    low, high = (first, end) if step > 0 else (end, first)
    start = first if part.start is None else _clipped(part.start, size, low, high)
    stop = end if part.stop is None else _clipped(part.stop, size, low, high)
    count = max(stop - start if step == 1 else -((start - stop) // step), 0)
    return Span(start, count, step) if count else Span(0, 0)


def _clipped(bound: Any, size: int, low: int, high: int) -> int:
    position = as_size(bound)
    return max(position + size, low) if position < 0 else min(position, high)


def _index_columns(index: Tensor, sizes: Shape) -> Sequence[Tensor]:
    """An index tensor for each axis that `index` covers."""
    if index.dtype != dtypes.bool_:
        return [index]
    if index.shape != sizes:
        raise IndexError(f"a mask of shape {index.shape} doesn't match axes of sizes {sizes}")
    return index.nonzero(as_tuple=True)


class _Selection:
    """Index tensors on several axes, as one index on the middle of (before, indexed, after)."""

    def __init__(self, x: Tensor, indices: dict[int, Tensor]) -> None:
        axes = list(indices)
        others = [axis for axis in range(x.ndim) if axis not in indices]
        # As in NumPy, indexed axes that are not adjacent move to the front.
        split = axes[0] if axes[-1] - axes[0] < len(axes) else 0
        order = [*others[:split], *axes, *others[split:]]
        self._permuted = x if order == sorted(order) else x.permute(order)
        before = [x.shape[axis] for axis in others[:split]]
        after = [x.shape[axis] for axis in others[split:]]
        try:
            index_shape = broadcast_shapes(*(index.shape for index in indices.values()))
        except OperandError as error:
            raise IndexError(str(error.naming("index", *indices.values()))) from None
        self._shape = (*before, *index_shape, *after)
        self._axis = len(before)
        indexed = math.prod(x.shape[axis] for axis in axes)
        self._data = self._permuted.view(*before, indexed, *after) if axes[1:] else self._permuted
        flat = self._flat_index(x, indices)
        self._index = flat.reshape(*[1] * len(before), flat.numel(), *[1] * len(after))
        self._flat_shape = (*before, flat.numel(), *after)

    @staticmethod
    def _flat_index(x: Tensor, indices: dict[int, Tensor]) -> Tensor:
        if len(indices) == 1:
            return next(iter(indices.values()))
        flat: Any = 0
        for axis, index in indices.items():
            # Looking each index up checks it against its own axis, and resolves negative ones.
            valid = apply(Gather(0, True), arange(x.shape[axis], device=x.device), index.flatten())
            flat = flat * x.shape[axis] + valid.view(index.shape)
        return flat

    def read(self) -> Tensor:
        gathered = apply(Gather(self._axis, True), self._data, self._index)
        return apply(Reshape(self._shape), gathered)

    def write(self, value: Tensor, accumulate: bool = False) -> None:
        """Set the selected elements to `value`, or increase them by it."""
        try:
            source = _without_leading_ones(value, len(self._shape)).expand(self._shape)
        except OperandError:
            reason = f"the value doesn't broadcast to the selection's shape {self._shape}"
            raise ShapeError(reason).naming("index_put", self._permuted, value) from None
        source, combiner = source.reshape(self._flat_shape), SUM if accumulate else None
        scatter_into(self._data, self._index, source, self._axis, combiner, wraps=True)
