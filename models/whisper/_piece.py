"""Moving through a piece of a recording, 30 seconds at a time."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from singe.data.audio import N_SAMPLES, SAMPLE_RATE
from singe.models.whisper._loudness import (
    SYLLABLE,
    is_hiss,
    is_silent,
    longest_pause,
    loudness,
    sounding,
)
from singe.models.whisper._options import DecodingResult
from singe.models.whisper._placing import placed
from singe.models.whisper._segments import Segment
from singe.models.whisper._tokenizer import SECONDS_PER_TIMESTAMP, Tokenizer

Span = tuple[int, int | None, list[int]]  # start and end in samples, and the tokens

_SAMPLES_PER_TIMESTAMP = round(SECONDS_PER_TIMESTAMP * SAMPLE_RATE)
_SHORTEST_REMARK = 6  # syllables of sound; a shorter scrap of audio invites invention
_SHORTEST_OMISSION = 20  # likewise; less may be an error in a segment's time
_SHORTEST_TWO_TURNS = 4 * SAMPLE_RATE
_FEWEST_BYTES_PER_SYLLABLE = 1.15  # of text in UTF-8; English that is read aloud has about 1.7
_TRUSTED_TEMPERATURE = 0.5  # text sampled above it would mislead the next window
_LONGEST_PROMPT = 1024  # tokens; more than any decoder reads


@dataclass(eq=False)
class Channel:
    """What the pieces of one channel of a recording share."""

    number: int | None
    language: str | None
    prompt: list[int]

    def remember(self, segments: list[Segment], temperature: float) -> None:
        """Prompt the next window with these too."""
        prompt = self.prompt + [token for segment in segments for token in segment.tokens]
        self.prompt = prompt[-_LONGEST_PROMPT:] if temperature <= _TRUSTED_TEMPERATURE else []


class Piece:
    """Samples from `start` of a recording, and how far they are transcribed.

    It is a stretch with runs of `speech` or, without voice detection, a whole channel.

    At a change of speaker Whisper often writes as if no more were said. It ends its text there,
    stretches a segment's time over the other speaker, or starts the next segment after them. In
    each case the sound that its words don't account for is heard again.
    """

    def __init__(
        self, samples: np.ndarray, start: int, channel: Channel, speech: np.ndarray | None
    ) -> None:
        self.samples, self.start, self.channel, self.speech = samples, start, channel, speech
        self.offset = 0
        self.is_leftover = False  # whether the model has already passed over the rest once
        self._cut = 0  # a pause at which the window ends early, while that lies ahead
        self._pass_silence()

    @property
    def window(self) -> np.ndarray:
        """The next 30 seconds, or what is left."""
        end = self._cut if self.offset < self._cut else self.offset + N_SAMPLES
        return self.samples[self.offset : end]

    @property
    def position(self) -> int:
        """Where the window starts in the recording."""
        return self.start + self.offset

    @property
    def is_done(self) -> bool:
        return self.offset >= len(self.samples)

    def skip(self) -> None:
        """Move past a window that holds no speech."""
        self.offset += len(self.window)
        self._pass_silence()

    def take(
        self,
        result: DecodingResult,
        tokenizer: Tokenizer,
        align: Callable[[list[Segment], int], list[Segment]] | None,
    ) -> list[Segment]:
        """The window's whole segments, after which the next window starts.

        `align` gives them their words, from the window's length.
        """
        length, is_cut = len(self.window), self.offset < self._cut
        is_last, levels = self.offset + length == len(self.samples), self._levels()
        spans = list(_spans(result.tokens, tokenizer.timestamps))
        resume = _resume_point(spans, length, levels, ends_speech=is_last or is_cut)
        self.is_leftover = is_last and bool(spans) and spans[-1][1] is not None
        if before_gap := _before_first_gap(spans, levels):
            spans, self.is_leftover = before_gap, False
            resume = _resume_point(spans, length, levels, ends_speech=False)
        if not is_cut and (stretched := _first_stretched(spans, levels, tokenizer)):
            resume, pause = stretched
            self._cut, self.is_leftover = self.offset + pause, False

        quality = (result.avg_logprob, result.compression_ratio, result.no_speech_prob)
        segments = [
            Segment(
                start / SAMPLE_RATE,
                min(end or length, length) / SAMPLE_RATE,
                text,
                tokens,
                result.temperature,
                *quality,
                channel=self.channel.number,
                language=result.language,
            )
            for start, end, tokens in spans
            if start < resume and (text := tokenizer.decode(tokens)).strip()
        ]
        if align and segments:
            segments = align(segments, length)
        segments = [placed(each, self.position, resume, self.speech) for each in segments]
        self.offset += resume
        self._pass_silence()
        return segments

    def _levels(self) -> np.ndarray:
        """The loudness of the window's syllables. What the detector rejected counts as silent."""
        levels = loudness(self.window)
        if self.speech is None:
            return levels
        middles = self.position + (np.arange(len(levels)) + 0.5) * SYLLABLE
        return levels * (np.searchsorted(self.speech.ravel(), middles) % 2)

    def _pass_silence(self) -> None:
        """Whisper makes up words for silence, so it doesn't get to hear that."""
        while not self.is_done:
            window = self.window
            if is_silent(window[:SAMPLE_RATE]):
                self.offset += min(SAMPLE_RATE, len(window))
            elif len(window) < SYLLABLE or (self.speech is None and is_hiss(loudness(window))):
                self.offset += len(window)
            else:
                break


def _spans(tokens: list[int], timestamps: range) -> Iterator[Span]:
    """Split <start> words <end> <start> words ... The last may lack its end, or both times."""
    start, pending = 0, list[int]()
    for token in tokens:
        time = (token - timestamps.start) * _SAMPLES_PER_TIMESTAMP
        pending.append(token)
        if token in timestamps and len(pending) == 1:
            start = time
        elif token in timestamps:
            yield start, time, pending
            start, pending = time, []
    if pending:
        yield start, None, pending


def _resume_point(spans: list[Span], length: int, levels: np.ndarray, ends_speech: bool) -> int:
    """Where in a window the next one starts: after its last whole segment.

    If the window `ends_speech`, and so does its text, what follows has to sound like more.
    """
    last_end = min(max((end for _, end, _ in spans if end), default=0), length)
    if not last_end:
        return length
    if spans[-1][1] is None:
        return last_end if last_end >= SAMPLE_RATE else length
    is_more_said = sounding(levels, last_end, length).sum() >= _SHORTEST_REMARK
    if not is_more_said and (ends_speech or last_end < SAMPLE_RATE):
        return length
    return max(last_end, SAMPLE_RATE // 2)


def _before_first_gap(spans: list[Span], levels: np.ndarray) -> list[Span] | None:
    """The segments up to the first that is followed by speech which the next one leaps over."""
    for count, ((_, end, _), (start, _, _)) in enumerate(itertools.pairwise(spans), 1):
        if end and sounding(levels, end, start).sum() >= _SHORTEST_OMISSION:
            return spans[:count]
    return None


def _first_stretched(
    spans: list[Span], levels: np.ndarray, tokenizer: Tokenizer
) -> tuple[int, int] | None:
    """The start of the first segment with too few words for its sound, and a pause to cut it at."""
    for start, end, tokens in spans:
        if end is None or end - start < _SHORTEST_TWO_TURNS:
            continue
        is_sounding, text = sounding(levels, start, end), tokenizer.decode(tokens).encode()
        is_sparse = len(text) < _FEWEST_BYTES_PER_SYLLABLE * is_sounding.sum()
        if is_sparse and (pause := longest_pause(is_sounding)):
            return start, start + pause
    return None
