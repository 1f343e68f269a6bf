"""Convolution layers."""

from collections.abc import Sequence
from typing import Any

import singe
from singe import Tensor
from singe._ops.arguments import per_axis
from singe._types.device import DeviceLike
from singe._types.dtypes import Dtype
from singe._types.errors import ShapeError
from singe._types.shape import Shape
from singe.nn import functional as F
from singe.nn._docstrings import with_details_of
from singe.nn._functions.checks import check_choice
from singe.nn._functions.conv import same_padding, transposed_sizes
from singe.nn._functions.families import Sizes
from singe.nn._layers.linear import reset_affine
from singe.nn._module import Module
from singe.nn._parameter import OptionalParameter, Parameter

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"]


class _Filters(Module):
    """The settings and weights of a convolution in either direction."""

    _rank: int
    transposed: bool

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
        padding_mode: str = "zeros",
        device: DeviceLike | None = None,
        dtype: Dtype | None = None,
    ) -> None:
        super().__init__()
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{in_channels} and {out_channels} channels don't make {groups} groups"
            )
        check_choice("padding_mode", padding_mode, "zeros", "reflect", "replicate", "circular")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size = per_axis(kernel_size, self._rank, "kernel_size")
        self.stride = per_axis(stride, self._rank, "stride")
        self.padding = self._checked_padding(padding)
        self.dilation = per_axis(dilation, self._rank, "dilation")
        self.groups, self.padding_mode = groups, padding_mode
        if self.transposed:
            shape = (in_channels, out_channels // groups, *self.kernel_size)
        else:
            shape = (out_channels, in_channels // groups, *self.kernel_size)
        self.weight = Parameter(singe.empty(shape, device=device, dtype=dtype))
        self.bias: OptionalParameter = (
            Parameter(self.weight.new_empty(out_channels)) if bias else None
        )
        self.reset_parameters()

    def _checked_padding(self, padding: Sizes | str) -> Shape | str:
        if not isinstance(padding, str):
            return per_axis(padding, self._rank, "padding")
        check_choice("a named padding", padding, "valid", "same")
        if self.transposed:
            raise ValueError(f"a transposed convolution's padding is sizes, not {padding!r}")
        if padding == "same" and set(self.stride) != {1}:
            raise ValueError(f"padding='same' needs a stride of 1, not {self.stride}")
        return padding

    def reset_parameters(self) -> None:
        reset_affine(self.weight, self.bias)


class _Conv(_Filters):
    transposed = False

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Subclasses written for PyTorch call this by name."""
        padding: Any = self.padding
        if self.padding_mode != "zeros" and padding != "valid":
            if padding == "same":
                sides = same_padding(self.kernel_size, self.dilation)
            else:
                sides = [(amount, amount) for amount in padding]
            amounts = [amount for side in reversed(sides) for amount in side]
            input, padding = F.pad(input, amounts, self.padding_mode), "valid"
        conv = (F.conv1d, F.conv2d, F.conv3d)[self._rank - 1]
        return conv(input, weight, bias, self.stride, padding, self.dilation, self.groups)


class _ConvTranspose(_Filters):
    transposed = True
    padding: Shape

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: DeviceLike | None = None,
        dtype: Dtype | None = None,
    ) -> None:
        check_choice("a transposed convolution's padding_mode", padding_mode, "zeros")
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias,
            padding_mode, device, dtype,
        )  # fmt: skip
        self.output_padding = per_axis(output_padding, self._rank, "output_padding")

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        """`output_size` picks among the sizes that a strided convolution maps to the input's."""
        extra = self.output_padding if output_size is None else self._extra(input, output_size)
        conv = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[self._rank - 1]
        return conv(
            input, self.weight, self.bias, self.stride, self.padding, extra, self.groups,
            self.dilation,
        )  # fmt: skip

    def _extra(self, x: Tensor, output_size: Sequence[int]) -> Shape:
        """The output padding that gives `output_size`."""
        sizes = x.shape[-self._rank :]
        least = transposed_sizes(sizes, self.kernel_size, self.stride, self.padding, self.dilation)
        most = tuple(size + step - 1 for size, step in zip(least, self.stride))
        extra = tuple(size - low for size, low in zip(output_size[-self._rank :], least))
        fits = all(0 <= each < step for each, step in zip(extra, self.stride))
        if len(output_size) not in (self._rank, x.ndim) or not fits:
            reason = f"output_size {tuple(output_size)} must be from {least} to {most}"
            raise ShapeError(reason).naming(type(self).__name__, x)
        return extra


class Conv2d(_Conv):
    """Convolution, from (N, in_channels, height, width) to (N, out_channels, height', width').

    For each result channel o and place p, over the input channels c and a filter's taps k:

        place = p * stride + k * dilation - padding
        result[o, p] = bias[o] + sum(weight[o, c, k] * input[c, place])

    An axis of size n becomes (n + 2 * padding - dilation * (kernel_size - 1) - 1) // stride + 1.
    N may be left out. `weight` is (out_channels, in_channels / groups, *kernel_size). It and `bias`
    start uniform within 1 / sqrt(the size of one filter).

    Args:
        in_channels, out_channels: How many channels the input and the result have.
        kernel_size: A filter's size: one for all axes, or one for each, as the other sizes are.
        stride: The step between windows.
        padding: What is added on each side, or "valid" for nothing, or "same" to keep the size.
        dilation: The step between a filter's taps.
        groups: The number of blocks of channels, each of which has its own filters.
        bias: Whether to add one, of the shape (out_channels,).
        padding_mode: "zeros", "reflect", "replicate" or "circular".
        device, dtype: Those of the weights.
    """

    _rank = 2


@with_details_of(Conv2d)
class Conv1d(_Conv):
    """Convolution, from (N, in_channels, length) to (N, out_channels, length')."""

    _rank = 1


@with_details_of(Conv2d)
class Conv3d(_Conv):
    """Convolution, from (N, in_channels, depth, height, width) to (N, out_channels, ...)."""

    _rank = 3


class ConvTranspose2d(_ConvTranspose):
    """Transposed convolution, from (N, in_channels, height, width) to (N, out_channels, ...).

    Each input channel c and place p adds a filter into the result. For each tap k and channel o:

        result[o, p * stride + k * dilation - padding] += weight[c, o, k] * input[c, p]

    An axis of size n becomes
    (n - 1) * stride - 2 * padding + dilation * (kernel_size - 1) + output_padding + 1.
    N may be left out. `weight` is (in_channels, out_channels / groups, *kernel_size).

    Args:
        in_channels, out_channels: How many channels the input and the result have.
        kernel_size: A filter's size: one for all axes, or one for each, as the other sizes are.
        stride: How far apart neighbouring inputs land.
        padding: What is cut from each side of the result.
        output_padding: What is given back at its far side.
        groups: The number of blocks of channels, each of which has its own filters.
        bias: Whether to add one, of the shape (out_channels,).
        dilation: The step between a filter's taps.
        padding_mode: Only "zeros".
        device, dtype: Those of the weights.
    """

    _rank = 2


@with_details_of(ConvTranspose2d)
class ConvTranspose1d(_ConvTranspose):
    """Transposed convolution, from (N, in_channels, length) to (N, out_channels, length')."""

    _rank = 1


@with_details_of(ConvTranspose2d)
class ConvTranspose3d(_ConvTranspose):
    """Transposed convolution of (N, in_channels, depth, height, width)."""

    _rank = 3
