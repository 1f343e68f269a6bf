"""What a caller can choose about transcribing a recording."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from singe.models.whisper._options import (
    DecodingOptions,
    DecodingResult,
    TranscribeKeywords,
    check_names,
)


@dataclass(frozen=True)
class TranscribeOptions:
    """The keywords of `Whisper.transcribe` and `Whisper.stream`, beside those of DecodingOptions.

    Attributes:
        word_timestamps: Whether to give each segment its `words`, with times and probabilities.
        hotwords: Names and terms to expect, as a list or one text. Every window sees them.
        initial_prompt: Text to suggest spellings and style, as if it came before the audio.
        condition_on_previous_text: Whether each window sees the text before it, and so waits for
            it. By default it does only without voice detection.
        vad: Whether to detect voices and hear only those; or the path of the detector's weights.
        vad_threshold: The chance of speech above which the detector counts it as speech.
        channels: "mix" them, "split" to transcribe each apart, or the number of one, from 0.
        temperature: Those to try in turn, until a window's text passes the next two tests.
        compression_ratio_threshold: A text that compresses better than this is a loop.
        logprob_threshold: A text whose mean log-probability is lower is unlikely.
        no_speech_threshold: An unlikely text is dropped if the chance of no speech is higher.
        batch_size: How many windows are decoded side by side. By default it is 8 on the CPU, and
            up to 64 on a GPU, as its memory allows.
        progress: Whether to show a bar; by default, for `transcribe` in a terminal or a notebook.
    """

    word_timestamps: bool = False
    hotwords: str | Sequence[str] | None = None
    initial_prompt: str | None = None
    condition_on_previous_text: bool | None = None
    vad: bool | str | os.PathLike[str] = True
    vad_threshold: float = 0.5
    channels: str | int = "mix"
    temperature: float | Sequence[float] = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
    compression_ratio_threshold: float | None = 2.4
    logprob_threshold: float | None = -1.0
    no_speech_threshold: float | None = 0.6
    batch_size: int | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        if not (self.batch_size is None or _is_whole(self.batch_size, least=1)):
            raise ValueError(f"batch_size must be a positive whole number, not {self.batch_size!r}")
        if not (self.channels in ("mix", "split") or _is_whole(self.channels, least=0)):
            raise ValueError(
                f"channels must be 'mix', 'split' or a number from 0, not {self.channels!r}"
            )
        if not 0 < self.vad_threshold < 1:
            raise ValueError(f"vad_threshold must be between 0 and 1, not {self.vad_threshold!r}")

    @property
    def hotword_text(self) -> str:
        """The hotwords as a sentence, since Whisper copies its prompt's lack of punctuation."""
        words = [self.hotwords] if isinstance(self.hotwords, str) else list(self.hotwords or ())
        if not all(isinstance(word, str) for word in words):
            raise TypeError(f"hotwords must be a text or a list of texts, not {self.hotwords!r}")
        text = ", ".join(filter(None, map(str.strip, words)))
        return f"{text}." if text[-1:].isalnum() else text

    def is_silence(self, result: DecodingResult) -> bool:
        """Whether the model expected no speech, and then found no words that it was sure of."""
        limit = self.no_speech_threshold
        expects_none = limit is not None and result.no_speech_prob > limit
        return expects_none and (self.logprob_threshold is None or self._is_unlikely(result))

    def rejects(self, result: DecodingResult) -> bool:
        """Whether the text is a loop, or unlikely."""
        limit = self.compression_ratio_threshold
        is_loop = limit is not None and result.compression_ratio > limit
        return (is_loop or self._is_unlikely(result)) and not self.is_silence(result)

    def _is_unlikely(self, result: DecodingResult) -> bool:
        return self.logprob_threshold is not None and result.avg_logprob < self.logprob_threshold


def read_keywords(keywords: Mapping[str, Any]) -> tuple[TranscribeOptions, list[DecodingOptions]]:
    """The options of a call, and those of a window's attempt at each temperature."""
    if "prompt" in keywords:
        raise TypeError("transcribe prompts each window itself; pass initial_prompt instead")
    check_names(keywords, TranscribeKeywords.__optional_keys__ | {"language"})
    own = {field.name for field in fields(TranscribeOptions)}
    options = TranscribeOptions(**{name: keywords[name] for name in keywords if name in own})
    others = {name: keywords[name] for name in keywords if name not in own}
    return options, _attempts(np.ravel(options.temperature).tolist(), others)


def _attempts(temperatures: Sequence[float], options: dict[str, Any]) -> list[DecodingOptions]:
    """Beams apply at temperature 0, and `best_of` above it."""
    beams: dict[str, Any] = {name: options.get(name) for name in ("beam_size", "patience")}
    samples: dict[str, Any] = {"best_of": options.get("best_of")}
    shared = DecodingOptions(**{k: v for k, v in options.items() if k not in beams | samples})
    if not temperatures:
        raise ValueError("temperature must be a number, or at least one to try in turn")
    # Where no temperature suits an option, DecodingOptions gets both, and says what is wrong.
    cold = beams | (samples if max(temperatures) == 0 else {})
    warm = samples | (beams if min(temperatures) > 0 else {})
    return [replace(shared, temperature=t, **(warm if t else cold)) for t in temperatures]


def _is_whole(number: object, least: int) -> bool:
    return (
        isinstance(number, int | np.integer)
        and not isinstance(number, bool)
        and int(number) >= least
    )
