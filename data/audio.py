"""Reading audio files, and the log-mel features that Whisper hears."""

import functools
import os
from collections.abc import Iterator
from typing import IO, TypeVar

import numpy as np

import singe
from singe import Tensor
from singe.data._audio_files import decode_audio, decode_stream
from singe.data._checks import whole_number

__all__ = [
    "HOP_LENGTH", "N_FFT", "N_FRAMES", "N_SAMPLES", "SAMPLE_RATE", "load_audio",
    "log_mel_spectrogram", "pad_or_trim", "stream_audio",
]  # fmt: skip
__dir__ = __all__.copy  # so that dir() leaves out imports and helpers

SAMPLE_RATE = 16_000
N_FFT = 400
HOP_LENGTH = 160
N_SAMPLES = 30 * SAMPLE_RATE  # in one of Whisper's windows
N_FRAMES = N_SAMPLES // HOP_LENGTH

Signal = TypeVar("Signal", np.ndarray, Tensor)


def load_audio(
    file: str | os.PathLike[str] | IO[bytes], sr: int = SAMPLE_RATE, *, mono: bool = True
) -> np.ndarray:
    """Read a path or a binary file as one float32 channel at `sr` samples a second.

    Takes wav, flac, mp3, ogg, m4a and whatever else FFmpeg reads, and gives its default track on
    the file's own clock: gaps are silence, and damage is passed over. Channels are averaged, and
    put in phase first where they would cancel; with `mono=False` they are rows, (channels, time).
    Needs the `audio` extra.
    """
    return decode_audio(file, sr, mono)[0]


def stream_audio(
    file: str | os.PathLike[str] | IO[bytes], sr: int = SAMPLE_RATE, *, raw_rate: int | None = None
) -> Iterator[np.ndarray]:
    """Read sound as it comes, as from a pipe, in float32 blocks of (channels, time).

    Args:
        file: In any format of `load_audio`'s that can be read from start to end. Open a pipe
            unbuffered, or each read waits for its buffer to fill.
        sr: The samples a second to give.
        raw_rate: Says that the file has no header, and is one channel of 16-bit little-endian
            samples at this rate.
    """
    return decode_stream(file, sr, raw_rate)


def pad_or_trim(array: Signal, length: int = N_SAMPLES, *, axis: int = -1) -> Signal:
    """An array or a tensor, cut or extended with zeros to `length`: by default, 30 seconds."""
    length = whole_number("length", length, 0)
    axis = range(array.ndim)[axis]
    kept = array[(slice(None),) * axis + (slice(length),)]
    missing = (*kept.shape[:axis], length - kept.shape[axis], *kept.shape[axis + 1 :])
    if isinstance(kept, Tensor):
        return singe.cat([kept, kept.new_zeros(missing)], axis)
    return np.concatenate([kept, np.zeros(missing, kept.dtype)], axis)


@singe.jit
def log_mel_spectrogram(
    audio: str | os.PathLike[str] | np.ndarray | Tensor,
    n_mels: int = 80,
    padding: int = 0,
    device: str | None = None,
) -> Tensor:
    """Whisper's input, ([batch,] n_mels, frames), with a frame for every 10 ms.

    `audio` is a path, or float samples at 16 kHz shaped ([batch,] time), and `padding` zeros are
    added to its end. Each clip is limited to the 80 dB below its own peak. The work is done on
    `device`, by default where the samples are.
    """
    if isinstance(audio, str | os.PathLike):
        audio = load_audio(audio)
    samples = singe.as_tensor(audio, device=device)
    if not samples.is_floating_point():
        raise ValueError(
            f"samples are floats from -1 to 1, not {samples.dtype.name}; scale them first"
        )
    samples = pad_or_trim(samples.float(), samples.shape[-1] + whole_number("padding", padding, 0))
    window = singe.hann_window(N_FFT, device=samples.device)
    spectra = singe.stft(samples, N_FFT, HOP_LENGTH, window=window, return_complex=True)
    power = spectra[..., :-1].abs().square()
    with singe.autocast(samples.device, enabled=False):  # powers span more than 16 bits hold
        mel = singe.tensor(_mel_filters(n_mels), device=samples.device) @ power
    bels = mel.clamp(min=1e-10).log10()
    return (bels.maximum(bels.amax((-2, -1), keepdim=True) - 8) + 4) / 4


@functools.cache
def _mel_filters(n_mels: int) -> np.ndarray:
    """Triangles of unit area, spaced on Slaney's scale: linear to 1 kHz, then logarithmic."""
    knee, log_step = 15, np.log(6.4) / 27  # 1 kHz in mels; the growth in each mel above it
    highest = knee + np.log(SAMPLE_RATE / 2 / 1000) / log_step
    mels = np.linspace(0, highest, whole_number("n_mels", n_mels, 1) + 2)[:, None]
    corners = 1000 * np.where(mels < knee, mels / knee, np.exp(log_step * (mels - knee)))
    low, peak, high = corners[:-2], corners[1:-1], corners[2:]
    hertz = np.fft.rfftfreq(N_FFT, 1 / SAMPLE_RATE)
    slopes = np.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak))
    return (slopes.clip(min=0) * 2 / (high - low)).astype(np.float32)
