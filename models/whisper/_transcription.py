"""Transcribing recordings: batches of windows, each tried again until its text is plausible."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np

import singe
from singe import Tensor, nn
from singe._ops.creation import adopt
from singe.data._bars import can_show_bars, progress_bar
from singe.data.audio import N_SAMPLES, SAMPLE_RATE, log_mel_spectrogram
from singe.models._inference import inference
from singe.models.whisper._batches import default_batch_size, padded_size
from singe.models.whisper._decoding import (
    Model,
    check_task,
    decode,
    encode,
    prompt_tokens,
    start_tokens,
    with_detected,
)
from singe.models.whisper._detector_weights import open_detector
from singe.models.whisper._options import DecodingResult
from singe.models.whisper._piece import Piece
from singe.models.whisper._recording import LiveRecording, Recording
from singe.models.whisper._samples import Audio, channel_rows, is_file
from singe.models.whisper._segments import Segment
from singe.models.whisper._transcribe_options import read_keywords
from singe.models.whisper._transcript import Transcript
from singe.models.whisper._words import with_words


class Transcriber:
    """One call of `Whisper.transcribe` or `Whisper.stream`."""

    def __init__(self, model: Model, language: str | None, keywords: Mapping[str, Any]) -> None:
        self.model = model
        self.options, self.attempts = options, attempts = read_keywords(keywords)
        self.language = None if language is None else model.tokenizer.to_language_code(language)
        check_task(model, self.language, attempts[0].task)
        self.prompt = prompt_tokens(model, options.initial_prompt)
        self.hotwords = prompt_tokens(model, options.hotword_text)
        start_tokens(model, self.language or "en", None, attempts[0], self.hotwords)  # they fit
        rows = max(each.beam_size or each.best_of or 1 for each in attempts)
        self.batch_size = options.batch_size or default_batch_size(model, rows)
        self.detector = open_detector(options.vad, model.device)
        keeps_context = options.condition_on_previous_text
        self.keeps_context = self.detector is None if keeps_context is None else keeps_context

    def transcripts(self, sources: Sequence[Audio]) -> list[Transcript]:
        """A recording is read only when its turn comes."""
        found: list[list[Segment]] = [[] for _ in sources]
        is_shown = can_show_bars() if self.options.progress is None else self.options.progress
        for index, segment in self._run(map(self._open, sources), is_shown):
            found[index].append(segment)
        return [Transcript.from_segments(segments, self.language) for segments in found]

    def segments(self, source: Audio) -> Iterator[Segment]:
        """A file that can't be read raises here, and not at the first segment."""
        found = self._run(iter([self._open(source)]), bool(self.options.progress))
        return (segment for _, segment in found)

    def _open(self, source: Audio) -> Recording:
        shared = (self.options, self.detector, self.language, self.prompt)
        if isinstance(source, Iterator) and not is_file(source):
            return LiveRecording(source, *shared)
        return Recording(channel_rows(source, self.options.channels), *shared)

    def _run(self, recordings: Iterator[Recording], has_bar: bool) -> Iterator[tuple[int, Segment]]:
        """Each segment, with its recording's place in the list."""
        upcoming, active = enumerate(recordings), dict[int, Recording]()
        finished, is_first = 0, True
        with _progress_bar(has_bar) as bar, _closing(active):
            while (windows := self._gather(active, upcoming)) or active:
                # With more than a batch to do, a small one goes first, so that text comes soon.
                is_small = is_first and len(windows) > self.batch_size
                if windows := windows[
                    : max(self.batch_size // 4, 1) if is_small else self.batch_size
                ]:
                    is_first = False
                    with inference(cast(nn.Module, self.model)):
                        self._advance(windows)
                for index, recording in list(active.items()):
                    yield from ((index, segment) for segment in recording.release())
                    if recording.is_done:
                        finished += active.pop(index).length
                bar.total = (finished + sum(each.length for each in active.values())) / SAMPLE_RATE
                bar.n = (finished + sum(each.position for each in active.values())) / SAMPLE_RATE
                bar.refresh()

    def _gather(
        self, active: dict[int, Recording], upcoming: Iterator[tuple[int, Recording]]
    ) -> list[tuple[Recording, Piece]]:
        """Cut and open recordings until more than a batch of pieces can be decoded, or no more."""
        while True:
            found = [(each, piece) for each in active.values() for piece in self._free(each)]
            uncut = (each for each in active.values() if not each.is_cut)
            short = next((each for each in uncut if len(each.pieces) <= self.batch_size), None)
            if len(found) > self.batch_size or (short and short.would_wait and found):
                return found
            if short:
                short.cut_more()
                if not (
                    found or short.pieces
                ):  # it may have segments to release, or progress to show
                    return found
            elif len(active) < self.batch_size and (opened := next(upcoming, None)):
                active[opened[0]] = opened[1]
            else:
                return found

    def _free(self, recording: Recording) -> list[Piece]:
        """The pieces that wait for no other's text."""
        if not self.keeps_context:
            return recording.pieces
        return list({piece.channel: piece for piece in reversed(recording.pieces)}.values())

    def _advance(self, windows: list[tuple[Recording, Piece]]) -> None:
        """Transcribe the next window of each piece."""
        model, options, pieces = self.model, self.options, [piece for _, piece in windows]
        audio = self._encode(pieces)
        for row, result in enumerate(self._plausible(audio, pieces)):
            recording, piece = windows[row]
            if options.is_silence(result) or (piece.is_leftover and options.rejects(result)):
                piece.skip()
                continue
            align = None
            if options.word_timestamps:
                align = functools.partial(
                    with_words, model, self._rows(audio, [row]), self.attempts[0].task
                )
            segments = piece.take(result, model.tokenizer, align)
            recording.keep(segments)
            piece.channel.language = result.language
            if self.keeps_context:
                piece.channel.remember(segments, result.temperature)
            elif self.detector is None:
                piece.channel.prompt = []

    def _encode(self, pieces: list[Piece]) -> Tensor:
        model = self.model
        size = padded_size(len(pieces), self.batch_size, model.device)
        windows = np.zeros((size, N_SAMPLES), np.float32)
        for window, piece in zip(windows, pieces):
            window[: len(piece.window)] = piece.window
        # A window's spectra take 24 MB while they are computed, and a CPU gains nothing by a batch.
        parts = np.split(windows, 1 if model.device.is_accelerator else size)
        mels = [log_mel_spectrogram(adopt(part, model.device), model.dims.n_mels) for part in parts]
        return encode(model, singe.cat(mels))

    def _padded(self, rows: list[int]) -> list[int]:
        """Spare rows repeat the first, so that they end no later."""
        size = padded_size(len(rows), self.batch_size, self.model.device)
        return rows + rows[:1] * (size - len(rows))

    def _rows(self, audio: Tensor, rows: list[int]) -> Tensor:
        """Those rows of the features, and the spare ones."""
        return audio.index_select(0, singe.tensor(self._padded(rows), device=audio.device))

    def _languages(self, audio: Tensor, pieces: list[Piece]) -> list[str]:
        """A channel that has none yet is judged by its longest window."""
        by_length = sorted(range(len(pieces)), key=lambda row: len(pieces[row].window))
        judges = {pieces[row].channel: row for row in by_length if not pieces[row].channel.language}
        rows = self._rows(audio, [*judges.values()]) if judges else audio
        detected = dict(zip(judges, with_detected(self.model, rows, [None] * len(judges))))
        return [piece.channel.language or detected[piece.channel] for piece in pieces]

    def _plausible(self, audio: Tensor, pieces: list[Piece]) -> list[DecodingResult]:
        """For each window, the first attempt that passes the thresholds, or else the last."""
        languages = self._languages(audio, pieces)
        results: dict[int, DecodingResult] = {}
        rows = list(range(len(pieces)))
        for attempt in self.attempts:
            found = decode(
                self.model,
                self._rows(audio, rows),
                [languages[row] for row in self._padded(rows)],
                [pieces[row].channel.prompt for row in self._padded(rows)],
                attempt,
                self.hotwords,
            )
            results.update(zip(rows, found))
            if not (rows := [row for row in rows if self.options.rejects(results[row])]):
                break
        return list(results.values())


@contextlib.contextmanager
def _closing(recordings: dict[int, Recording]) -> Iterator[None]:
    try:
        yield
    finally:
        for recording in recordings.values():
            recording.close()


def _progress_bar(is_shown: bool) -> Any:
    """It counts seconds of audio."""
    layout = "{l_bar}{bar:20}| {n:.0f}/{total:.0f} s of audio [{elapsed}<{remaining}]"
    return progress_bar(total=0, bar_format=layout, disable=not is_shown)
