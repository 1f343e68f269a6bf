"""Convolution layers."""

from collections.abc import Sequence

import singe
from singe import Tensor
from singe._engine.dtypes import Dtype
from singe._ops.arguments import per_axis
from singe.nn import functional as F
from singe.nn._layers.linear import reset_affine
from singe.nn._module import Module
from singe.nn._parameter import Parameter

__all__ = ["Conv1d", "Conv2d", "Conv3d"]

Sizes = int | Sequence[int]


class _Conv(Module):
    _rank: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        *,
        device: str | None = None,
        dtype: Dtype | None = None,
    ) -> None:
        super().__init__()
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{in_channels} and {out_channels} channels don't make {groups} groups"
            )
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size = per_axis(kernel_size, self._rank, "kernel_size")
        self.stride = per_axis(stride, self._rank, "stride")
        self.padding = (
            padding if isinstance(padding, str) else per_axis(padding, self._rank, "padding")
        )
        self.dilation = per_axis(dilation, self._rank, "dilation")
        self.groups = groups
        shape = (out_channels, in_channels // groups, *self.kernel_size)
        self.weight = Parameter(singe.empty(shape, device=device, dtype=dtype))
        self.bias = Parameter(self.weight.new_empty(out_channels)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        reset_affine(self.weight, self.bias)

    def forward(self, input: Tensor) -> Tensor:
        conv = (F.conv1d, F.conv2d, F.conv3d)[self._rank - 1]
        return conv(
            input, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
        )


class Conv1d(_Conv):
    """Convolution over (N, C, length)."""

    _rank = 1


class Conv2d(_Conv):
    """Convolution over (N, C, height, width)."""

    _rank = 2


class Conv3d(_Conv):
    """Convolution over (N, C, depth, height, width)."""

    _rank = 3
