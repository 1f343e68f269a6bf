"""The Whisper model, and what users do with it."""

from __future__ import annotations

import copy
import functools
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self, TypeVar, Unpack, cast, overload

import singe
from singe import Tensor, nn
from singe._types.dtypes import Dtype
from singe.models._hub import Source
from singe.models._inference import inference
from singe.models.whisper._checkpoints import open_checkpoint, save_checkpoint, unquantized_name
from singe.models.whisper._decoding import (
    Searches,
    check_task,
    decode,
    encode,
    language_chances,
    likeliest_language,
    with_detected,
)
from singe.models.whisper._hub_folder import float_weights, write_folder
from singe.models.whisper._network import AudioEncoder, ModelDimensions, TextDecoder
from singe.models.whisper._options import (
    DecodeKeywords,
    DecodingOptions,
    TranscribeKeywords,
    check_names,
)
from singe.models.whisper._samples import Audio
from singe.models.whisper._segments import Segment
from singe.models.whisper._settings import Settings
from singe.models.whisper._tokenizer import Tokenizer
from singe.models.whisper._transcript import Transcript
from singe.models.whisper._transcription import Transcriber
from singe.nn._quantized import quantize_as_saved
from singe.record import RecordError

_Audio = TypeVar("_Audio", bound=Audio)  # so that a list[str] is a list of recordings


class Whisper(nn.Module):
    """OpenAI's speech recognizer (Radford et al., 2022), with the module tree of its checkpoints.

    `Whisper(dims)` has random weights. `tokenizer` is a tokenizer.json, or a folder or Hub name
    that has one; by default it is fetched from the Hub when text is first needed.

    Attributes:
        default_language: The language of audio for which none is given. If None, it is detected.
        can_translate: False for turbo, which was trained only to transcribe.
        alignment_heads: The [layer, head] of each cross-attention head that word timestamps follow.
            If None, they follow all heads in the decoder's last half.
    """

    def __init__(self, dims: ModelDimensions, tokenizer: Source | None = None) -> None:
        super().__init__()
        self.dims, self._tokenizer_source = dims, tokenizer
        self.encoder = AudioEncoder(
            dims.n_mels, dims.n_audio_ctx, dims.n_audio_state, dims.n_audio_head, dims.n_audio_layer
        )
        self.decoder = TextDecoder(
            dims.n_vocab, dims.n_text_ctx, dims.n_text_state, dims.n_text_head, dims.n_text_layer
        )
        self._adopt(Settings.of_openai(dims))
        self._searches = Searches()
        self._checkpoint_keys = frozenset(self.state_dict())

    def _adopt(self, settings: Settings) -> None:
        self._added_tokens = settings.added_tokens
        self.default_language, self.can_translate = settings.language, settings.can_translate
        self.alignment_heads = settings.alignment_heads

    @classmethod
    def from_pretrained(
        cls,
        source: Source,
        *,
        revision: str | None = None,
        device: str = "cpu",
        dtype: Dtype | None = None,
        tokenizer: Source | None = None,
    ) -> Self:
        """Load a Hub name, a size such as "base.en", a folder or a saved file, in eval mode.

        `revision` is a branch, tag or commit on the Hub. `device` may be "auto", for a GPU if there
        is one. `dtype` is by default float16 on a GPU and float32 on the CPU; to train, ask for
        float32.
        """
        if device == "auto":
            device = "cuda" if singe.cuda.is_available() else "cpu"
        if dtype is None:
            dtype = singe.float16 if singe.device(device).is_accelerator else singe.float32
        checkpoint = open_checkpoint(source, revision)
        state = checkpoint.read_state(dtype, device)

        @singe.jit  # the random weights are replaced before anything reads them, so none is drawn
        def build() -> Whisper:
            model = cls(checkpoint.dims, tokenizer or checkpoint.tokenizer)
            model._adopt(checkpoint.settings)
            try:
                quantize_as_saved(model, state)
                model.load_state_dict(state, assign=True)
            except (RuntimeError, ValueError) as error:
                reasons = " ".join(str(error).split("\n", 1)[-1].split())
                raise RecordError(f"{source} doesn't fit Whisper: {reasons}") from None
            return model

        return cast(Self, build().eval())

    def save(self, path: str | os.PathLike[str], precision: str | None = None) -> None:
        """Write a .safetensors, or else a .pt that OpenAI's `whisper.load_model` opens too.

        LoRA is merged into the saved weights, and stays apart in this model. Quantized weights need
        .safetensors. `precision` is as for a recorder: "half" gives the size of OpenAI's own files.
        """
        has_lora = any(isinstance(module, nn.LoRALinear) for module in self.modules())
        state = (nn.merge_lora(copy.deepcopy(self)) if has_lora else self).state_dict()
        if foreign := self._checkpoint_keys.symmetric_difference(map(unquantized_name, state)):
            raise ValueError(
                f"a Whisper's file can't hold replaced layers, as at {min(foreign)}; "
                "save this model's state_dict() with a recorder"
            )
        save_checkpoint(path, self.dims, state, self._settings(), precision)

    def save_pretrained(self, folder: str | os.PathLike[str], precision: str | None = None) -> None:
        """Write a folder that `from_pretrained`, transformers and ct2-transformers-converter open.

        It has the tokenizer too. In the saved weights LoRA is merged and integers are floats again;
        this model stays as it is. Files of the same names are replaced, and others are kept.

        Args:
            folder: It is made if need be.
            precision: As for a recorder: "half" halves the size.
        """
        weights = float_weights(self, self._checkpoint_keys)
        write_folder(folder, self.dims, weights, self._settings(), self.tokenizer, precision)

    def _settings(self) -> Settings:
        return Settings(
            self._added_tokens, self.default_language, self.can_translate, self.alignment_heads
        )

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        """Its vocabulary and special tokens."""
        return Tokenizer(self.dims.n_vocab, self._tokenizer_source, self._added_tokens)

    @property
    def device(self) -> singe.device:
        """Where the weights are."""
        return self.decoder.positional_embedding.device

    @property
    def is_multilingual(self) -> bool:
        """Whether it knows languages other than English."""
        return self.tokenizer.is_multilingual

    def forward(self, mel: Tensor, tokens: Tensor) -> Tensor:
        """The logits after each of `tokens` (batch, length), for `mel` (batch, n_mels, 3000)."""
        return self.decoder(tokens, self.encoder(mel))

    def embed_audio(self, mel: Tensor) -> Tensor:
        """The encoder's features, (batch, 1500, width)."""
        return self.encoder(mel)

    def logits(self, tokens: Tensor, audio_features: Tensor) -> Tensor:
        """The decoder's logits, for features from `embed_audio`."""
        return self.decoder(tokens, audio_features)

    # No type can say that these two give one result or a list by the rank of `mel`.
    def detect_language(self, mel: Tensor) -> tuple[Tensor, Any]:
        """The likeliest language's token, and a dict of the probability of each language code.

        For a batch of windows, they are a vector of tokens and a list of dicts.
        """
        with inference(self):
            chances = language_chances(self, encode(self, _batched(mel)))
        codes = map(likeliest_language, chances)
        tokens = singe.tensor([*map(self.tokenizer.to_language_token, codes)], device=self.device)
        return (tokens[0], chances[0]) if mel.ndim == 2 else (tokens, chances)

    def decode(
        self, mel: Tensor, options: DecodingOptions | None = None, **changes: Unpack[DecodeKeywords]
    ) -> Any:
        """The DecodingResult of a window (n_mels, 3000), or a list of them for a batch.

        Keywords set or change fields of the `options`.
        """
        check_names(changes, DecodeKeywords.__optional_keys__)
        options = replace(options or DecodingOptions(), **changes)
        language = self._or_default(options.language)
        check_task(self, language, options.task)
        with inference(self):
            audio = encode(self, _batched(mel))
            languages = with_detected(self, audio, [language] * len(audio))
            prompts = [options.prompt] * len(audio)
            results = decode(self, audio, languages, prompts, options)
        return results[0] if mel.ndim == 2 else results

    @overload
    def transcribe(
        self, audio: Audio, language: str | None = None, **options: Unpack[TranscribeKeywords]
    ) -> Transcript: ...
    @overload
    def transcribe(
        self,
        audio: list[_Audio] | tuple[Audio, ...],
        language: str | None = None,
        **options: Unpack[TranscribeKeywords],
    ) -> list[Transcript]: ...
    def transcribe(
        self,
        audio: Audio | list[_Audio] | tuple[Audio, ...],
        language: str | None = None,
        **options: Unpack[TranscribeKeywords],
    ) -> Transcript | list[Transcript]:
        """The Transcript of a recording of any length, or a list of them for a list.

        Args:
            audio: A path, a binary file, or float samples at 16 kHz; or a list of these.
            language: A code or an English name. By default it is `default_language`, or else
                detected in the first speech.
            options: The fields of `TranscribeOptions`, such as `word_timestamps`, `hotwords`,
                `channels` and `vad`; and `task`, `beam_size` and the other fields of
                `DecodingOptions`, but not `prompt`.
        """
        transcriber = Transcriber(self, self._or_default(language), options)
        if isinstance(audio, list | tuple):
            return transcriber.transcripts(audio)
        return transcriber.transcripts([audio])[0]

    def stream(
        self, audio: Audio, language: str | None = None, **options: Unpack[TranscribeKeywords]
    ) -> Iterator[Segment]:
        """The segments that `transcribe` would give, each as soon as it is ready.

        Args:
            audio: A path, a binary file, or float samples at 16 kHz. Live audio is an iterator of
                such samples, which is read in a thread of its own and transcribed at each pause.
            language: As for `transcribe`.
            options: As for `transcribe`.
        """
        return Transcriber(self, self._or_default(language), options).segments(audio)

    def _or_default(self, language: str | None) -> str | None:
        return self.default_language if language is None else language


def _batched(mel: Tensor) -> Tensor:
    mel = singe.as_tensor(mel)
    return mel.unsqueeze(0) if mel.ndim == 2 else mel
