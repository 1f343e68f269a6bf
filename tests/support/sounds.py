"""Audio files for tests."""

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
