"""The inverse of max pooling."""

import math
from collections.abc import Sequence
from typing import Protocol

from singe import Tensor
from singe._ops.arguments import per_axis
from singe._primitives.indexed import scatter
from singe._types.errors import ShapeError
from singe.nn._functions.checks import check_rank, check_same_shape
from singe.nn._functions.families import Sizes, named

__all__ = ["max_unpool1d", "max_unpool2d", "max_unpool3d"]


class MaxUnpooling(Protocol):
    """The signature of `max_unpool2d` and its kin."""

    def __call__(
        self,
        input: Tensor,
        indices: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        output_size: Sequence[int] | None = None,
    ) -> Tensor: ...


def _unpooling(rank: int) -> MaxUnpooling:
    def max_unpool(
        input: Tensor,
        indices: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        output_size: Sequence[int] | None = None,
    ) -> Tensor:
        """Zeros, with each value of (N, C, ...) put back where max pooling's `indices` say.

        An axis of size n becomes (n - 1) * stride + kernel_size - 2 * padding, unless the call
        gives an `output_size`, which must be within a stride of that.

        Args:
            kernel_size, stride, padding: Those of the pooling.
        """
        name = max_unpool.__name__
        check_rank(name, input, rank + 1, rank + 2)
        check_same_shape(name, input, indices)
        kernel = per_axis(kernel_size, rank, "kernel_size")
        steps = per_axis(stride or kernel, rank, "stride")
        axes = zip(input.shape[-rank:], kernel, steps, per_axis(padding, rank, "padding"))
        usual = tuple((n - 1) * s + k - 2 * p for n, k, s, p in axes)
        sizes = usual if output_size is None else tuple(output_size[-rank:])
        if len(sizes) != rank or any(abs(a - b) >= s for a, b, s in zip(sizes, usual, steps)):
            reason = f"output_size {sizes} must be within a stride {steps} of {usual}"
            raise ShapeError(reason).naming(name, input)
        zeros = input.new_zeros(*input.shape[:-rank], math.prod(sizes))
        flat = scatter(zeros, indices.flatten(-rank), input.flatten(-rank), zeros.ndim - 1)
        return flat.unflatten(-1, sizes)

    return named(f"max_unpool{rank}d", max_unpool)


max_unpool1d, max_unpool2d, max_unpool3d = map(_unpooling, (1, 2, 3))
