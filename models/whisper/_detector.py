"""Silero's voice detector (MIT licence), run on many parts of a recording at once."""

from __future__ import annotations

import numpy as np

import singe
from singe import Tensor, nn
from singe._ops.creation import adopt
from singe.nn import functional as F

FRAME = 512  # samples that get one verdict
# An LSTM takes one frame after another. So a recording is cut into lanes that run side by side,
# and each hears a little of what came before it, to settle its state.
LANE, WARM_UP = 256, 64  # frames

_CONTEXT = 64  # samples before a frame that are heard with it
_N_FFT, _HOP = 256, 128
_FAINTEST_PEAK, _USUAL_PEAK = 0.0005, 0.5


class VoiceDetector(nn.Module):
    """The network, with the names of its makers' safetensors but for the LSTM's."""

    def __init__(self) -> None:
        super().__init__()
        self.stft_conv = nn.Conv1d(1, _N_FFT + 2, _N_FFT, stride=_HOP, bias=False)
        self.conv1 = nn.Conv1d(_N_FFT // 2 + 1, 128, 3)
        self.conv2 = nn.Conv1d(128, 64, 3, stride=2)
        self.conv3 = nn.Conv1d(64, 64, 3, stride=2)
        self.conv4 = nn.Conv1d(64, 128, 3)
        self.lstm = nn.LSTM(128, 128, batch_first=True)
        self.final_conv = nn.Conv1d(128, 1, 1)

    @property
    def device(self) -> singe.device:
        return self.final_conv.weight.device

    def forward(self, samples: Tensor) -> Tensor:
        """The chance of speech in each frame, (lanes, frames), from (lanes, 64 + frames * 512)."""
        frames = samples.unfold(1, _CONTEXT + FRAME, FRAME)
        x = F.pad(frames, (0, _CONTEXT), mode="reflect").flatten(0, 1).unsqueeze(2)
        real, imaginary = _convolve(self.stft_conv, x).chunk(2, dim=2)
        x = (real.square() + imaginary.square()).sqrt()
        for conv in (self.conv1, self.conv2, self.conv3, self.conv4):
            x = _convolve(conv, F.pad(x, (0, 0, 1, 1))).relu()
        x, _ = self.lstm(x.reshape(*frames.shape[:2], -1))
        return _convolve(self.final_conv, x.relu()).squeeze(2).sigmoid()

    def chances(self, samples: np.ndarray, first: int, lanes: int, peak: float) -> np.ndarray:
        """For the frames of `lanes` lanes from the sample `first`. Past the end is silence.

        The network misses faint speech, so a recording whose `peak` is low is made louder.
        """
        start, stop = first - WARM_UP * FRAME - _CONTEXT, first + lanes * LANE * FRAME
        heard = samples[max(start, 0) : stop]
        padded = np.zeros(stop - start, np.float32)
        padded[max(-start, 0) :][: len(heard)] = heard
        if start < 0:  # it warms up on its own opening, since a sudden start passes for a voice
            padded[:-start] = padded[-start : -2 * start]
        gain = _USUAL_PEAK / min(max(peak, _FAINTEST_PEAK), _USUAL_PEAK)
        with singe.no_grad(), singe.autocast(self.device, enabled=False):
            return self._in_lanes(adopt(padded, self.device), gain).numpy()

    @singe.jit
    def _in_lanes(self, samples: Tensor, gain: float) -> Tensor:
        lanes = (samples * gain).unfold(0, _CONTEXT + (WARM_UP + LANE) * FRAME, LANE * FRAME)
        return self(lanes)[:, WARM_UP:].flatten()


def _convolve(conv: nn.Conv1d, x: Tensor) -> Tensor:
    """On (batch, length, channels), as one product: a frame is too short for a convolution."""
    patches = x.unfold(1, conv.kernel_size[0], conv.stride[0]).flatten(2)
    return F.linear(patches, conv.weight.flatten(1), conv.bias)
