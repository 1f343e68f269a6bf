"""Text to tokens and back, and the special tokens that steer the decoder."""

import functools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from singe._extras import needs
from singe.models._hub import find_file
from singe.models.whisper._languages import LANGUAGES, language_code

SECONDS_PER_TIMESTAMP = 0.02
_TIMESTAMPS = 1501  # 0.00 to 30.00
_MULTILINGUAL_SIZE = 51865
# What subtitles use for speakers, sounds and song, which is not speech.
_MARKUP = (
    *'"#()*+/:;<=>@[\\]^_`{|}~「」『』', "<<", "<<<", ">>", ">>>", "--", "---", "-(", "-[", "('",
    '("', "((", "(((", "))", ")))", "[[", "]]", "{{", "}}", "♪♪", "♪♪♪",
)  # fmt: skip
_MUSIC = "♩♪♫♬♭♮♯"


class Tokenizer:
    """The vocabulary of a Whisper with `n_vocab` tokens, under the names that OpenAI gives them.

    Text tokens come first, then `eot`, `sot`, the languages, the tasks and the timestamps. Those
    ids follow from `n_vocab`. The text tokens are read when first needed from `source`, which is a
    tokenizer.json, or a folder or Hub name that has one. By default they come from the Hub.
    """

    def __init__(self, n_vocab: int, source: str | os.PathLike[str] | None = None) -> None:
        self.n_vocab = n_vocab
        self.is_multilingual = n_vocab >= _MULTILINGUAL_SIZE
        # All sizes share these two vocabularies.
        self.source = source or f"openai/whisper-tiny{'' if self.is_multilingual else '.en'}"
        self.eot = 50257 if self.is_multilingual else 50256
        self.sot = self.eot + 1
        self.timestamp_begin = n_vocab - _TIMESTAMPS
        self.translate, self.transcribe, self.sot_lm, self.sot_prev, self.no_speech = range(
            self.timestamp_begin - 6, self.timestamp_begin - 1
        )
        self.no_timestamps = self.timestamp_begin - 1
        self.all_language_tokens = tuple(range(self.sot + 1, self.translate))
        self.all_language_codes = tuple(LANGUAGES)[: len(self.all_language_tokens)]
        if len(self.all_language_tokens) not in (99, 100):
            raise ValueError(f"Whisper's vocabularies have 51864 to 51866 tokens, not {n_vocab}")

    def encode(self, text: str) -> list[int]:
        """The tokens of `text`. What looks like a special token is encoded as plain text."""
        return self._text_model.encode(text).ids

    def decode(self, tokens: Iterable[int] | Any) -> str:
        """The text of a list, array or tensor of tokens, without the special ones."""
        ids = tokens.tolist() if hasattr(tokens, "tolist") else tokens
        return self._text_model.decode([token for token in ids if 0 <= token < self.eot])

    def to_language_token(self, language: str) -> int:
        """The token of a language, given by code or English name."""
        code = language_code(language)
        if code not in self.all_language_codes:
            raise ValueError(f"this Whisper predates {LANGUAGES[code]}; use large-v3 or turbo")
        return self.all_language_tokens[self.all_language_codes.index(code)]

    def start(
        self, language: str = "en", task: str = "transcribe", timestamps: bool = True
    ) -> tuple[int, ...]:
        """The tokens that come before a transcript and tell the decoder what to write."""
        if task not in ("transcribe", "translate"):
            raise ValueError(f"task must be 'transcribe' or 'translate', not {task!r}")
        tokens = [self.sot]
        if self.is_multilingual:
            tokens += [self.to_language_token(language), getattr(self, task)]
        elif (language_code(language), task) != ("en", "transcribe"):
            raise ValueError("this Whisper only transcribes English; use a model without '.en'")
        return (*tokens, *([] if timestamps else [self.no_timestamps]))

    @property
    def sot_sequence(self) -> tuple[int, ...]:
        """The start of an English transcript with timestamps."""
        return self.start()

    @property
    def sot_sequence_including_notimestamps(self) -> tuple[int, ...]:
        """The start of an English transcript without timestamps."""
        return self.start(timestamps=False)

    @functools.cached_property
    def non_speech_tokens(self) -> tuple[int, ...]:
        """The tokens that begin a note such as "[applause]" or "♪", and no spoken word."""
        markup = [self.encode(space + symbol) for symbol in _MARKUP for space in ("", " ")]
        openings = [" -", " '", *(space + note for note in _MUSIC for space in ("", " "))]
        found = [tokens for tokens in markup if len(tokens) == 1] + [*map(self.encode, openings)]
        return tuple(sorted({tokens[0] for tokens in found}))

    @functools.cached_property
    def _text_model(self) -> Any:
        try:
            import tokenizers
        except ImportError:
            raise ImportError(f"Whisper's tokenizer {needs('whisper')}") from None

        path = Path(self.source).expanduser()
        if not path.is_file():
            path = find_file(self.source, "tokenizer.json")
        try:
            whole = tokenizers.Tokenizer.from_file(os.fspath(path))
        except Exception as error:  # the library raises nothing narrower
            raise ValueError(f"{path} is not a tokenizer.json: {error}") from None
        if whole.token_to_id("<|endoftext|>") != self.eot:
            kind = "a multilingual" if self.is_multilingual else "an English-only"
            raise ValueError(f"{path} is not the tokenizer of {kind} Whisper, which this one is")
        plain = tokenizers.Tokenizer(whole.model)  # without the added tokens and their template
        plain.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
        plain.decoder = tokenizers.decoders.ByteLevel()
        return plain
