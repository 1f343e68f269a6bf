"""Pooling layers."""

from collections.abc import Sequence
from typing import Any

from singe import Tensor
from singe.nn import functional as F
from singe.nn._module import Module

__all__ = ["MaxPool1d", "MaxPool2d", "MaxPool3d"]

Sizes = int | Sequence[int]


class _MaxPool(Module):
    _rank: int

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, stride or kernel_size
        self.padding, self.dilation = padding, dilation
        self.return_indices, self.ceil_mode = return_indices, ceil_mode

    def forward(self, input: Tensor) -> Any:
        pool = (F.max_pool1d, F.max_pool2d, F.max_pool3d)[self._rank - 1]
        sizes = (self.kernel_size, self.stride, self.padding, self.dilation)
        return pool(input, *sizes, self.ceil_mode, self.return_indices)


class MaxPool1d(_MaxPool):
    """The largest value in each window of (N, C, length)."""

    _rank = 1


class MaxPool2d(_MaxPool):
    """The largest value in each window of (N, C, height, width)."""

    _rank = 2


class MaxPool3d(_MaxPool):
    """The largest value in each window of (N, C, depth, height, width)."""

    _rank = 3
