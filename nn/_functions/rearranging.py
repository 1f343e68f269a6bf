"""Functions that move pixels between channels, patches and images."""

import math

from singe import Tensor
from singe._engine.composite import composite
from singe._ops.arguments import per_axis
from singe._types.errors import ShapeError
from singe._types.shape import Shape
from singe.nn._functions.checks import check_rank
from singe.nn._functions.families import Sizes
from singe.nn._functions.windows import Pool, patches_for

__all__ = ["channel_shuffle", "fold", "pixel_shuffle", "pixel_unshuffle", "unfold"]


def _reordered(x: Tensor, parts: Shape, order: Shape, merged: Shape) -> Tensor:
    """Split the last three axes into `parts`, permute those, and merge them again."""
    first = x.ndim - 3
    permuted = x.view(*x.shape[:first], *parts).permute(*range(first), *(first + a for a in order))
    return permuted.clone().view(*x.shape[:first], *merged)


def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Spread channels over blocks of pixels: from (..., C * r * r, H, W) to (..., C, H * r, W * r).

    Args:
        upscale_factor: r.
    """
    r = upscale_factor
    if input.ndim < 3 or r < 1 or input.shape[-3] % r**2:
        raise ShapeError(f"its channels must divide by {r} * {r}").naming("pixel_shuffle", input)
    c, h, w = input.shape[-3] // r**2, input.shape[-2], input.shape[-1]
    return _reordered(input, (c, r, r, h, w), (0, 3, 1, 4, 2), (c, h * r, w * r))


def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """Make channels of blocks of pixels: from (..., C, H * r, W * r) to (..., C * r * r, H, W).

    Args:
        downscale_factor: r.
    """
    r = downscale_factor
    if input.ndim < 3 or r < 1 or input.shape[-2] % r or input.shape[-1] % r:
        reason = f"its height and width must divide by {r}"
        raise ShapeError(reason).naming("pixel_unshuffle", input)
    c, h, w = input.shape[-3], input.shape[-2] // r, input.shape[-1] // r
    return _reordered(input, (c, h, r, w, r), (0, 2, 4, 1, 3), (c * r * r, h, w))


def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """Interleave the channels of (N, C, ...): in two groups, 0 1 2 3 4 5 become 0 3 1 4 2 5.

    Args:
        groups: How many equal runs of channels there are.
    """
    if input.ndim < 3 or groups < 1 or input.shape[1] % groups:
        reason = f"it takes (N, C, ...) with channels that make {groups} groups"
        raise ShapeError(reason).naming("channel_shuffle", input)
    grouped = input.unflatten(1, (groups, input.shape[1] // groups))
    return grouped.transpose(1, 2).clone().flatten(1, 2)


def unfold(
    input: Tensor, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    """The patches of (N, C, H, W), padded with zeros, as the columns of (N, C * taps, patches).

    An axis of size n has (n + 2 * padding - dilation * (kernel_size - 1) - 1) // stride + 1.

    Args:
        kernel_size: A patch's size. Like the next three, it is one size or (height, width).
        dilation: The step between a patch's taps.
        padding: The border on each side of the image.
        stride: The step between patches.
    """
    check_rank("unfold", input, 3, 4)
    return _unfold(input, pool=patches_for(input.shape, kernel_size, dilation, padding, stride)[0])


@composite
def _unfold(x: Tensor, *, pool: Pool) -> Tensor:
    patches = pool.cut(x, 0).flatten(-2).flatten(-3, -2)  # (..., C, patches, taps)
    return patches.mT.flatten(-3, -2).clone()


def fold(
    input: Tensor,
    output_size: Sizes,
    kernel_size: Sizes,
    dilation: Sizes = 1,
    padding: Sizes = 0,
    stride: Sizes = 1,
) -> Tensor:
    """Add the columns of (N, C * taps, patches) into (N, C, H, W): the transpose of `unfold`.

    Args:
        output_size: (H, W).
        kernel_size: A patch's size. Like the next three, it is one size or (height, width).
        dilation: The step between a patch's taps.
        padding: The border on each side of the image.
        stride: The step between patches.
    """
    check_rank("fold", input, 2, 3)
    sizes = per_axis(output_size, 2, "output_size")
    taps = max(math.prod(per_axis(kernel_size, 2, "kernel_size")), 1)
    shape = (*input.shape[:-2], input.shape[-2] // taps, *sizes)
    pool, counts = patches_for(shape, kernel_size, dilation, padding, stride)
    if input.shape[-2] % taps or input.shape[-1] != math.prod(counts):
        reason = f"images of {sizes} need a multiple of {taps} rows and {math.prod(counts)} columns"
        raise ShapeError(reason).naming("fold", input)
    return _fold(input, pool=pool, counts=counts)


@composite
def _fold(x: Tensor, *, pool: Pool, counts: Shape) -> Tensor:
    columns = x.unflatten(-2, (pool.padded[-3], math.prod(pool.kernel))).mT
    return pool.add_back(columns.reshape(*pool.padded[:-2], *counts, *pool.kernel))
