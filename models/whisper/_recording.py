"""Moving through a recording of any length, 30 seconds at a time."""

import os
from collections.abc import Iterator
from typing import IO, cast

import numpy as np

from singe import Tensor
from singe.data.audio import N_SAMPLES, SAMPLE_RATE, load_audio
from singe.models.whisper._loudness import SYLLABLE, is_hiss, is_silent, longest_pause, sounding
from singe.models.whisper._options import DecodingResult
from singe.models.whisper._tokenizer import SECONDS_PER_TIMESTAMP, Tokenizer
from singe.models.whisper._transcript import Segment, Transcript

Audio = str | os.PathLike[str] | IO[bytes] | np.ndarray | Tensor
Span = tuple[int, int | None, list[int]]  # start and end in samples, and the tokens

_SAMPLES_PER_TIMESTAMP = round(SECONDS_PER_TIMESTAMP * SAMPLE_RATE)
_SHORTEST_REMARK = 6  # syllables of sound; a shorter scrap of audio invites invention
_SHORTEST_TWO_TURNS = 4 * SAMPLE_RATE
_FEWEST_BYTES_PER_SYLLABLE = 1.15  # of text in UTF-8; English that is read aloud has about 1.7
_TRUSTED_TEMPERATURE = 0.5  # text sampled above it would mislead the next window


class Recording:
    """Samples, how far they are transcribed, and the segments so far.

    At a change of speaker Whisper often writes as if no more were said. It either ends its text
    there, or stretches a segment's time over the other speaker. In both cases the sound that
    its words don't account for is heard again.
    """

    def __init__(
        self, audio: Audio, tokenizer: Tokenizer, language: str | None, prompt: list[int]
    ) -> None:
        self.samples, self.tokenizer = _samples(audio), tokenizer
        self.language, self.prompt = language, prompt
        self.offset = 0
        self.segments: list[Segment] = []
        self.is_leftover = False  # whether the model has already passed over the rest once
        self._cut = 0  # a pause at which the window ends early, while that lies ahead
        self._pass_silence()

    @property
    def window(self) -> np.ndarray:
        """The next 30 seconds, or what is left."""
        end = self._cut if self.offset < self._cut else self.offset + N_SAMPLES
        return self.samples[self.offset : end]

    @property
    def is_done(self) -> bool:
        return self.offset >= len(self.samples)

    def skip(self) -> None:
        """Move past a window that holds no speech."""
        self.offset += len(self.window)
        self._pass_silence()

    def add(self, result: DecodingResult, keep_context: bool) -> None:
        """Take the window's segments, and move to where the last whole one ends."""
        window = self.window
        length, is_cut = len(window), self.offset < self._cut
        is_last = self.offset + length == len(self.samples)
        spans = list(_spans(result.tokens, self.tokenizer.timestamps))
        resume = _resume_point(spans, window, ends_speech=is_last or is_cut)
        self.is_leftover = is_last and bool(spans) and spans[-1][1] is not None
        if not is_cut and (stretched := _first_stretched(spans, window, self.tokenizer)):
            resume, pause = stretched
            self._cut, self.is_leftover = self.offset + pause, False
        for start, end, tokens in spans:
            if start < resume and (text := self.tokenizer.decode(tokens)).strip():
                self.segments.append(
                    Segment(
                        (self.offset + start) / SAMPLE_RATE,
                        (self.offset + min(end or length, length)) / SAMPLE_RATE,
                        text,
                        tokens,
                        result.temperature,
                        result.avg_logprob,
                        result.compression_ratio,
                        result.no_speech_prob,
                    )
                )
                self.prompt = self.prompt + tokens
        if not keep_context or result.temperature > _TRUSTED_TEMPERATURE:
            self.prompt = []
        self.language = result.language
        self.offset += resume
        self._pass_silence()

    def transcript(self) -> Transcript:
        tokens = [token for segment in self.segments for token in segment.tokens]
        text = self.tokenizer.decode(tokens).strip() if tokens else ""
        return Transcript(text, self.language, self.segments)

    def _pass_silence(self) -> None:
        """Whisper makes up words for silence, so it doesn't get to hear that."""
        while not self.is_done:
            window = self.window
            if is_silent(window[:SAMPLE_RATE]):
                self.offset += min(SAMPLE_RATE, len(window))
            elif len(window) < SYLLABLE or is_hiss(window):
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


def _resume_point(spans: list[Span], window: np.ndarray, ends_speech: bool) -> int:
    """Where in a window the next one starts: after its last whole segment.

    If the window `ends_speech`, and so does its text, what follows has to sound like more.
    """
    length = len(window)
    last_end = min(max((end for _, end, _ in spans if end), default=0), length)
    if not last_end:
        return length
    if spans[-1][1] is None:
        return last_end if last_end >= SAMPLE_RATE else length
    is_more_said = sounding(window, last_end, length).sum() >= _SHORTEST_REMARK
    if not is_more_said and (ends_speech or last_end < SAMPLE_RATE):
        return length
    return max(last_end, SAMPLE_RATE // 2)


def _first_stretched(
    spans: list[Span], window: np.ndarray, tokenizer: Tokenizer
) -> tuple[int, int] | None:
    """The start of the first segment with too few words for its sound, and a pause to cut it at."""
    for start, end, tokens in spans:
        if end is None or end - start < _SHORTEST_TWO_TURNS:
            continue
        is_sounding, text = sounding(window, start, end), tokenizer.decode(tokens).encode()
        is_sparse = len(text) < _FEWEST_BYTES_PER_SYLLABLE * is_sounding.sum()
        if is_sparse and (pause := longest_pause(is_sounding)):
            return start, start + pause
    return None


def _samples(audio: Audio) -> np.ndarray:
    if isinstance(audio, str | os.PathLike) or hasattr(audio, "read"):
        audio = load_audio(cast("str | IO[bytes]", audio))
    samples = np.asarray(audio)
    if samples.ndim != 1 or samples.dtype.kind != "f":
        raise ValueError(
            f"audio is a file, or one channel of floats from -1 to 1 at {SAMPLE_RATE} Hz, not "
            f"{samples.dtype} {samples.shape}; average channels, and divide 16-bit samples by 32768"
        )
    if len(samples) and not np.isfinite([samples.min(), samples.max()]).all():
        raise ValueError("the audio has samples that are NaN or infinite")
    return samples
