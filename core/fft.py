"""Discrete Fourier transforms of any length, in float32 and complex64.

`n` and `s` cut the input short or fill it with zeros first. `norm` says which direction divides by
the length: "backward" (the default), "forward", or "ortho" for the square root in both.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Unpack

from singe._ops.arguments import Dims, as_axes
from singe._ops.creation import FactoryOptions, arange, tensor
from singe._ops.fourier import fft, ifft, irfft, rfft
from singe._ops.information import get_default_dtype
from singe._ops.pointwise import where
from singe._tensor import Tensor

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip
__dir__ = __all__.copy  # so that dir() leaves out imports and helpers

Sizes = Sequence[int] | None


def _opposite(norm: str | None) -> str | None:
    return {None: "forward", "backward": "forward", "forward": "backward"}.get(norm, norm)


def hfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The real spectrum of a Hermitian signal, given by its first half."""
    return irfft(input.conj(), n, dim, _opposite(norm))


def ihfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `hfft`."""
    return rfft(input, n, dim, _opposite(norm)).conj_physical()


def _steps(x: Tensor, s: Sizes, dim: Dims) -> list[tuple[int | None, int]]:
    """The length and the axis of each one-dimensional transform."""
    if dim is None:
        dim = range(-(x.ndim if s is None else len(s)), 0)
    dims = dim if isinstance(dim, Sequence) else (dim,)
    if not dims or len(as_axes(dims, x.ndim)) != len(dims if s is None else s):
        raise ValueError(f"s {s} and dim {tuple(dims)} must name the same axes, at least one")
    lengths = [None] * len(dims) if s is None else s
    return [(None if n == -1 else n, axis) for n, axis in zip(lengths, dims)]


def fftn(input: Tensor, s: Sizes = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    """The transform along several axes, by default all."""
    for n, axis in _steps(input, s, dim):
        input = fft(input, n, axis, norm)
    return input


def ifftn(input: Tensor, s: Sizes = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    """The inverse of `fftn`."""
    for n, axis in _steps(input, s, dim):
        input = ifft(input, n, axis, norm)
    return input


def rfftn(input: Tensor, s: Sizes = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    """`fftn` of a real signal, without the negative frequencies of the last axis in `dim`."""
    *others, last = _steps(input, s, dim)
    spectrum = rfft(input, *last, norm)
    for n, axis in others:
        spectrum = fft(spectrum, n, axis, norm)
    return spectrum


def irfftn(input: Tensor, s: Sizes = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    """The inverse of `rfftn`."""
    *others, last = _steps(input, s, dim)
    for n, axis in others:
        input = ifft(input, n, axis, norm)
    return irfft(input, *last, norm)


def fft2(input: Tensor, s: Sizes = None, dim: Dims = (-2, -1), norm: str | None = None) -> Tensor:
    """`fftn` on the last two axes."""
    return fftn(input, s, dim, norm)


def ifft2(input: Tensor, s: Sizes = None, dim: Dims = (-2, -1), norm: str | None = None) -> Tensor:
    """`ifftn` on the last two axes."""
    return ifftn(input, s, dim, norm)


def rfft2(input: Tensor, s: Sizes = None, dim: Dims = (-2, -1), norm: str | None = None) -> Tensor:
    """`rfftn` on the last two axes."""
    return rfftn(input, s, dim, norm)


def irfft2(input: Tensor, s: Sizes = None, dim: Dims = (-2, -1), norm: str | None = None) -> Tensor:
    """`irfftn` on the last two axes."""
    return irfftn(input, s, dim, norm)


def fftshift(input: Tensor, dim: Dims = None) -> Tensor:
    """Frequencies in rising order, with zero in the middle."""
    axes = as_axes(dim, input.ndim)
    return input.roll([input.shape[axis] // 2 for axis in axes], axes)


def ifftshift(input: Tensor, dim: Dims = None) -> Tensor:
    """The inverse of `fftshift`."""
    axes = as_axes(dim, input.ndim)
    return input.roll([-(input.shape[axis] // 2) for axis in axes], axes)


def fftfreq(n: int, d: float = 1.0, **options: Unpack[FactoryOptions]) -> Tensor:
    """The frequencies that `fft` gives for `n` samples, `d` apart. The options are `full`'s."""
    cycles = arange(n, device=options.get("device"))
    return _frequencies(where(2 * cycles < n, cycles, cycles - n), n * d, options)


def rfftfreq(n: int, d: float = 1.0, **options: Unpack[FactoryOptions]) -> Tensor:
    """The frequencies that `rfft` gives."""
    return _frequencies(arange(n // 2 + 1, device=options.get("device")), n * d, options)


def _frequencies(cycles: Tensor, duration: float, options: FactoryOptions) -> Tensor:
    options["dtype"] = options.get("dtype") or get_default_dtype()
    return tensor(cycles.double() / duration, **options)
