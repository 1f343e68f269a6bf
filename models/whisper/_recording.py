"""A recording on its way through Whisper: cut into pieces, whose segments come out in order."""

import bisect
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from singe.data.audio import SAMPLE_RATE
from singe.models.whisper._batches import padded_size
from singe.models.whisper._cutting import Cutter
from singe.models.whisper._detector import FRAME, LANE, VoiceDetector
from singe.models.whisper._listening import Listener
from singe.models.whisper._loudness import loudness
from singe.models.whisper._piece import Channel, Piece
from singe.models.whisper._samples import channel_rows, peak
from singe.models.whisper._segments import Segment
from singe.models.whisper._transcribe_options import TranscribeOptions

_LANE = LANE * FRAME
_LANES_ON_CPU, _LANES_ON_GPU = 8, 64  # that the detector hears at a time


class Recording:
    """Rows of samples, one for each channel. The detector runs only a little ahead of Whisper.

    Attributes:
        pieces: Those that are cut and not done, by their start.
        is_cut: Whether no more will come.
    """

    is_live = False

    def __init__(
        self,
        rows: np.ndarray,
        options: TranscribeOptions,
        detector: VoiceDetector | None,
        language: str | None,
        prompt: list[int],
    ) -> None:
        self.rows, self.options, self.detector, self.peak = rows, options, detector, peak(rows)
        self.language, self.prompt = language, prompt
        self.pieces: list[Piece] = []
        self.is_cut = False
        self._cutters: dict[Channel, Cutter] = {}
        self._origin = 0  # the sample that the rows start at
        self._detected = 0  # samples
        self._ready: list[Segment] = []

    @property
    def length(self) -> int:
        """In samples, so far."""
        return self._origin + self.rows.shape[1]

    @property
    def position(self) -> int:
        """All before this sample is transcribed."""
        uncut = [] if self.is_cut else [each.position for each in self._cutters.values()] or [0]
        return min([*uncut, *(piece.position for piece in self.pieces)], default=self.length)

    @property
    def is_done(self) -> bool:
        return self.is_cut and not self.pieces

    @property
    def would_wait(self) -> bool:
        """Whether `cut_more` has to wait for audio."""
        return False

    def cut_more(self) -> None:
        """Find the next pieces, if the next minutes have any."""
        if self.detector is None:
            for channel, row in zip(self._channels(), self.rows):
                self._add(Piece(row, 0, channel, None))
            self.is_cut = True
        else:
            self._detect(self.length, is_last=True)
            self.is_cut = self._detected >= self.length

    def keep(self, segments: list[Segment]) -> None:
        """Until all before them are ready too."""
        self._ready += segments

    def release(self) -> list[Segment]:
        """The kept segments that no other can come before."""
        self.pieces = [piece for piece in self.pieces if not piece.is_done]
        self._ready.sort(key=lambda segment: (segment.start, segment.channel))
        limit = math.inf if self.is_done else self.position / SAMPLE_RATE
        count = bisect.bisect_left(self._ready, limit, key=lambda segment: segment.start)
        released, self._ready = self._ready[:count], self._ready[count:]
        return released

    def close(self) -> None:
        """Stop reading."""

    def _channels(self) -> list[Channel]:
        """They are made at the first samples, which tell how many live audio has."""
        if not self._cutters:
            chosen = self.options.channels
            for row in range(len(self.rows)):
                number = None if chosen == "mix" else row if chosen == "split" else int(chosen)
                cutter = Cutter(self.options.vad_threshold, self.is_live)
                self._cutters[Channel(number, self.language, self.prompt)] = cutter
        return list(self._cutters)

    def _detect(self, end: int, is_last: bool) -> None:
        """Go one block further toward the sample `end`."""
        first = self._detected // _LANE * _LANE  # so that lanes don't depend on how audio came
        device = self.detector.device if self.detector else None
        most = _LANES_ON_GPU if device and device.is_accelerator else _LANES_ON_CPU
        lanes = min(max(math.ceil((end - first) / _LANE), 1), most)
        stop = min(first + lanes * _LANE, math.ceil(end / FRAME) * FRAME)
        for channel, row in zip(self._channels(), self.rows):
            if self.detector:
                count = padded_size(lanes, most, self.detector.device)
                chances = self.detector.chances(row, first - self._origin, count, self.peak)
            else:  # all counts as speech, and is cut where it is faintest
                levels = loudness(row[first - self._origin : stop - self._origin], FRAME)
                chances = 1 + np.append(levels, 0) / (self.peak or 1)
            new = chances[(self._detected - first) // FRAME : (stop - first) // FRAME]
            for start, until, speech in self._cutters[channel].cut(new, is_last and stop >= end):
                samples = row[start - self._origin : until - self._origin]
                self._add(Piece(samples, start, channel, speech if self.detector else None))
        self._detected = stop

    def _add(self, piece: Piece) -> None:
        if not piece.is_done:
            bisect.insort(self.pieces, piece, key=lambda each: each.start)


class LiveRecording(Recording):
    """From `blocks` of samples, or a Listener of them. It holds only what is still to be cut."""

    is_live = True

    def __init__(
        self,
        blocks: Iterator[Any],
        options: TranscribeOptions,
        detector: VoiceDetector | None,
        language: str | None,
        prompt: list[int],
    ) -> None:
        super().__init__(np.zeros((1, 0), np.float32), options, detector, language, prompt)
        self._listener = blocks if isinstance(blocks, Listener) else Listener(blocks)

    @property
    def would_wait(self) -> bool:
        return not self._listener.has_more

    def cut_more(self) -> None:
        blocks = next(self._listener, None)
        self.is_cut = blocks is None
        if blocks:
            self._append([channel_rows(block, self.options.channels) for block in blocks])
        end = self.length if self.is_cut else self.length // FRAME * FRAME
        while end:
            self._detect(end, is_last=not blocks)
            if self._detected >= end:
                break

    def close(self) -> None:
        self._listener.close()

    def _append(self, blocks: list[np.ndarray]) -> None:
        uncut = min((cutter.position for cutter in self._cutters.values()), default=0)
        origin = max(uncut - 2 * _LANE, self._origin)  # the detector hears a lane from its start
        held = [self.rows[:, origin - self._origin :]] if self.length else []
        self.rows, self._origin = np.concatenate([*held, *blocks], axis=1), origin
        self.peak = max(self.peak, *map(peak, blocks))
