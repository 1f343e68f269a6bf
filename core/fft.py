"""Discrete Fourier transforms of any length, in float32 and complex64.

`n` and `s` cut the input short or fill it with zeros first. `norm` says which direction divides by
the length: "backward" (the default), "forward", or "ortho" for the square root in both.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import singe
from singe import Tensor
from singe._ops.arguments import Dims, as_axes, as_axis
from singe._primitives.assembly import resized
from singe._primitives.fourier import Fourier, InverseRealFourier, RealFourier
from singe._types.errors import DtypeError, ShapeError

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip
__dir__ = __all__.copy  # so that dir() leaves out imports and helpers

Sizes = Sequence[int] | None
_POWERS = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}  # of 1 / n, going forward


def _prepared(name: str, x: Tensor, n: int | None, dim: int) -> tuple[int, int]:
    """The axis and the length of the signal."""
    if x.dtype in (singe.float64, "complex128"):
        reason = "singe has no complex128; cast to float32 or complex64"
        raise DtypeError(reason).naming(name, x)
    if x.ndim == 0:
        raise ShapeError("it needs an axis to transform").naming(name, x)
    axis = as_axis(dim, x.ndim)
    if n is None:
        n = 2 * (x.shape[axis] - 1) if name == "irfft" else x.shape[axis]
    if n < 1:
        raise ShapeError(f"the signal needs at least 1 point, not {n}").naming(name, x)
    return axis, operator.index(n)


def _normalized(x: Tensor, n: int, norm: str | None, inverse: bool) -> Tensor:
    if norm not in _POWERS:
        raise ValueError(f"norm is 'backward', 'ortho' or 'forward', not {norm!r}")
    power = 1 - _POWERS[norm] if inverse else _POWERS[norm]
    return x * math.pow(n, -power) if power else x


def fft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The transform along one axis."""
    axis, n = _prepared("fft", input, n, dim)
    (spectrum,) = Fourier(axis, inverse=False)(resized(input.to(singe.complex64), axis, n))
    return _normalized(spectrum, n, norm, inverse=False)


def ifft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `fft`."""
    axis, n = _prepared("ifft", input, n, dim)
    (signal,) = Fourier(axis, inverse=True)(resized(input.to(singe.complex64), axis, n))
    return _normalized(signal, n, norm, inverse=True)


def rfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The n // 2 + 1 frequencies of a real signal that are not negative."""
    if input.is_complex():
        raise DtypeError("it takes a real signal; use fft").naming("rfft", input)
    axis, n = _prepared("rfft", input, n, dim)
    (spectrum,) = RealFourier(axis)(resized(input.float(), axis, n))
    return _normalized(spectrum, n, norm, inverse=False)


def irfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `rfft`. Pass `n` for a signal of odd length."""
    axis, n = _prepared("irfft", input, n, dim)
    (signal,) = InverseRealFourier(axis, n)(resized(input.to(singe.complex64), axis, n // 2 + 1))
    return _normalized(signal, n, norm, inverse=True)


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


def fftfreq(n: int, d: float = 1.0, **options: Any) -> Tensor:
    """The frequencies that `fft` gives for `n` samples, `d` apart. The options are `full`'s."""
    cycles = singe.arange(n, device=options.get("device"))
    return _frequencies(singe.where(2 * cycles < n, cycles, cycles - n), n * d, **options)


def rfftfreq(n: int, d: float = 1.0, **options: Any) -> Tensor:
    """The frequencies that `rfft` gives."""
    return _frequencies(singe.arange(n // 2 + 1, device=options.get("device")), n * d, **options)


def _frequencies(cycles: Tensor, duration: float, dtype: Any = None, **options: Any) -> Tensor:
    return singe.tensor(cycles.double() / duration, dtype or singe.get_default_dtype(), **options)
