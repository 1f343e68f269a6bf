"""Convolution and its transpose, once for 1, 2 and 3 dimensions."""

from typing import Any, Protocol

from singe import Tensor
from singe._engine.composite import product
from singe._engine.dispatch import apply
from singe._ops.arguments import per_axis
from singe._primitives.conv import Conv, ConvImage, Geometry
from singe._primitives.slices import Paste, Slice
from singe._types.errors import DtypeError, ShapeError
from singe._types.shape import Shape
from singe.nn._functions.families import Sizes, named
from singe.nn._functions.space_to_depth import convolved_in_blocks, gains_from_blocks

__all__ = ["conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d"]


def _hashable(sizes: Sizes | str) -> Sizes | str:
    return tuple(sizes) if isinstance(sizes, list) else sizes


class Convolution(Protocol):
    """The signature of `conv1d`, `conv2d` and `conv3d`."""

    def __call__(
        self,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Tensor: ...


def _convolution(rank: int) -> Convolution:
    def conv(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Tensor:
        """Correlate the input with a bank of filters.

        Args:
            input: (N, C, ...) or (C, ...).
            weight: (K, C / groups, ...), the K filters.
            bias: (K,).
            stride: The step between windows. Like the next two, it is one size or one an axis.
            padding: The zeros added on each side, or "valid" or "same".
            dilation: The step between a filter's taps.
            groups: The number of blocks of channels, each of which has its own filters.

        Returns:
            (N, K, ...), where an axis of size n becomes
            (n + 2 * padding - dilation * (kernel - 1) - 1) // stride + 1.
        """
        spacing = (_hashable(stride), _hashable(padding), _hashable(dilation))
        return _conv(input, weight, bias, rank=rank, spacing=spacing, groups=groups)

    return named(f"conv{rank}d", conv)


class TransposedConvolution(Protocol):
    """The signature of `conv_transpose2d` and its kin."""

    def __call__(
        self,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        dilation: Sizes = 1,
    ) -> Tensor: ...


def _transposed_convolution(rank: int) -> TransposedConvolution:
    def conv_transpose(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        dilation: Sizes = 1,
    ) -> Tensor:
        """The transpose of a convolution, with the filters (C, K / groups, ...)."""
        given = {"stride": stride, "padding": padding, "dilation": dilation}
        spacing = tuple(per_axis(sizes, rank, name) for name, sizes in given.items())
        extra = per_axis(output_padding, rank, "output_padding")
        return _conv_transpose(input, weight, bias, spacing=spacing, extra=extra, groups=groups)

    return named(f"conv_transpose{rank}d", conv_transpose)


conv1d, conv2d, conv3d = (_convolution(rank) for rank in (1, 2, 3))
conv_transpose1d, conv_transpose2d, conv_transpose3d = map(_transposed_convolution, (1, 2, 3))


def _batched(name: str, x: Tensor, weight: Tensor, rank: int) -> Tensor:
    if weight.ndim != rank + 2 or x.ndim not in (rank + 1, rank + 2):
        reason = f"the weight needs {rank + 2} axes, and the input {rank + 1} or {rank + 2}"
        raise ShapeError(reason).naming(name, x, weight)
    return x if x.ndim == weight.ndim else x.unsqueeze(0)


def _finished(name: str, result: Tensor, bias: Tensor | None, x: Tensor) -> Tensor:
    if bias is not None:
        if bias.shape != result.shape[1:2]:
            raise ShapeError(f"the bias needs {result.shape[1]} elements").naming(name, x, bias)
        if bias.dtype != x.dtype:
            raise DtypeError("they must have one dtype; cast with .to(dtype)").naming(name, x, bias)
        result = result + bias.view(-1, *[1] * (result.ndim - 2))
    return result if result.ndim == x.ndim else result.squeeze(0)


def same_padding(kernel: Shape, dilation: Shape) -> list[tuple[int, int]]:
    """What to add before and after each axis so that the result keeps its size."""
    totals = (step * (size - 1) for size, step in zip(kernel, dilation))
    return [(total // 2, total - total // 2) for total in totals]


def transposed_sizes(
    sizes: Shape, kernel: Shape, stride: Shape, padding: Shape, dilation: Shape
) -> Shape:
    """The smallest sizes that a convolution maps to `sizes`."""
    axes = zip(sizes, kernel, stride, padding, dilation)
    return tuple((n - 1) * s - 2 * p + d * (k - 1) + 1 for n, k, s, p, d in axes)


@product
def _conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    *,
    rank: int,
    spacing: tuple[Any, Sizes | str, Any],  # stride, padding and dilation
    groups: int,
) -> Tensor:
    name = f"conv{rank}d"
    image = _batched(name, x, weight, rank)
    stride, padding, dilation = spacing
    stride, dilation = per_axis(stride, rank, "stride"), per_axis(dilation, rank, "dilation")
    if padding == "valid":
        padding = 0
    elif isinstance(padding, str):
        if padding != "same" or set(stride) != {1}:
            raise ValueError(f"padding is sizes, 'valid', or with stride 1 'same'; not {padding!r}")
        sides = same_padding(weight.shape[2:], dilation)
        padding = [before for before, _ in sides]
        uneven = (0, 0, *(after - before for before, after in sides))
        grown = image.new_zeros([size + extra for size, extra in zip(image.shape, uneven)])
        image = apply(Paste(Slice.corner(image.shape)), grown, image)
    padding = per_axis(padding, rank, "padding")
    geometry = Geometry(image.shape, weight.shape, stride, padding, dilation, groups)
    result = apply(Conv(geometry), image, weight)  # which checks them; a plan drops it if unused
    if x.device.is_accelerator and gains_from_blocks(geometry):
        result = convolved_in_blocks(geometry, image, weight)
    return _finished(name, result, bias, x)


@product
def _conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    *,
    spacing: tuple[Shape, ...],
    extra: Shape,
    groups: int,
) -> Tensor:
    name = f"conv_transpose{len(extra)}d"
    stride, padding, dilation = spacing
    batch = _batched(name, x, weight, len(extra))
    least = transposed_sizes(batch.shape[2:], weight.shape[2:], stride, padding, dilation)
    sizes = tuple(size + more for size, more in zip(least, extra))
    if batch.shape[1] != len(weight):
        reason = f"the weight takes {len(weight)} channels, not {batch.shape[1]}"
        raise ShapeError(reason).naming(name, x, weight)
    if any(not 0 <= e < max(s, d) for e, s, d in zip(extra, stride, dilation)):
        raise ValueError(f"output_padding {extra} must be below the stride or the dilation")
    if min(sizes) < 1:
        raise ShapeError(f"the result would have the sizes {sizes}").naming(name, x, weight)
    image = (batch.shape[0], weight.shape[1] * groups, *sizes)
    geometry = Geometry(image, weight.shape, stride, padding, dilation, groups)
    if geometry.result != batch.shape:  # output_padding past the stride made room for more windows
        region = Slice.corner(batch.shape)
        batch = apply(Paste(region), batch.new_zeros(geometry.result), batch)
    return _finished(name, apply(ConvImage(geometry), batch, weight), bias, x)
