"""Which ids a Whisper's special tokens have: OpenAI's, or those in a tuned model's own files."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from singe.models.whisper._languages import LANGUAGES

# From each token's name, such as "<|en|>", to its id. Timestamps follow "<|notimestamps|>", and are
# not listed. A name of another form is a word that was added to the text tokens.
AddedTokens = dict[str, int]

TIMESTAMPS = 1501  # 0.00 to 30.00
ENGLISH_EOT, MULTILINGUAL_EOT = 50256, 50257
END, START, NO_TIMESTAMPS = "<|endoftext|>", "<|startoftranscript|>", "<|notimestamps|>"
_CONTROLS = (
    "<|translate|>", "<|transcribe|>", "<|startoflm|>", "<|startofprev|>", "<|nospeech|>",
    NO_TIMESTAMPS,
)  # fmt: skip
_ENGLISH_SIZE = 51864
_V3_MELS = 128


def is_special(name: str) -> bool:
    return name.startswith("<|") and name.endswith("|>")


def openai_tokens(n_vocab: int, n_mels: int | None = None) -> AddedTokens:
    """Those of OpenAI's model of these sizes. Only large-v3 and turbo have a 100th language."""
    is_v3 = n_vocab > _ENGLISH_SIZE + 1 and n_mels in (None, _V3_MELS)
    is_english = n_vocab in (_ENGLISH_SIZE, _ENGLISH_SIZE - TIMESTAMPS)
    eot = ENGLISH_EOT if is_english else MULTILINGUAL_EOT
    languages = [f"<|{code}|>" for code in LANGUAGES][: 100 if is_v3 else 99]
    return {name: eot + place for place, name in enumerate([END, START, *languages, *_CONTROLS])}


def from_tokenizer(added: Mapping[str, int]) -> AddedTokens | None:
    """From the added tokens of one of transformers' tokenizers, if they are a Whisper's."""
    tokens = {
        name.replace("<|nocaptions|>", "<|nospeech|>"): token  # its name before large-v3
        for name, token in added.items()
        if not re.fullmatch(r"<\|\d+\.\d\d\|>", name)
    }
    if not {START, *_CONTROLS} <= tokens.keys():
        return None
    return {END: tokens[START] - 1} | tokens


def from_generation_config(config: Mapping[str, Any]) -> AddedTokens | None:
    """From a generation_config.json, if it lists them."""
    last, start = config.get("no_timestamps_token_id"), config.get("decoder_start_token_id")
    if last is None or start is None:
        return None
    controls = dict(zip(_CONTROLS, range(last + 1 - len(_CONTROLS), last + 1)))
    in_order = zip(LANGUAGES, range(start + 1, min(controls.values())))
    languages = config.get("lang_to_id") or {f"<|{code}|>": token for code, token in in_order}
    tasks = {f"<|{task}|>": token for task, token in (config.get("task_to_id") or {}).items()}
    return {END: start - 1, START: start} | languages | controls | tasks


def language_tokens(tokens: AddedTokens) -> dict[str, int]:
    """The token of each language's code. Tuning may add one, such as "<|kab|>" or "<|pt-br|>"."""
    codes = {name[2:-2]: token for name, token in tokens.items() if is_special(name)}
    return {code: codes[code] for code in codes if re.fullmatch(r"[a-z]{2,3}([-_]\w+)?", code)}
