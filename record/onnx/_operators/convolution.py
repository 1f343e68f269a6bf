"""Convolution and its transpose, in 1 to 3 dimensions."""

import math
from collections.abc import Callable
from typing import Any

import singe
from singe import Tensor
from singe.nn import functional as F
from singe.record.onnx._operators.shape import laid_along, padded
from singe.record.onnx._operators.windows import AutoPad, Windows, halves
from singe.record.onnx._registry import Ints, operator


def for_rank(name: str, rank: int) -> Callable[..., Any]:
    """Such as `F.conv2d`, for "conv" and 2."""
    if not 1 <= rank <= 3:
        raise NotImplementedError(f"singe has {name} in 1 to 3 dimensions, not {rank}")
    return getattr(F, f"{name}{rank}d")


def kernel_of(weight: Tensor, stated: Ints) -> Ints:
    if stated and tuple(stated) != weight.shape[2:]:
        raise ValueError(f"kernel_shape {list(stated)} is not that of the weight, {weight.shape}")
    return weight.shape[2:]


@operator("Conv")
def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    group: int = 1,
    kernel_shape: Ints = (),
    auto_pad: AutoPad = "NOTSET",
    **layout: Any,
) -> Tensor:
    windows = Windows(x.shape[2:], kernel_of(weight, kernel_shape), auto_pad=auto_pad, **layout)
    even = [max(min(side), 0) for side in windows.sides]  # what singe's convolution can pad itself
    x = padded(x, [(a - both, b - both) for (a, b), both in zip(windows.sides, even)])
    convolve = for_rank("conv", windows.rank)
    return convolve(x, weight, bias, windows.strides, even, windows.dilations, group)


@operator("ConvTranspose")
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    group: int = 1,
    kernel_shape: Ints = (),
    auto_pad: AutoPad = "NOTSET",
    output_padding: Ints = (),
    output_shape: Ints = (),
    **layout: Any,
) -> Tensor:
    sizes = x.shape[2:]
    windows = Windows(sizes, kernel_of(weight, kernel_shape), **layout)
    strides, dilations, sides = windows.strides, windows.dilations, windows.sides
    extra = output_padding or [0] * windows.rank
    if output_shape or auto_pad.startswith("SAME"):
        wanted = output_shape[-windows.rank :] or [n * s for n, s in zip(sizes, strides)]
        full = ((n - 1) * s + k + e for n, s, k, e in zip(sizes, strides, windows.spans, extra))
        cuts = [have - want for have, want in zip(full, wanted, strict=True)]
        sides = [halves(cut, auto_pad) if cut > 0 else (0, cut) for cut in cuts]
    spread = for_rank("conv_transpose", windows.rank)
    if all(a == b >= 0 and e < s for (a, b), e, s in zip(sides, extra, strides)):
        return spread(x, weight, bias, strides, [a for a, _ in sides], extra, group, dilations)
    result = spread(x, weight, None, strides, 0, 0, group, dilations)
    result = padded(result, [(-a, e - b) for (a, b), e in zip(sides, extra)])
    return result if bias is None else result + laid_along(bias, 1, x.ndim)


@operator("Col2Im")
def col2im(x: Tensor, image_shape: Ints, block_shape: Ints, **layout: Any) -> Tensor:
    windows = Windows(image_shape, block_shape, **layout)
    size = math.prod(image_shape)
    numbers = singe.arange(size, device=x.device).view(image_shape)
    # Each column's element goes where a window would have read it. Padding goes to a spare place.
    places = windows.cut(windows.padded(numbers, size)).reshape(x.shape[2], math.prod(block_shape))
    columns = x.reshape(len(x), -1, places.numel())
    image = x.new_zeros(*columns.shape[:2], size + 1).index_add(2, places.T.flatten(), columns)
    return image[..., :size].unflatten(2, image_shape)
