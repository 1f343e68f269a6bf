"""Sparse tensors in coordinate form: a dense tensor of indices, and one of values."""

from __future__ import annotations

import builtins
import copy
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from singe._engine.dispatch import apply
from singe._engine.modes import modes
from singe._ops import conversion, parts, printing
from singe._ops.arguments import Dims, as_axes, as_axis
from singe._ops.searching import searchsorted
from singe._primitives.base import Array
from singe._primitives.sparse import SparseMatmul
from singe._sparse_refusals import op_being_called, refuse, refuse_the_rest
from singe._tensor import Tensor
from singe._types import dtypes
from singe._types.device import Device
from singe._types.dtypes import Dtype
from singe._types.errors import DtypeError, ShapeError
from singe._types.shape import Shape, Size
from singe._types.spec import Spec


def _scalar(divisor: Any) -> Any:
    if getattr(divisor, "ndim", 0):
        refuse("div by a tensor")
    return divisor


def _on_values(name: str) -> Callable[..., SparseTensor]:
    """The method for an op on each element that takes 0 to 0."""

    def method(self: SparseTensor) -> SparseTensor:
        merged = self.coalesce()
        return merged._with(getattr(merged._entries, name)())

    method.__name__, method.__doc__ = name, getattr(Tensor, name).__doc__
    return method


class SparseTensor(Tensor):
    """Column n of `indices()` is where element or block n of `values()` goes. Repeats add up.

    It has no dense value, so an op that does not know it raises as soon as it asks for one.
    """

    __slots__ = ("_coordinates", "_entries", "_is_coalesced", "_shape")
    layout, is_sparse = conversion.sparse_coo, True

    def __init__(self, indices: Tensor, values: Tensor, shape: Shape, is_coalesced: bool) -> None:
        self._coordinates, self._entries, self._shape = indices, values, Size(shape)
        self._is_coalesced = is_coalesced or len(values) < 2

    _value = _alias = _edge = property(lambda self: refuse(op_being_called()))

    def _with(self, values: Tensor) -> SparseTensor:
        indices = self._coordinates.to(values.device)
        return SparseTensor(indices, values, self._shape, self._is_coalesced)

    # What it is

    @property
    def _spec(self) -> Spec:
        return self._entries._spec.like(self._shape)

    @property
    def shape(self) -> Size:
        return self._shape

    @property
    def dtype(self) -> Dtype:
        return self._entries.dtype

    @property
    def device(self) -> Device:
        return self._entries.device

    @property
    def ndim(self) -> builtins.int:
        return len(self._shape)

    def sparse_dim(self) -> builtins.int:
        """How many leading axes the indices cover."""
        return len(self._coordinates)

    def is_coalesced(self) -> builtins.bool:
        """Whether the indices are known to be sorted, with no repeats."""
        return self._is_coalesced

    def indices(self) -> Tensor:
        """(sparse_dim, count): where the values of a coalesced tensor are."""
        return self._coalesced("indices")._coordinates

    def values(self) -> Tensor:
        """The values of a coalesced tensor. Writes and gradients reach it."""
        return self._coalesced("values")._entries

    def _coalesced(self, name: str) -> SparseTensor:
        if not self._is_coalesced:
            raise RuntimeError(f"an index may repeat, so call .coalesce() before .{name}()")
        return self

    def _indices(self) -> Tensor:
        return self._coordinates

    def _values(self) -> Tensor:
        return self._entries.detach()

    def _nnz(self) -> builtins.int:
        return len(self._entries)

    def __repr__(self) -> str:
        indices, values = map(printing.describe, (self._coordinates, self._entries))
        return (
            f"tensor(indices={indices},\n       values={values},\n"
            f"       size={self._shape}, nnz={self._nnz()}, layout={self.layout})"
        )

    # Conversion

    def _positions(self) -> Tensor:
        """Each index as one number, in row-major order."""
        positions = self._coordinates.new_zeros(self._nnz())
        for along, size in zip(self._coordinates, self._shape):
            positions = positions * size + along
        return positions

    def coalesce(self) -> SparseTensor:
        """The same tensor with its indices sorted, and the values of repeated ones summed."""
        if self._is_coalesced:
            return self
        distinct, places = self._positions().unique(return_inverse=True)
        values = self._entries.new_zeros(len(distinct), *self._entries.shape[1:])
        indices = self._coordinates.new_zeros(self.sparse_dim(), len(distinct))
        return SparseTensor(
            indices.index_copy(1, places, self._coordinates),
            values.index_add(0, places, self._entries),
            self._shape,
            is_coalesced=True,
        )

    def to_dense(self) -> Tensor:
        """The same elements, zeros and all."""
        zeros = self._entries.new_zeros(self._shape)
        return zeros.index_put_(self._coordinates.unbind(), self._entries, accumulate=True)

    def numpy(self, *, force: builtins.bool = False) -> Array:
        """A dense copy, where PyTorch would refuse."""
        return self.to_dense().numpy()

    def __array__(self, dtype: Any = None, copy: builtins.bool | None = None) -> Array:
        return np.asarray(self.numpy(), dtype)

    def to(self, *targets: Any, **options: Any) -> SparseTensor:
        """As `Tensor.to`."""
        values = self._entries.to(*targets, **options)
        return self if values is self._entries else self._with(values)

    def clone(self, *, memory_format: Any = None) -> SparseTensor:
        """A copy, which shares no writes."""
        indices, values = self._coordinates.clone(), self._entries.clone()
        return SparseTensor(indices, values, self._shape, self._is_coalesced)

    def copy_(self, other: Any, non_blocking: builtins.bool = False) -> SparseTensor:
        """Take the indices and values of a sparse tensor of this shape."""
        if not isinstance(other, SparseTensor) or other.shape != self.shape:
            raise ShapeError("it takes a sparse tensor of its shape").naming("copy_", self, other)
        self.data = other.to(self).clone()
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseTensor, (self._coordinates, self._entries, self._shape, self._is_coalesced)

    def __copy__(self) -> SparseTensor:
        return self._with(self._entries)

    def __deepcopy__(self, memo: dict[builtins.int, Any]) -> SparseTensor:
        return SparseTensor(*copy.deepcopy(self.__reduce__()[1], memo))

    # Autodiff, which follows the values

    @property
    def requires_grad(self) -> builtins.bool:
        return self._entries.requires_grad

    @requires_grad.setter
    def requires_grad(self, requires_grad: builtins.bool) -> None:
        self.requires_grad_(requires_grad)

    def requires_grad_(self, requires_grad: builtins.bool = True) -> SparseTensor:
        """Collect a gradient for each index. This coalesces, so that none is counted twice."""
        if requires_grad and not self.requires_grad:
            self.data = self.coalesce()
        self._entries.requires_grad_(requires_grad)
        return self

    @property
    def is_leaf(self) -> builtins.bool:
        return self._entries.is_leaf

    @property
    def grad_fn(self) -> Any:
        return self._entries.grad_fn

    @property
    def grad(self) -> Any:
        return None if self._entries.grad is None else self._with(self._entries.grad)

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        self._entries.grad = None if grad is None else self._at_indices(grad)

    def detach(self) -> SparseTensor:
        """The same values with no history."""
        return self._with(self._entries.detach())

    @property
    def data(self) -> SparseTensor:
        return self.detach()

    @data.setter
    def data(self, source: Tensor) -> None:
        if not isinstance(source, SparseTensor):
            raise TypeError("the .data of a sparse tensor must be sparse; use to_sparse()")
        self._coordinates, self._shape = source._coordinates, source._shape
        self._entries = source._entries.detach().requires_grad_(self.requires_grad)
        self._is_coalesced = source._is_coalesced

    # Arithmetic

    def transpose(self, dim0: builtins.int, dim1: builtins.int) -> SparseTensor:
        """Swap two sparse axes."""
        order = list(range(self.sparse_dim()))
        first, second = (as_axis(dim, self.ndim) for dim in (dim0, dim1))
        if max(first, second) >= len(order):
            refuse("transpose of a dense axis")
        order[first], order[second] = second, first
        indices = parts.stack([self._coordinates[axis] for axis in order])
        shape = (*(self._shape[axis] for axis in order), *self._entries.shape[1:])
        return SparseTensor(indices, self._entries.clone(), shape, is_coalesced=False)

    def _at_indices(self, other: Any) -> Any:
        """The elements of a dense tensor, or a number, that meet the values."""
        if isinstance(other, SparseTensor):
            return other._looked_up(self)
        if not isinstance(other, Tensor) or other.ndim == 0:
            return other
        return other.expand(self._shape)[self._coordinates.unbind()]

    def _looked_up(self, pattern: SparseTensor) -> Tensor:
        self._check_alike("mul", pattern)
        known, wanted = self.coalesce(), pattern._positions()
        if not known._nnz():
            return known._entries.new_zeros(pattern._entries.shape)
        positions = known._positions()
        places = searchsorted(positions, wanted).clamp(max=len(positions) - 1)
        is_absent = (positions[places] != wanted).view(-1, *[1] * self.dense_dim())
        return known._entries[places].masked_fill(is_absent, 0)

    def _check_alike(self, name: str, other: Tensor) -> None:
        if other.shape != self.shape or other.sparse_dim() not in (0, self.sparse_dim()):
            raise ShapeError("sparse tensors don't broadcast").naming(name, self, other)

    def mul(self, other: Any) -> SparseTensor:  # type: ignore[override]
        """The product with a number, or with a tensor's elements at these indices."""
        return self._with(self._entries * self._at_indices(other))

    def div(self, other: Any) -> SparseTensor:  # type: ignore[override]
        """The quotient by a number or a 0-d tensor."""
        return self._with(self._entries / _scalar(other))

    def add(self, other: Any, *, alpha: Any = 1) -> Tensor:
        """self + alpha * other, which is sparse if `other` is."""
        if not isinstance(other, Tensor):
            refuse("add of a number")
        other = other if alpha == 1 else other * alpha
        if not isinstance(other, SparseTensor):
            return self.to_dense() + other
        self._check_alike("add", other)
        indices = parts.cat([self._coordinates, other._coordinates], 1)
        total = SparseTensor(
            indices, parts.cat([self._entries, other._entries]), self._shape, False
        )
        return total.coalesce() if self._is_coalesced and other._is_coalesced else total

    def sub(self, other: Any, *, alpha: Any = 1) -> Tensor:
        """self - alpha * other."""
        return self.add(other, alpha=-alpha)

    def __rsub__(self, other: Any) -> Tensor:
        return self.neg().add(other)

    def mul_(self, other: Any) -> Self:  # type: ignore[override]
        """`mul`, in place."""
        self._entries.mul_(self._at_indices(other))
        return self

    def div_(self, other: Any) -> Self:  # type: ignore[override]
        """`div`, in place."""
        self._entries.div_(_scalar(other))
        return self

    def pow(self, exponent: Any) -> SparseTensor:
        """Each value to a power above 0."""
        if isinstance(exponent, Tensor) or exponent <= 0:
            refuse("pow by anything but a positive number")
        merged = self.coalesce()
        return merged._with(merged._entries**exponent)

    def sum(self, dim: Dims = None, *, dtype: Dtype | None = None) -> Tensor:  # type: ignore[override]
        """The sum over some axes. It is dense if no sparse axis is left."""
        axes, count = as_axes(dim, self.ndim), self.sparse_dim()
        kept = [axis for axis in range(count) if axis not in axes]
        within = [axis - count + 1 for axis in axes if axis >= count]
        if not kept:
            return self._entries.sum([0, *within], dtype=dtype)
        values = self._entries.unsqueeze(-1).sum([*within, -1], dtype=dtype)
        indices = parts.stack([self._coordinates[axis] for axis in kept])
        shape = (*(self._shape[axis] for axis in kept), *values.shape[1:])
        return SparseTensor(indices, values, shape, is_coalesced=False).coalesce()

    def matmul(self, other: Tensor) -> Tensor:
        """The product of a sparse matrix and a dense vector, matrix or stack of matrices."""
        if self.sparse_dim() != 2 or self.ndim != 2:
            refuse("matmul of anything but a matrix")
        if other.is_sparse:
            refuse("matmul by another sparse tensor")
        axis = max(other.ndim - 2, 0)
        if other.shape[axis : axis + 1] != self._shape[1:]:
            raise ShapeError("the inner sizes differ").naming("matmul", self, other)
        if other.dtype is not self.dtype and not modes.autocast:
            raise DtypeError("they must have one dtype").naming("matmul", self, other)
        dtype = dtypes.promote_types(self.dtype, other.dtype)
        height, moved = self._shape[0], other.to(dtype).movedim(axis, 0)
        matrix = moved.reshape(moved.shape[0], math.prod(moved.shape[1:]))
        product = apply(SparseMatmul(height), *self._coordinates, self._entries.to(dtype), matrix)
        return product.view(height, *moved.shape[1:]).movedim(0, axis)

    def __rmatmul__(self, other: Tensor) -> Tensor:
        if other.is_sparse:
            return other.matmul(self)
        return self.t() @ other if other.ndim == 1 else (self.t() @ other.mT).mT

    __add__ = __radd__ = add
    __sub__ = sub
    __mul__ = __rmul__ = multiply = mul
    __truediv__ = divide = div  # type: ignore[assignment]
    __imul__, __itruediv__ = mul_, div_  # type: ignore[assignment]
    __matmul__, __pow__ = matmul, pow
    abs = __abs__ = _on_values("abs")
    neg = __neg__ = _on_values("neg")
    relu, sqrt, square = _on_values("relu"), _on_values("sqrt"), _on_values("square")
    T = mT = property(Tensor.t)


# The methods that need only a shape, a dtype and a device, or that end in those above.
_INHERITED = """addmm addmv bfloat16 bool byte char cpu cuda dense_dim dim double element_size float
get_device half int is_complex is_floating_point is_pinned long mm mv ndimension nelement new
new_empty new_full new_ones new_tensor new_zeros numel pin_memory short size t to_sparse
to_sparse_coo type type_as"""
refuse_the_rest(SparseTensor, _INHERITED.split())


def sparse_form(name: str, *args: Any, **options: Any) -> Tensor:
    """`singe.<name>(*args, **options)`, where an argument is sparse."""
    if args and isinstance(args[0], SparseTensor) and name in vars(SparseTensor):
        return getattr(args[0], name)(*args[1:], **options)
    if name in ("add", "sub", "mul") and len(args) == 2:
        return getattr(args[1] * options.pop("alpha", 1), f"__r{name}__")(args[0], **options)
    refuse(name)
