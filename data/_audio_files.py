"""Decoding and resampling audio, through PyAV."""

import itertools
import os
from typing import IO, Any

import numpy as np

from singe._extras import needs
from singe.data._checks import whole_number


def decode_audio(
    file: str | os.PathLike[str] | IO[bytes], rate: int | None
) -> tuple[np.ndarray, int]:
    """The mean of a file's channels as float32, and its rate: `rate`, or else the file's own."""
    if rate is not None:
        rate = whole_number("the sampling rate", rate, 1)
    if isinstance(file, str | os.PathLike):
        with open(file, "rb") as opened:  # FFmpeg would take some names for URLs
            return decode_audio(opened, rate)
    try:
        import av
    except ImportError:
        raise ImportError(f"reading audio {needs('audio')}") from None

    name = getattr(file, "name", "the data")
    try:
        # An empty list of protocols keeps a playlist from opening other files or addresses.
        with av.open(file, "r", options={"protocol_whitelist": "none"}) as container:
            stream = next(iter(container.streams.audio), None)
            if stream is None or not stream.rate:  # the name alone can make FFmpeg expect a stream
                raise ValueError(f"{name} holds no audio")
            rate = rate or stream.rate
            return _resample(container.decode(stream), rate), rate
    except (av.FFmpegError, OSError) as error:
        raise ValueError(f"{name} is not an audio file, or is damaged: {error.strerror}") from error


def _resample(frames: Any, rate: int) -> np.ndarray:
    import av

    pieces = [np.zeros(0, np.float32)]
    # A resampler takes one kind of frame, and files that were joined can hold several.
    for _, run in itertools.groupby(frames, lambda f: (f.rate, f.layout.name, f.format.name)):
        resampler = av.AudioResampler(format="flt", rate=rate)
        for frame in itertools.chain(run, [None]):  # None flushes the resampler
            for piece in resampler.resample(frame):
                channels = piece.to_ndarray().reshape(piece.samples, -1)
                pieces.append(channels.mean(axis=1))
    return np.concatenate(pieces)
