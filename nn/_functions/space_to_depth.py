"""A strided convolution of few channels, as an unstrided one of blocks of pixels.

Tensor cores take eight channels at a time, so the three of an image would leave them mostly idle.
"""

import math

from singe import Tensor
from singe._engine.dispatch import apply
from singe._primitives.assembly import resized
from singe._primitives.conv import Conv, Geometry
from singe._primitives.slices import Paste
from singe._types.shape import Shape

_CHANNELS_AT_ONCE = 8


def gains_from_blocks(geometry: Geometry) -> bool:
    """Whether it is strided and has few input channels, as a network's first layer is."""
    is_plain = geometry.groups == 1 and set(geometry.dilation) == {1}
    leaves_no_gaps = all(
        1 < step <= size for step, size in zip(geometry.stride, geometry.filter[2:])
    )
    return is_plain and leaves_no_gaps and 0 < 2 * geometry.image[1] <= _CHANNELS_AT_ONCE


def convolved_in_blocks(geometry: Geometry, image: Tensor, weight: Tensor) -> Tensor:
    stride, rank = geometry.stride, len(geometry.stride)
    taps = [-(-size // step) for size, step in zip(geometry.filter[2:], stride)]
    blocks = [count + size - 1 for count, size in zip(geometry.result[2:], taps)]
    image = apply(Paste(geometry.interior), image.new_zeros(geometry.padded), image)
    image, weight = _folded(image, blocks, stride), _folded(weight, taps, stride)
    plain = Geometry(image.shape, weight.shape, (1,) * rank, (0,) * rank, (1,) * rank, 1)
    return apply(Conv(plain), image, weight)


def _folded(x: Tensor, counts: list[int], block: Shape) -> Tensor:
    """`counts` blocks along each axis, with the pixels of each as channels. Zeros fill them up."""
    unit = _CHANNELS_AT_ONCE // math.gcd(_CHANNELS_AT_ONCE, math.prod(block))
    x = resized(x, 1, -(-x.shape[1] // unit) * unit)
    for axis, (count, size) in enumerate(zip(counts, block), start=2):
        x = resized(x, axis, count * size)
    x = x.reshape(*x.shape[:2], *(n for pair in zip(counts, block) for n in pair))
    across, within = range(2, x.ndim, 2), range(3, x.ndim, 2)
    return x.permute(0, *within, 1, *across).flatten(1, 1 + len(block))
