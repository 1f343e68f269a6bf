"""From what a caller gives as audio to a row of samples for each channel to transcribe."""

import os
from collections.abc import Iterator
from typing import IO

import numpy as np

from singe import Tensor
from singe.data._audio_channels import mixed
from singe.data._audio_files import MAX_CHANNELS
from singe.data.audio import SAMPLE_RATE, load_audio

Audio = str | os.PathLike[str] | IO[bytes] | np.ndarray | Tensor | Iterator[np.ndarray]


def is_file(audio: object) -> bool:
    return isinstance(audio, str | os.PathLike) or hasattr(audio, "read")


def channel_rows(audio: Audio, channels: str | int) -> np.ndarray:
    """(channels, time), as the option `channels` says. An array's rows are views where possible."""
    if is_file(audio):
        audio = load_audio(audio, mono=channels == "mix")  # type: ignore[arg-type]
    samples = np.asarray(audio)
    rows = samples[None] if samples.ndim == 1 else samples
    if rows.ndim == 2 and len(rows) > MAX_CHANNELS:  # as sound libraries give them
        rows = rows.T
    if rows.ndim != 2 or rows.dtype.kind != "f" or not 0 < len(rows) <= MAX_CHANNELS:
        raise ValueError(
            f"audio is a file, or floats from -1 to 1 at {SAMPLE_RATE} Hz, shaped (time,) or "
            f"(channels, time), not {samples.dtype} {samples.shape}; divide 16-bit samples by 32768"
        )
    if isinstance(channels, str):
        return _mix(rows) if channels == "mix" and len(rows) > 1 else rows
    if channels >= len(rows):
        raise ValueError(f"there is no channel {channels}: the audio has {len(rows)}, from 0")
    return rows[channels : channels + 1]


def peak(rows: np.ndarray) -> float:
    """The largest magnitude."""
    found = float(np.maximum(-rows.min(initial=0), rows.max(initial=0)))
    if not np.isfinite(found):
        raise ValueError("the audio has samples that are NaN or infinite")
    return found


def _mix(rows: np.ndarray) -> np.ndarray:
    seconds = (rows[:, at : at + SAMPLE_RATE].T for at in range(0, rows.shape[1], SAMPLE_RATE))
    mix, done = np.empty((1, rows.shape[1]), np.float32), 0
    for block in mixed(seconds, SAMPLE_RATE):
        mix[0, done : done + len(block)] = block
        done += len(block)
    return mix
