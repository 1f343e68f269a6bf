"""From windows of log-mel frames to their language and tokens."""

from __future__ import annotations

import contextlib
import math
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Protocol

import singe
from singe import Tensor
from singe.models.whisper._beams import BeamSearch
from singe.models.whisper._network import AudioEncoder, ModelDimensions, TextDecoder
from singe.models.whisper._options import DecodingOptions, DecodingResult
from singe.models.whisper._search import Sampling, Search, Setup
from singe.models.whisper._tokenizer import Tokenizer

Prompt = str | Sequence[int] | None

_CAPACITY_STEP = 128  # caches come in few sizes, since each has plans of its own


class Model(Protocol):
    """What decoding needs of a Whisper."""

    dims: ModelDimensions
    encoder: AudioEncoder
    decoder: TextDecoder
    can_translate: bool
    alignment_heads: list[list[int]] | None
    _searches: Searches

    @property
    def tokenizer(self) -> Tokenizer: ...

    @property
    def device(self) -> singe.device: ...


def check_task(model: Model, language: str | None, task: str) -> None:
    """Refuse a language or a task that the model lacks."""
    model.tokenizer.start(language or "en", task)
    if task == "translate" and not model.can_translate:
        raise ValueError(
            "turbo can't translate: it was trained only to transcribe, and would write the "
            "language that is spoken; use another size, such as large-v3 or medium"
        )


@singe.jit
def encode(model: Model, mel: Tensor) -> Tensor:
    """The encoder's features for (batch, n_mels, frames)."""
    return model.encoder(mel.to(model.device))


def language_chances(model: Model, audio: Tensor) -> list[dict[str, float]]:
    """The probability of each language, for each clip's features."""
    if not model.tokenizer.is_multilingual:
        return [{"en": 1.0} for _ in range(len(audio))]
    codes = model.tokenizer.all_language_codes
    return [dict(zip(codes, row)) for row in _language_softmax(model, audio).tolist()]


@singe.jit
def _language_softmax(model: Model, audio: Tensor) -> Tensor:
    tokenizer = model.tokenizer
    sot = singe.full((len(audio), 1), tokenizer.sot, device=audio.device)
    languages = singe.tensor(tokenizer.all_language_tokens, device=audio.device)
    return model.decoder(sot, audio)[:, 0].index_select(1, languages).softmax(1)


def likeliest_language(chances: dict[str, float]) -> str:
    return max(chances, key=chances.__getitem__)


def with_detected(model: Model, audio: Tensor, languages: Sequence[str | None]) -> list[str]:
    """The code of each clip's language: the one given, or else the likeliest."""
    chances = language_chances(model, audio) if None in languages else []
    return [
        likeliest_language(chances[clip])
        if given is None
        else model.tokenizer.to_language_code(given)
        for clip, given in enumerate(languages)
    ]


def decode(
    model: Model,
    audio: Tensor,
    languages: Sequence[str],
    prompts: Sequence[Prompt],
    options: DecodingOptions,
    hotwords: Sequence[int] = (),
) -> list[DecodingResult]:
    """The text of each clip's features. Each has its own language and prompt."""
    if not model.tokenizer.timestamps:
        options = replace(options, without_timestamps=True)
    steps = _most_steps(model, options)
    starts = [start_tokens(model, *clip, options, hotwords) for clip in zip(languages, prompts)]
    needed = max(map(len, starts)) + steps
    capacity = min(math.ceil(needed / _CAPACITY_STEP) * _CAPACITY_STEP, model.dims.n_text_ctx)
    suppressed = () if options.suppress_tokens is None else tuple(options.suppress_tokens)
    # What a step does not depend on is left out, so that the last search can serve again.
    shared = replace(options, language=None, prompt=None, suppress_tokens=suppressed)
    shared = replace(shared, temperature=1.0) if options.temperature else shared
    setup = Setup(model.decoder, model.tokenizer, shared, audio._spec, capacity)
    with model._searches.lend(setup) as search:
        texts = search.run(audio, starts, steps, options.temperature)
        no_speech = search.no_speech_prob.tolist()
    if not all(math.isfinite(text.logprob) for text in texts):
        raise ValueError("Whisper's logits are not finite; check its input, or use float32")
    return [
        DecodingResult(
            tokens,
            language,
            logprob / (len(tokens) + 1),
            quiet,
            options.temperature,
            model.tokenizer,
        )
        for (tokens, logprob), language, quiet in zip(texts, languages, no_speech)
    ]


def _most_steps(model: Model, options: DecodingOptions) -> int:
    return options.sample_len or model.dims.n_text_ctx // 2


def start_tokens(
    model: Model, language: str, prompt: Prompt, options: DecodingOptions, hotwords: Sequence[int]
) -> list[int]:
    """What the decoder reads first: the hotwords, as much of the prompt as fits, and the task."""
    tokenizer, n_ctx, steps = model.tokenizer, model.dims.n_text_ctx, _most_steps(model, options)
    task = tokenizer.start(language, options.task, not options.without_timestamps)
    if len(task) + steps > n_ctx:
        raise ValueError(f"sample_len can be at most {n_ctx - len(task)} here, not {steps}")
    room = max(min(n_ctx // 2, n_ctx - steps - len(task)) - 1, 0)
    if len(hotwords) > room:
        raise ValueError(f"the hotwords take {len(hotwords)} tokens, and {room} fit; drop some")
    room -= len(hotwords)
    earlier = [*hotwords, *(prompt_tokens(model, prompt)[-room:] if room else [])]
    return [tokenizer.sot_prev, *earlier, *task] if earlier else list(task)


def prompt_tokens(model: Model, prompt: Prompt) -> list[int]:
    """A prompt as tokens. Like a transcript, its text starts with a space."""
    if isinstance(prompt, str):
        return model.tokenizer.encode(f" {prompt.strip()}") if prompt.strip() else []
    return [] if prompt is None else [int(token) for token in prompt]


class Searches:
    """Keeps a model's last searches. Their tensors keep the addresses that GPU graphs hold."""

    def __init__(self) -> None:
        self._idle: dict[tuple[object, ...], Search] = {}  # the latest last
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        return Searches, ()  # a copy of the model starts with none

    @contextlib.contextmanager
    def lend(self, setup: Setup) -> Iterator[Search]:
        """An idle search that fits, or a new one. No two threads get the same."""
        decoder = setup.decoder
        wanted = (setup, decoder.positional_embedding.dtype, *decoder.modules())
        with self._lock:
            search = self._idle.pop(wanted, None)
            self._make_room(setup)
        search = search or (BeamSearch if setup.options.beam_size else Sampling)(setup)
        yield search
        with self._lock:
            self._idle[wanted] = search

    def _make_room(self, setup: Setup) -> None:
        """A GPU keeps a full batch and the smaller ones that follow it. The CPU gains nothing."""
        clips = [len(search.audio) for search in self._idle.values()] + [setup.audio.shape[0]]
        most = 2 * max(clips) if setup.audio.device.is_accelerator else 0
        while self._idle and sum(clips) > most:
            del self._idle[next(iter(self._idle))], clips[0]
