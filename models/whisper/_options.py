"""What a caller can choose about decoding one window, and what comes back."""

import os
import zlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import TypedDict

from singe.models.whisper._tokenizer import Tokenizer


@dataclass(frozen=True)
class DecodingOptions:
    """How to decode 30 seconds of audio. The names and defaults are OpenAI's.

    Attributes:
        task: "transcribe", or "translate" into English.
        language: A code or an English name. By default it is detected.
        temperature: 0 takes the likeliest token, or runs the beam search; more samples.
        sample_len: The most tokens to write; by default half the decoder's context.
        best_of: How many texts to sample, of which the likeliest is kept.
        beam_size: How many beams to search with, at temperature 0.
        patience: The search stops once `beam_size * patience` texts have ended.
        length_penalty: Texts are ranked by log-probability over length or, given this exponent,
            over ((5 + length) / 6) ** length_penalty.
        prompt: Text or tokens that came before this audio. Their end is kept, as much as fits.
        suppress_tokens: Tokens never to write; -1 stands for those that are not speech.
        suppress_blank: Whether to forbid a text that is empty or starts with a bare space.
        without_timestamps: Whether to write only text.
        max_initial_timestamp: The latest that the first segment may start, in seconds.
    """

    task: str = "transcribe"
    language: str | None = None
    temperature: float = 0.0
    sample_len: int | None = None
    best_of: int | None = None
    beam_size: int | None = None
    patience: float | None = None
    length_penalty: float | None = None
    prompt: str | Sequence[int] | None = None
    suppress_tokens: Sequence[int] | None = (-1,)
    suppress_blank: bool = True
    without_timestamps: bool = False
    max_initial_timestamp: float | None = 1.0

    def __post_init__(self) -> None:
        for name in ("sample_len", "best_of", "beam_size"):
            count = getattr(self, name)
            if count is not None and not (isinstance(count, int) and count >= 1):
                raise ValueError(f"{name} must be a positive whole number, not {count!r}")
        for name in ("temperature", "length_penalty", "max_initial_timestamp"):
            if not (getattr(self, name) or 0) >= 0:
                raise ValueError(f"{name} must be 0 or more, not {getattr(self, name)!r}")
        if self.beam_size and self.temperature > 0:
            raise ValueError("beam search needs temperature=0; to sample several, use best_of")
        if self.best_of and self.temperature == 0:
            raise ValueError("best_of needs a temperature above 0; at 0, use beam_size")
        if self.patience is not None and not (self.beam_size and self.patience >= 1):
            raise ValueError("patience must be 1 or more, and needs a beam_size")
        if isinstance(self.suppress_tokens, str):
            raise ValueError("suppress_tokens must be a list of numbers, such as [-1]")

    def penalty(self, length: int) -> float:
        """What the log-probability of a text of `length` tokens is divided by, to rank it."""
        if self.length_penalty is None:
            return max(length, 1)
        return ((5 + length) / 6) ** self.length_penalty


class SearchKeywords(TypedDict, total=False):
    """The fields of DecodingOptions that `transcribe` passes on as they are."""

    task: str
    sample_len: int | None
    best_of: int | None
    beam_size: int | None
    patience: float | None
    length_penalty: float | None
    suppress_tokens: Sequence[int] | None
    suppress_blank: bool
    without_timestamps: bool
    max_initial_timestamp: float | None


class DecodeKeywords(SearchKeywords, total=False):
    """All the fields of DecodingOptions."""

    language: str | None
    temperature: float
    prompt: str | Sequence[int] | None


class TranscribeKeywords(SearchKeywords, total=False):
    """All the keywords of `transcribe`."""

    word_timestamps: bool
    hotwords: str | Sequence[str] | None
    initial_prompt: str | None
    condition_on_previous_text: bool | None
    vad: bool | str | os.PathLike[str]
    vad_threshold: float
    channels: str | int
    temperature: float | Sequence[float]
    compression_ratio_threshold: float | None
    logprob_threshold: float | None
    no_speech_threshold: float | None
    batch_size: int | None
    progress: bool | None


def check_names(given: Iterable[str], known: Collection[str]) -> None:
    """Refuse an option that is not `known`."""
    for name in given:
        if name not in known:
            hint = "".join(f" (did you mean {x}?)" for x in get_close_matches(name, known, 1))
            raise TypeError(
                f"there is no option {name!r}{hint}; they are {', '.join(sorted(known))}"
            )


@dataclass(frozen=True)
class DecodingResult:
    """The tokens written for one window, timestamps included, and how sure the model was."""

    tokens: list[int]
    language: str
    avg_logprob: float
    no_speech_prob: float
    temperature: float
    _tokenizer: Tokenizer = field(repr=False, compare=False)

    @property
    def text(self) -> str:
        """The words alone."""
        return self._tokenizer.decode(self.tokens).strip()

    @property
    def compression_ratio(self) -> float:
        """How well the text compresses. It is high when the decoder is stuck in a loop."""
        data = self.text.encode()
        return len(data) / len(zlib.compress(data))
