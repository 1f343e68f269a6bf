"""What tuning can change about a Whisper, apart from its sizes and weights."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from singe.models._hub import ModelFiles, Source, read_json
from singe.models.whisper._network import ModelDimensions
from singe.models.whisper._vocabulary import (
    END,
    AddedTokens,
    from_generation_config,
    from_tokenizer,
    is_special,
    language_tokens,
    openai_tokens,
)
from singe.record import RecordError

_TURBO_LAYERS = (32, 4)  # of the encoder and the decoder


@dataclass(frozen=True)
class Settings:
    """A model's added tokens, the language that it was tuned for, and whether it translates.

    `alignment_heads` are the [layer, head] of the cross-attention that follows the words in time.
    """

    added_tokens: AddedTokens
    language: str | None
    can_translate: bool
    alignment_heads: list[list[int]] | None = None

    def __post_init__(self) -> None:
        for name, token in self.added_tokens.items():
            if not (name and isinstance(name, str) and isinstance(token, int) and token >= 0):
                raise ValueError(f"the token {name!r} has the id {token!r}")

    @classmethod
    def of_openai(cls, dims: ModelDimensions) -> Self:
        """Those of OpenAI's model of these sizes."""
        is_turbo = (dims.n_audio_layer, dims.n_text_layer) == _TURBO_LAYERS
        return cls(openai_tokens(dims.n_vocab, dims.n_mels), None, not is_turbo)

    @classmethod
    def from_saved(cls, source: Source, dims: ModelDimensions, saved: Any) -> Self:
        """From the dict that `Whisper.save` wrote, if it wrote one."""
        if saved is None:
            return cls.of_openai(dims)
        try:
            settings = cls(**saved)
            if END not in settings.added_tokens or not from_tokenizer(settings.added_tokens):
                raise ValueError("special tokens are missing")
        except (AttributeError, TypeError, ValueError) as error:
            raise RecordError(f"{source}: its settings are damaged: {error}") from None
        return settings


def hub_settings(
    files: ModelFiles, dims: ModelDimensions, config: dict[str, Any], tokenizer: Path | None
) -> Settings:
    """From transformers' files. The tokenizer's come first, as the model learnt its ids."""
    openai = Settings.of_openai(dims)
    generation = files.read_json("generation_config.json", optional=True)
    listed = read_json(tokenizer) if tokenizer else files.read_json("added_tokens.json", True)
    try:
        tokens = (
            from_tokenizer(_added_tokens(listed) if tokenizer else listed)
            or from_generation_config(generation)
            or openai.added_tokens
        )
        can_translate = openai.can_translate or generation.get("task") == "translate"
        stated = {key: value for key, value in generation.items() if value is not None}
        language = _language(config | stated, tokens)
        return Settings(tokens, language, can_translate, _heads(generation, dims))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(
            f"{files.name}: its tokenizer's files or generation_config.json are damaged: {error!r}"
        ) from None


def _heads(generation: dict[str, Any], dims: ModelDimensions) -> list[list[int]] | None:
    """A distilled model may list its teacher's, which are of no use."""
    heads = generation.get("alignment_heads") or []
    layers, each_layer = range(dims.n_text_layer), range(dims.n_text_head)
    return heads if heads and all(a in layers and b in each_layer for a, b in heads) else None


def _added_tokens(tokenizer: dict[str, Any]) -> AddedTokens:
    """Those of a tokenizer.json, without such as its padding, which are not to be written."""
    return {
        entry["content"]: entry["id"]
        for entry in tokenizer.get("added_tokens", [])
        if is_special(entry["content"]) or not entry.get("special")
    }


def _language(config: dict[str, Any], tokens: AddedTokens) -> str | None:
    """It is saved as a name, a code or a token's name or, by older tools, as the second token."""
    if isinstance(language := config.get("language"), str):
        return language[2:-2] if is_special(language) else language
    forced = dict(config.get("forced_decoder_ids") or []).get(1)
    code = next((code for code, token in language_tokens(tokens).items() if token == forced), None)
    return None if code == "en" else code  # OpenAI's multilingual configs force English too
