"""The methods that follow Burn. Its reductions keep their axis, and give values only."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from singe._ops import logic, pointwise, shape
from singe._ops.arguments import existing_axis
from singe._primitives.base import replaced
from singe._types import dtypes
from singe._types.errors import DtypeError, ShapeError

if TYPE_CHECKING:
    from singe._tensor import Tensor


class BurnMethods:
    __slots__ = ()

    equal_elem = logic.eq
    not_equal_elem = logic.ne
    mask_fill = pointwise.masked_fill
    max_pair = pointwise.maximum
    min_pair = pointwise.minimum
    swap_dims = shape.transpose

    def mask_where(self: Any, mask: Tensor, value: Tensor) -> Tensor:
        """The elements of `value` where `mask` holds, and this tensor's elsewhere."""
        return value.where(mask, self)

    def repeat_dim(self: Any, dim: int, times: int) -> Tensor:
        """The whole tensor, `times` times along one axis."""
        axis = existing_axis("repeat_dim", self, dim)
        return self.repeat(replaced((1,) * self.ndim, axis, times))

    def slice_assign(self: Any, slices: Sequence[slice], value: Tensor) -> Tensor:
        """A copy with `value` in the region that `slices` cut from the leading axes."""
        result = self.clone()
        result[tuple(slices) if isinstance(slices, Sequence) else slices] = value
        return result

    def scatter_or(self: Any, dim: int, index: Tensor, value: Tensor) -> Tensor:
        """A copy with out[index[i, j], j] |= value[i, j] for dim 0."""
        if self.dtype != dtypes.bool_ or value.dtype != dtypes.bool_:
            raise DtypeError("it takes bools; cast with .bool()").naming("scatter_or", self, value)
        return self.scatter_reduce(dim, index, value, "amax")

    def sum_dim(self: Any, dim: int) -> Tensor:
        """The sum along an axis, which is kept."""
        return self.sum(dim, keepdim=True)

    def mean_dim(self: Any, dim: int) -> Tensor:
        """The mean along an axis, which is kept. That of integers is rounded toward zero."""
        if dtypes.kind(self.dtype) is not dtypes.Kind.INT:
            return self.mean(dim, keepdim=True)
        count = self.size(dim) if self.ndim else 1
        if count == 0:
            raise ShapeError("integers have no mean over an empty axis").naming("mean_dim", self)
        return self.sum_dim(dim).div(count, rounding_mode="trunc").to(self.dtype)

    def prod_dim(self: Any, dim: int) -> Tensor:
        """The product along an axis, which is kept."""
        return self.prod(dim, keepdim=True)

    def max_dim(self: Any, dim: int) -> Tensor:
        """The largest value along an axis, which is kept. The first of ties takes the gradient."""
        return self.max(dim, keepdim=True).values

    def min_dim(self: Any, dim: int) -> Tensor:
        """The smallest value along an axis, which is kept. The first of ties takes the gradient."""
        return self.min(dim, keepdim=True).values

    def any_dim(self: Any, dim: int) -> Tensor:
        """Whether some element along an axis is true. The axis is kept."""
        return self.bool().any(dim, keepdim=True)

    def all_dim(self: Any, dim: int) -> Tensor:
        """Whether every element along an axis is true. The axis is kept."""
        return self.bool().all(dim, keepdim=True)
