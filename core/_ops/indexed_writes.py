"""Scatters in place. Each costs what it writes, however large the tensor is."""

from __future__ import annotations

from typing import TYPE_CHECKING

from singe._ops.arguments import as_axis
from singe._ops.indexing import by_element, by_slice, scatter_options
from singe._ops.pointwise import scaled
from singe._ops.updates import scatter_into
from singe._primitives.base import replaced
from singe._primitives.reduce import PROD, SUM, Combiner
from singe._types import dtypes
from singe._types.spec import Number

if TYPE_CHECKING:
    from singe._tensor import Tensor


def scatter_(
    self: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor | Number | None = None,
    *,
    value: Number | None = None,
    reduce: str | None = None,
) -> Tensor:
    """`scatter`, in place."""
    source, reduce = scatter_options(src, value, reduce)
    combiner = {None: None, "sum": SUM, "prod": PROD}[reduce]
    return _write_elements("scatter_", self, dim, index, source, combiner)


def scatter_add_(self: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """`scatter_add`, in place."""
    return _write_elements("scatter_add_", self, dim, index, src, SUM)


def index_copy_(self: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """`index_copy`, in place."""
    scatter_into(*by_slice("index_copy_", self, dim, index, source))
    return self


def index_add_(
    self: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Number | None = None
) -> Tensor:
    """`index_add`, in place."""
    source = source if alpha is None else scaled(source, alpha, source)
    scatter_into(*by_slice("index_add_", self, dim, index, source), SUM)
    return self


def index_fill_(self: Tensor, dim: int, index: Tensor, value: Tensor | Number) -> Tensor:
    """`index_fill`, in place."""
    if self.ndim == 0 or self.requires_grad or getattr(value, "requires_grad", False):
        # A scatter would count the gradient of a repeated position twice.
        return self.copy_(self.index_fill(dim, index, value))
    shape = replaced(self.shape, as_axis(dim, self.ndim), index.numel())
    source = (
        self.new_zeros(()).masked_fill(self.new_ones((), dtype=dtypes.bool_), value).expand(shape)
    )
    scatter_into(*by_slice("index_fill_", self, dim, index, source), wraps=True)
    return self


def _write_elements(
    name: str, x: Tensor, dim: int, index: Tensor, src: Tensor | Number, combiner: Combiner | None
) -> Tensor:
    if scattering := by_element(name, x, dim, index, src):
        scatter_into(*scattering, combiner)
    return x
