"""Layers that resize or rearrange images."""

from singe.nn import functional as F
from singe.nn._functions.families import Sizes
from singe.nn._functions.interpolation import Factors
from singe.nn._layers.stateless import Stateless

__all__ = [
    "ChannelShuffle", "Fold", "PixelShuffle", "PixelUnshuffle", "Unfold", "Upsample",
    "UpsamplingBilinear2d", "UpsamplingNearest2d",
]  # fmt: skip


class Upsample(Stateless, function=F.interpolate):
    size: Sizes | None = None
    scale_factor: Factors | None = None
    mode: str = "nearest"
    align_corners: bool | None = None
    recompute_scale_factor: bool | None = None


class UpsamplingNearest2d(Upsample):
    """`Upsample` of (N, C, height, width) in the mode "nearest".

    Args:
        size: The new (height, width), or one size for both.
        scale_factor: In its place, what they are multiplied by.
    """

    def __init__(self, size: Sizes | None = None, scale_factor: Factors | None = None) -> None:
        super().__init__(size, scale_factor)


class UpsamplingBilinear2d(Upsample):
    """`Upsample` of (N, C, height, width) in the mode "bilinear", with aligned corners.

    Args:
        size: The new (height, width), or one size for both.
        scale_factor: In its place, what they are multiplied by.
    """

    def __init__(self, size: Sizes | None = None, scale_factor: Factors | None = None) -> None:
        super().__init__(size, scale_factor, "bilinear", align_corners=True)


class PixelShuffle(Stateless, function=F.pixel_shuffle):
    upscale_factor: int


class PixelUnshuffle(Stateless, function=F.pixel_unshuffle):
    downscale_factor: int


class ChannelShuffle(Stateless, function=F.channel_shuffle):
    groups: int


class Unfold(Stateless, function=F.unfold):
    kernel_size: Sizes
    dilation: Sizes = 1
    padding: Sizes = 0
    stride: Sizes = 1


class Fold(Stateless, function=F.fold):
    output_size: Sizes
    kernel_size: Sizes
    dilation: Sizes = 1
    padding: Sizes = 0
    stride: Sizes = 1
