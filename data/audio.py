"""Reading audio files."""

import os
from typing import IO

import numpy as np

from ._audio_files import decode_audio

__all__ = ["SAMPLE_RATE", "load_audio"]

SAMPLE_RATE = 16_000


def load_audio(file: str | os.PathLike[str] | IO[bytes], sr: int = SAMPLE_RATE) -> np.ndarray:
    """Read a path or a binary file as one float32 channel at `sr` samples a second.

    Takes wav, flac, mp3, ogg, m4a and whatever else FFmpeg reads, at any rate. Channels are
    averaged. Needs the `audio` extra.
    """
    return decode_audio(file, sr)[0]
