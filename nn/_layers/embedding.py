"""Lookup tables."""

from typing import Self

import singe
from singe import Tensor
from singe._types.device import DeviceLike
from singe._types.dtypes import Dtype
from singe.nn import functional as F
from singe.nn import init
from singe.nn._functions.checks import check_rank
from singe.nn._functions.embedding import refuse_sparse, row_of
from singe.nn._module import Module
from singe.nn._parameter import Parameter

__all__ = ["Embedding", "EmbeddingBag"]


class _Table(Module):
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: DeviceLike | None = None,
        dtype: Dtype | None = None,
    ) -> None:
        super().__init__()
        refuse_sparse(sparse)
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        shape = (num_embeddings, embedding_dim)
        if _weight is not None and _weight.shape != shape:
            raise ValueError(f"the weight needs the shape {shape}, not {_weight.shape}")
        self.padding_idx = row_of(padding_idx, num_embeddings)
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        table = singe.empty(shape, device=device, dtype=dtype) if _weight is None else _weight
        self.weight = Parameter(table, requires_grad=not _freeze)
        if _weight is None:
            self.reset_parameters()

    def reset_parameters(self) -> None:
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight.data[self.padding_idx] = 0


class Embedding(_Table):
    """A table of vectors, weight[input]: from integers of any shape (...) to (..., embedding_dim).

    Args:
        num_embeddings, embedding_dim: The shape of `weight`, which starts standard normal.
        max_norm: Rows that are looked up are first shrunk to this norm, in place.
        norm_type: The order of that norm.
        scale_grad_by_freq: Whether a row's gradient is divided by its count in the batch.
        sparse: Must be false: the gradient is dense.
        padding_idx: A row that starts at zero and is not trained.
        device, dtype: Those of the weights.
    """

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Self:
        """A table of these vectors, which with `freeze` is not trained."""
        check_rank("from_pretrained", embeddings, 2)
        count, width = embeddings.shape
        table = cls(
            count, width, padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse, embeddings
        )
        return table.requires_grad_(not freeze)

    def forward(self, input: Tensor) -> Tensor:
        options = (self.padding_idx, self.max_norm, self.norm_type, self.scale_grad_by_freq)
        return F.embedding(input, self.weight, *options, self.sparse)


class EmbeddingBag(_Table):
    """A table of vectors, which gives one vector for each bag of them: (bags, embedding_dim).

    A bag is a row of an input (bags, length), or the part of a flat one that starts at one of the
    call's `offsets`. An empty bag gives 0. A sum may take `per_sample_weights`, one an index.

    Args:
        num_embeddings, embedding_dim: The shape of `weight`, which starts standard normal.
        max_norm: Rows that are looked up are first shrunk to this norm, in place.
        norm_type: The order of that norm.
        scale_grad_by_freq: Whether a row's gradient is divided by its count in the batch.
        sparse: Must be false: the gradient is dense.
        mode: "sum", "mean" or "max".
        include_last_offset: Whether `offsets` also has the end of the last bag.
        padding_idx: A row that bags leave out.
        device, dtype: Those of the weights.
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: DeviceLike | None = None,
        dtype: Dtype | None = None,
    ) -> None:
        super().__init__(
            num_embeddings, embedding_dim, padding_idx, max_norm, norm_type, scale_grad_by_freq,
            sparse, _weight, device=device, dtype=dtype,
        )  # fmt: skip
        self.mode, self.include_last_offset = mode, include_last_offset

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> Self:
        """A table of these vectors, which with `freeze` is not trained."""
        check_rank("from_pretrained", embeddings, 2)
        count, width = embeddings.shape
        table = cls(
            count, width, max_norm, norm_type, scale_grad_by_freq, mode, sparse, embeddings,
            include_last_offset, padding_idx,
        )  # fmt: skip
        return table.requires_grad_(not freeze)

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        return F.embedding_bag(
            input, self.weight, offsets, self.max_norm, self.norm_type, self.scale_grad_by_freq,
            self.mode, self.sparse, per_sample_weights, self.include_last_offset, self.padding_idx,
        )  # fmt: skip
