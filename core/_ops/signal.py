"""Windows, and the short-time Fourier transform."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Unpack

import numpy as np

from singe._engine.dispatch import apply
from singe._ops.complex_numbers import view_as_real
from singe._ops.creation import FactoryOptions, arange, ones, tensor
from singe._ops.parts import cat
from singe._primitives.assembly import resized
from singe._primitives.base import Array
from singe._primitives.windows import OverlapAdd, Windows
from singe._types import dtypes
from singe._types.errors import DtypeError, ShapeError

if TYPE_CHECKING:
    from singe._tensor import Tensor

__all__ = [
    "bartlett_window", "blackman_window", "hamming_window", "hann_window", "istft",
    "kaiser_window", "stft",
]  # fmt: skip


def _window(
    symmetric: Callable[[int], Array],
    length: int,
    periodic: bool,
    options: FactoryOptions,
) -> Tensor:
    """A periodic window is the symmetric one that is a point longer, less its last point."""
    dtype = options["dtype"] = dtypes.as_dtype(options.get("dtype") or dtypes.default_float)
    if length < 0:
        raise ValueError(f"a window's length can't be negative, but it is {length}")
    if not dtype.is_floating_point:
        raise DtypeError(f"a window holds floats, not {dtype.name}")
    values = symmetric(length + periodic)[:length] if length > 1 else np.ones(length)
    return tensor(values, **options)


def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    **options: Unpack[FactoryOptions],
) -> Tensor:
    """alpha - beta * cos, over one period. The options are those of `tensor`."""

    def symmetric(length: int) -> Array:
        return alpha - beta * np.cos(np.linspace(0, 2 * math.pi, length))

    return _window(symmetric, window_length, periodic, options)


def hann_window(
    window_length: int, periodic: bool = True, **options: Unpack[FactoryOptions]
) -> Tensor:
    """One period of a raised cosine."""
    return _window(np.hanning, window_length, periodic, options)


def blackman_window(
    window_length: int, periodic: bool = True, **options: Unpack[FactoryOptions]
) -> Tensor:
    """The Blackman window."""
    return _window(np.blackman, window_length, periodic, options)


def bartlett_window(
    window_length: int, periodic: bool = True, **options: Unpack[FactoryOptions]
) -> Tensor:
    """A triangle."""
    return _window(np.bartlett, window_length, periodic, options)


def kaiser_window(
    window_length: int, periodic: bool = True, beta: float = 12.0, **options: Unpack[FactoryOptions]
) -> Tensor:
    """The Kaiser window, which narrows as `beta` grows."""
    return _window(lambda length: np.kaiser(length, beta), window_length, periodic, options)


def _zero_padded(x: Tensor, before: int, after: int) -> Tensor:
    left, right = (x.new_zeros(*x.shape[:-1], count) for count in (before, after))
    return cat([left, x, right], -1)


def _centered(signal: Tensor, margin: int, mode: str) -> Tensor:
    """The signal, continued by `margin` samples at both ends."""
    if mode == "constant":
        return _zero_padded(signal, margin, margin)
    length = signal.shape[-1]
    at = arange(-margin, length + margin, device=signal.device)
    if mode == "reflect":
        if margin >= length:
            reason = f"reflecting {margin} samples needs a longer signal; use pad_mode='constant'"
            raise ShapeError(reason).naming("stft", signal)
        return signal.index_select(-1, length - 1 - (length - 1 - at.abs()).abs())
    if mode not in ("replicate", "circular"):
        raise ValueError(f"pad_mode is reflect, constant, replicate or circular, not {mode!r}")
    return signal.index_select(-1, at % length if mode == "circular" else at.clamp(0, length - 1))


def _framing(
    like: Tensor, n_fft: int, hop_length: int | None, win_length: int | None, window: Tensor | None
) -> tuple[Windows, Tensor]:
    """How a batch of signals is cut into frames, and the window, filled up to a frame's length."""
    hop = n_fft // 4 if hop_length is None else hop_length
    length = n_fft if win_length is None else win_length
    if hop < 1 or not 0 < length <= n_fft:
        raise ValueError(
            f"hop_length ({hop}) must be positive, and win_length ({length}) 1 to n_fft ({n_fft})"
        )
    if window is None:
        window = ones(length, device=like.device)
    if window.shape != (length,):
        raise ShapeError(f"the window has the shape {window.shape}, but win_length is {length}")
    before = (n_fft - length) // 2
    return Windows(1, n_fft, hop), _zero_padded(window, before, n_fft - length - before)


def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
) -> Tensor:
    """The spectra of overlapping frames: from ([batch,] time) to ([batch,] frequency, frame)."""
    from singe._ops import fourier  # loaded on first use

    if input.ndim not in (1, 2):
        raise ShapeError("it takes (time,) or (batch, time)").naming("stft", input)
    windows, window = _framing(input, n_fft, hop_length, win_length, window)
    signals = input if input.ndim == 2 else input.unsqueeze(0)
    if center:
        signals = _centered(signals, n_fft // 2, pad_mode)
    frames = apply(windows, signals) * window
    onesided = not frames.is_complex() if onesided is None else onesided
    transform = fourier.rfft if onesided else fourier.fft
    spectra = transform(frames, norm="ortho" if normalized else None).mT
    spectra = spectra if input.ndim == 2 else spectra[0]
    return view_as_real(spectra) if return_complex is False else spectra


def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """The signal whose `stft` is nearest to `input`. Pass `length` to get back every sample."""
    from singe._ops import fourier  # loaded on first use

    if not input.is_complex():
        raise DtypeError("it takes complex spectra; use view_as_complex").naming("istft", input)
    if input.ndim not in (2, 3) or not input.numel():
        raise ShapeError("it takes ([batch,] frequency, frame), not empty").naming("istft", input)
    onesided = input.shape[-2] != n_fft if onesided is None else onesided
    if input.shape[-2] != (expected := n_fft // 2 + 1 if onesided else n_fft):
        raise ShapeError(f"n_fft {n_fft} needs {expected} frequencies").naming("istft", input)
    if onesided and return_complex:
        raise ValueError("a one-sided spectrum gives a real signal; pass return_complex=False")
    windows, window = _framing(input, n_fft, hop_length, win_length, window)
    spectra = (input if input.ndim == 3 else input.unsqueeze(0)).mT
    inverse = fourier.ifft if return_complex else fourier.irfft
    frames = inverse(spectra, n_fft, norm="ortho" if normalized else None)

    total = n_fft + windows.step * (frames.shape[1] - 1)
    start = n_fft // 2 if center else 0
    kept = slice(start, total - start if length is None else start + length)
    summed = apply(OverlapAdd(windows, total), frames * window)[:, kept]
    envelope = apply(OverlapAdd(windows, total), window.square().expand(1, *frames.shape[1:]))
    if (envelope[:, kept].abs() < 1e-11).any():
        raise ValueError("the windows leave some samples uncovered; use a shorter hop, or center")
    signals = resized(summed / envelope[:, kept], 1, length or summed.shape[1])
    return signals if input.ndim == 3 else signals[0]
