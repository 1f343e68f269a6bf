"""Convolution whose taps move."""

from singe import Tensor
from singe._types.device import DeviceLike
from singe._types.dtypes import Dtype
from singe._types.shape import Shape
from singe.nn import functional as F
from singe.nn._functions.families import Sizes
from singe.nn._layers.conv import _Filters

__all__ = ["DeformConv2d"]


class DeformConv2d(_Filters):
    """`Conv2d`, in which each tap k of the filter at each place p reads somewhere of its own:

        result[p] = sum(weight[k] * mask[p, k] * input[p + k + offset[p, k]]) + bias

    It is called on (N, in_channels, height, width) with an offset, and perhaps a mask, which are
    usually the results of a plain convolution of the same input. `functional.deform_conv2d` has
    their shapes.

    Args:
        in_channels, out_channels: How many channels the input and the result have.
        kernel_size: A filter's size: one for all axes, or one for each, as the other sizes are.
        stride, padding, dilation, groups, bias: As in `Conv2d`, but padding is only sizes.
        device, dtype: Those of the weights.
    """

    _rank, transposed = 2, False
    padding: Shape

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: Dtype | None = None,
    ) -> None:
        if isinstance(padding, str):
            raise ValueError(f"a deformable convolution's padding is sizes, not {padding!r}")
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias,
            device=device, dtype=dtype,
        )  # fmt: skip

    def forward(self, input: Tensor, offset: Tensor, mask: Tensor | None = None) -> Tensor:
        layout = self.stride, self.padding, self.dilation
        return F.deform_conv2d(input, offset, self.weight, self.bias, *layout, mask)
