"""Audio files for tests."""

import io
from fractions import Fraction

import numpy as np
import pytest

CODECS = {".wav": "pcm_s16le", ".flac": "flac", ".mp3": "mp3", ".ogg": "libopus", ".m4a": "aac"}
LAYOUTS = {1: "mono", 2: "stereo", 6: "5.1"}


def tone(rate, seconds=0.5):
    """440 Hz at full scale."""
    return np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate).astype(np.float32)


def write_sound(path, channels, rate):
    """Save (channels, samples) in the format that the path's suffix names."""
    av = pytest.importorskip("av")
    layout = LAYOUTS[len(channels)]
    with av.open(str(path), "w") as container:
        stream = container.add_stream(CODECS[path.suffix], rate=rate, layout=layout)
        frame = av.AudioFrame.from_ndarray(np.array(channels, np.float32), "fltp", layout)
        frame.rate, frame.pts = rate, 0
        container.mux(stream.encode(frame) + stream.encode(None))


def encoded(format, codec, pieces, rate=16_000, **tags):
    """A file's bytes, for a dict from each start in seconds to the samples of one channel."""
    av = pytest.importorskip("av")
    with av.open(file := io.BytesIO(), "w", format=format) as container:
        container.metadata.update(tags)
        mux_sound(container, container.add_stream(codec, rate=rate, layout="mono"), pieces)
    return file.getvalue()


def mux_sound(container, stream, pieces):
    """Encode the pieces as one stream, and then move each packet to its piece's time."""
    av = pytest.importorskip("av")
    frame = av.AudioFrame.from_ndarray(np.concatenate([*pieces.values()])[None], "flt", "mono")
    frame.rate, frame.time_base, frame.pts = stream.rate, Fraction(1, stream.rate), 0
    joins = np.cumsum([0, *map(len, pieces.values())])[:-1] / stream.rate
    delays = np.array([*pieces]) - joins
    for packet in stream.encode(frame) + stream.encode(None):
        if packet.pts is not None:
            piece = np.searchsorted(joins[1:], float(packet.pts * packet.time_base), "right")
            packet.pts = packet.dts = packet.pts + round(delays[piece] / packet.time_base)
        container.mux(packet)
