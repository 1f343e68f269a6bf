"""Moving through a recording of any length, 30 seconds at a time."""

import os
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from singe import Tensor
from singe.data.audio import N_SAMPLES, SAMPLE_RATE, load_audio
from singe.models.whisper._options import DecodingResult
from singe.models.whisper._tokenizer import SECONDS_PER_TIMESTAMP, Tokenizer
from singe.models.whisper._transcript import Segment, Transcript

Audio = str | os.PathLike[str] | IO[bytes] | np.ndarray | Tensor
Span = tuple[int, int | None, list[int]]  # start and end in samples, and the tokens

_SAMPLES_PER_TIMESTAMP = round(SECONDS_PER_TIMESTAMP * SAMPLE_RATE)
_SYLLABLE = SAMPLE_RATE // 10
_DITHER = 4 / 2**15  # from peak to peak, in a silent 16-bit file
_FAINT = 0.02  # root mean square
_TRUSTED_TEMPERATURE = 0.5  # text sampled above it would mislead the next window


class Recording:
    """Samples, how far they are transcribed, and the segments so far."""

    def __init__(
        self, audio: Audio, tokenizer: Tokenizer, language: str | None, prompt: list[int]
    ) -> None:
        self.samples, self.tokenizer = _samples(audio), tokenizer
        self.language, self.prompt = language, prompt
        self.offset = 0
        self.segments: list[Segment] = []
        self._pass_silence()

    @property
    def window(self) -> np.ndarray:
        """The next 30 seconds, or what is left."""
        return self.samples[self.offset : self.offset + N_SAMPLES]

    @property
    def is_done(self) -> bool:
        return self.offset >= len(self.samples)

    def skip(self) -> None:
        """Move past a window that holds no speech."""
        self.offset += len(self.window)
        self._pass_silence()

    def add(self, result: DecodingResult, keep_context: bool) -> None:
        """Take the window's segments, and move to where the last whole one ends."""
        length = len(self.window)
        spans = list(_spans(result.tokens, self.tokenizer.timestamp_begin))
        resume = _resume_point(spans, length, is_last=self.offset + length == len(self.samples))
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
            if np.ptp(window[:SAMPLE_RATE]) <= _DITHER:
                self.offset += min(SAMPLE_RATE, len(window))
            elif len(window) < _SYLLABLE or _is_hiss(window):
                self.offset += len(window)
            else:
                break


def _is_hiss(samples: np.ndarray) -> bool:
    """Faint, and as loud in one syllable's time as in any other, which speech never is."""
    syllables = samples[: len(samples) // _SYLLABLE * _SYLLABLE].reshape(-1, _SYLLABLE)
    loudness = syllables.std(axis=1, dtype=np.float32)
    return len(loudness) >= 5 and loudness.max() < min(_FAINT, 1.25 * np.median(loudness))


def _spans(tokens: list[int], timestamp_begin: int) -> Iterator[Span]:
    """Split <start> words <end> <start> words ... The last may lack its end, or both times."""
    start, pending = 0, list[int]()
    for token in tokens:
        time = (token - timestamp_begin) * _SAMPLES_PER_TIMESTAMP
        pending.append(token)
        if time >= 0 and len(pending) == 1:
            start = time
        elif time >= 0:
            yield start, time, pending
            start, pending = time, []
    if pending:
        yield start, None, pending


def _resume_point(spans: list[Span], length: int, is_last: bool) -> int:
    """Where in a window of `length` samples the next one starts.

    Whisper may stop early as if no more were said, so what follows its last whole segment is heard
    again. Only the recording's last window is believed, since a scrap of audio invites invention.
    """
    last_end = max((end for _, end, _ in spans if end), default=0)
    if last_end < SAMPLE_RATE or (is_last and spans[-1][1] is not None):
        return length
    return min(last_end, length)


def _samples(audio: Any) -> np.ndarray:
    if isinstance(audio, str | os.PathLike) or hasattr(audio, "read"):
        audio = load_audio(audio)
    samples = np.asarray(audio)
    if samples.ndim != 1 or samples.dtype.kind != "f":
        raise ValueError(
            f"audio is a file, or one channel of floats from -1 to 1 at {SAMPLE_RATE} Hz, not "
            f"{samples.dtype} {samples.shape}; average channels, and divide 16-bit samples by 32768"
        )
    if len(samples) and not np.isfinite([samples.min(), samples.max()]).all():
        raise ValueError("the audio has samples that are NaN or infinite")
    return samples
