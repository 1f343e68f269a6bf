"""Text to tokens and back, and the special tokens that steer the decoder."""

from __future__ import annotations

import functools
import itertools
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from singe import Tensor
from singe._extras import needs
from singe.models._hub import ModelFiles
from singe.models.whisper._languages import LANGUAGES, language_code
from singe.models.whisper._vocabulary import (
    END,
    ENGLISH_EOT,
    MULTILINGUAL_EOT,
    NO_TIMESTAMPS,
    START,
    TIMESTAMPS,
    is_special,
    language_tokens,
    openai_tokens,
)

if TYPE_CHECKING:
    import tokenizers

SECONDS_PER_TIMESTAMP = 0.02
_SPACE = 220  # in both of OpenAI's vocabularies
# What subtitles use for speakers, sounds and song, which is not speech.
_MARKUP = (
    *'"#()*+/:;<=>@[\\]^_`{|}~「」『』', "<<", "<<<", ">>", ">>>", "--", "---", "-(", "-[", "('",
    '("', "((", "(((", "))", ")))", "[[", "]]", "{{", "}}", "♪♪", "♪♪♪",
)  # fmt: skip
_MUSIC = "♩♪♫♬♭♮♯"


class Tokenizer:
    """The vocabulary of a Whisper with `n_vocab` tokens, under the names that OpenAI gives them.

    Text tokens come first, then `eot`, `sot`, the languages, the tasks and the timestamps. Those
    ids are OpenAI's for `n_vocab`, unless `added_tokens` gives the id of each name, such as
    "<|en|>". The text tokens are read when first needed from `source`, which is a tokenizer.json,
    or a folder or Hub name that has one. By default they come from the Hub.
    """

    def __init__(
        self,
        n_vocab: int,
        source: str | os.PathLike[str] | None = None,
        added_tokens: Mapping[str, int] | None = None,
    ) -> None:
        added = dict(added_tokens or openai_tokens(n_vocab))
        self.n_vocab = n_vocab
        self.eot, self.sot, self.no_timestamps = added[END], added[START], added[NO_TIMESTAMPS]
        self.translate, self.transcribe = added["<|translate|>"], added["<|transcribe|>"]
        self.sot_lm, self.sot_prev = added["<|startoflm|>"], added["<|startofprev|>"]
        self.no_speech = added["<|nospeech|>"]
        if self.no_timestamps >= n_vocab:
            raise ValueError(
                f"this Whisper has {n_vocab} tokens, too few for its special ones, which end at "
                f"{self.no_timestamps}; keep the tokenizer's files in the model's folder"
            )
        self.is_multilingual = self.eot != ENGLISH_EOT
        # All sizes share these two vocabularies.
        self.source = source or f"openai/whisper-tiny{'' if self.is_multilingual else '.en'}"

        self.timestamp_begin = begin = self.no_timestamps + 1
        has_timestamps = begin + TIMESTAMPS <= n_vocab  # tuning may have cut them off
        self.timestamps = range(begin, begin + TIMESTAMPS * has_timestamps)
        added = {name: token for name, token in added.items() if token < n_vocab}
        self.special_tokens = frozenset(added[name] for name in added if is_special(name))
        self._words = {name: added[name] for name in added if not is_special(name)}
        languages = language_tokens(added)
        self.all_language_codes = tuple(languages)
        self.all_language_tokens = tuple(languages.values())

    def encode(self, text: str) -> list[int]:
        """The tokens of `text`. What looks like a special token is encoded as plain text."""
        words = "|".join(map(re.escape, sorted(self._words, key=len, reverse=True)))
        tokens: list[int] = []
        for part in re.split(f"({words})", text) if words else [text]:
            is_word = part in self._words
            tokens += [self._words[part]] if is_word else self._text_model.encode(part).ids
        return tokens

    def decode(self, tokens: Iterable[int] | np.ndarray | Tensor) -> str:
        """The text of a list, array or tensor of tokens, without the special ones."""
        ids = tokens.tolist() if hasattr(tokens, "tolist") else tokens
        words = {token: word for word, token in self._words.items()}
        runs = itertools.groupby(filter(self.is_text, map(int, ids)), words.__contains__)
        return "".join(
            "".join(words[token] for token in run) if are_words else self._text_model.decode([*run])
            for are_words, run in runs
        )

    def is_text(self, token: int) -> bool:
        """Whether it is neither a special token nor a timestamp."""
        return token >= 0 and token not in self.special_tokens and token not in self.timestamps

    def to_language_code(self, language: str) -> str:
        """The code of a language, given by code or English name."""
        return language if language in self.all_language_codes else language_code(language)

    def to_language_token(self, language: str) -> int:
        """The token of a language, given by code or English name."""
        code = self.to_language_code(language)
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
        return (*tokens, *([] if timestamps and self.timestamps else [self.no_timestamps]))

    @property
    def sot_sequence(self) -> tuple[int, ...]:
        """The start of an English transcript with timestamps."""
        return self.start()

    @property
    def sot_sequence_including_notimestamps(self) -> tuple[int, ...]:
        """The start of an English transcript without timestamps."""
        return self.start(timestamps=False)

    @property
    def space(self) -> int:
        """The token of a bare space."""
        return _SPACE if self.eot in (ENGLISH_EOT, MULTILINGUAL_EOT) else self.encode(" ")[0]

    @functools.cached_property
    def non_speech_tokens(self) -> tuple[int, ...]:
        """The tokens that begin a note such as "[applause]" or "♪", and no spoken word."""
        markup = [self.encode(space + symbol) for symbol in _MARKUP for space in ("", " ")]
        openings = [" -", " '", *(space + note for note in _MUSIC for space in ("", " "))]
        found = [tokens for tokens in markup if len(tokens) == 1] + [*map(self.encode, openings)]
        return tuple(sorted({tokens[0] for tokens in found}))

    @functools.cached_property
    def _text_model(self) -> tokenizers.Tokenizer:
        try:
            import tokenizers
        except ImportError:
            raise ImportError(f"Whisper's tokenizer {needs('whisper')}") from None

        path = Path(self.source).expanduser()
        if not path.is_file():
            path = ModelFiles(self.source).find("tokenizer.json")
        try:
            whole = tokenizers.Tokenizer.from_file(os.fspath(path))
        except Exception as error:  # the library raises nothing narrower
            raise ValueError(f"{path} is not a tokenizer.json: {error}") from None
        if whole.token_to_id(END) != self.eot:
            kind = "a multilingual" if self.is_multilingual else "an English-only"
            raise ValueError(f"{path} is not the tokenizer of {kind} Whisper, which this one is")
        plain = tokenizers.Tokenizer(whole.model)  # without the added tokens and their template
        plain.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
        plain.decoder = tokenizers.decoders.ByteLevel()
        return plain
