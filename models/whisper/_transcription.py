"""Transcribing recordings: batches of windows, each tried again until its text is plausible."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import singe
from singe import Tensor
from singe.data._bars import can_show_bars, progress_bar
from singe.data.audio import SAMPLE_RATE, log_mel_spectrogram, pad_or_trim
from singe.models.whisper._decoding import (
    Model,
    check_task,
    decode,
    encode,
    prompt_tokens,
    with_detected,
)
from singe.models.whisper._options import DecodingOptions, DecodingResult
from singe.models.whisper._recording import Audio, Recording
from singe.models.whisper._transcript import Transcript


@dataclass(frozen=True)
class Thresholds:
    """When to doubt a window's text. None turns a test off."""

    compression_ratio: float | None
    logprob: float | None
    no_speech: float | None

    def is_silence(self, result: DecodingResult) -> bool:
        """The model expected no speech, and then found no words that it was sure of."""
        expects_none = self.no_speech is not None and result.no_speech_prob > self.no_speech
        return expects_none and (self.logprob is None or result.avg_logprob < self.logprob)

    def rejects(self, result: DecodingResult) -> bool:
        """The text is a loop, or unlikely."""
        limit = self.compression_ratio
        is_loop = limit is not None and result.compression_ratio > limit
        is_unlikely = self.logprob is not None and result.avg_logprob < self.logprob
        return (is_loop or is_unlikely) and not self.is_silence(result)


def attempts(temperatures: Sequence[float], options: dict[str, Any]) -> list[DecodingOptions]:
    """The options at each temperature: beams apply at 0, and `best_of` above it."""
    beams: dict[str, Any] = {name: options.get(name) for name in ("beam_size", "patience")}
    samples: dict[str, Any] = {"best_of": options.get("best_of")}
    shared = DecodingOptions(**{k: v for k, v in options.items() if k not in beams | samples})
    if not temperatures:
        raise ValueError("temperature must be a number, or at least one to try in turn")
    # Where no temperature suits an option, DecodingOptions gets both, and says what is wrong.
    cold = beams | (samples if max(temperatures) == 0 else {})
    warm = samples | (beams if min(temperatures) > 0 else {})
    return [replace(shared, temperature=t, **(warm if t else cold)) for t in temperatures]


@dataclass(frozen=True)
class Transcriber:
    """One call of `Whisper.transcribe`."""

    model: Model
    attempts: list[DecodingOptions]
    thresholds: Thresholds
    keep_context: bool

    def run(
        self, sources: Sequence[Audio], batch_size: int, progress: bool | None
    ) -> list[Transcript]:
        """Transcribe `batch_size` recordings side by side. One is read only when its turn comes."""
        options, tokenizer = self.attempts[0], self.model.tokenizer
        language = (
            None if options.language is None else tokenizer.to_language_code(options.language)
        )
        check_task(self.model, language, options.task)
        prompt = prompt_tokens(self.model, options.prompt)
        waiting = list(enumerate(sources))[::-1]
        active: dict[int, Recording] = {}
        done: dict[int, Transcript] = {}
        total = finished = 0  # in samples
        with _progress_bar(progress) as bar:
            while waiting or active:
                if waiting and len(active) < batch_size:
                    index, source = waiting.pop()
                    active[index] = Recording(source, tokenizer, language, prompt)
                    total += len(active[index].samples)
                else:
                    self._advance(list(active.values()))
                for index in [index for index in active if active[index].is_done]:
                    finished += len(active[index].samples)
                    done[index] = active.pop(index).transcript()
                bar.total = total / SAMPLE_RATE
                bar.n = (finished + sum(each.offset for each in active.values())) / SAMPLE_RATE
                bar.refresh()
        return [done[index] for index in range(len(sources))]

    def _advance(self, recordings: list[Recording]) -> None:
        """Transcribe the next window of each recording."""
        model = self.model
        windows = np.stack([pad_or_trim(each.window) for each in recordings], dtype=np.float32)
        audio = encode(model, log_mel_spectrogram(windows, model.dims.n_mels, device=model.device))
        for recording, result in zip(recordings, self._plausible(audio, recordings)):
            is_invented = recording.is_leftover and self.thresholds.rejects(result)
            if is_invented or self.thresholds.is_silence(result):
                recording.skip()
            else:
                recording.add(result, self.keep_context)

    def _plausible(self, audio: Tensor, recordings: list[Recording]) -> list[DecodingResult]:
        """For each window, the first attempt that passes the thresholds, or else the last."""
        languages = with_detected(self.model, audio, [each.language for each in recordings])
        results: dict[int, DecodingResult] = {}
        rows = list(range(len(recordings)))
        for options in self.attempts:
            found = decode(
                self.model,
                audio.index_select(0, singe.tensor(rows, device=audio.device)),
                [languages[row] for row in rows],
                [recordings[row].prompt for row in rows],
                options,
            )
            results.update(zip(rows, found))
            rows = [row for row in rows if self.thresholds.rejects(results[row])]
            if not rows:
                break
        return list(results.values())


def _progress_bar(progress: bool | None) -> Any:
    """It counts seconds of audio. With None, it shows only in a terminal or a notebook."""
    layout = "{l_bar}{bar:20}| {n:.0f}/{total:.0f} s of audio [{elapsed}<{remaining}]"
    is_shown = can_show_bars() if progress is None else progress
    return progress_bar(total=0, bar_format=layout, disable=not is_shown)
