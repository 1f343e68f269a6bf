"""Writes a Whisper as the folder that transformers, and so faster-whisper's converter, opens."""

import json
import operator
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import singe
from singe import Tensor, nn
from singe.data.audio import HOP_LENGTH, N_FFT, SAMPLE_RATE
from singe.models.whisper._checkpoints import CONFIG_FIELDS, unquantized_name
from singe.models.whisper._network import ModelDimensions
from singe.models.whisper._settings import Settings
from singe.models.whisper._tokenizer import SECONDS_PER_TIMESTAMP, Tokenizer
from singe.models.whisper._vocabulary import END, NO_TIMESTAMPS, START
from singe.record import SafetensorsRecorder
from singe.record._atomic import atomic_write

Json = dict[str, Any]

_OPENAI_TO_HUB = [
    (r"^", "model."),
    (r"\.blocks\.", ".layers."),
    (r"\.attn", ".self_attn"),
    (r"\.cross_attn", ".encoder_attn"),
    (r"\.mlp_ln", ".final_layer_norm"),
    (r"ln(_post)?\.", "layer_norm."),
    (r"\.query", ".q_proj"),
    (r"\.key", ".k_proj"),
    (r"\.value", ".v_proj"),
    (r"\.out", ".out_proj"),
    (r"mlp\.0", "fc1"),
    (r"mlp\.2", "fc2"),
    (r"token_embedding", "embed_tokens"),
    (r"positional_embedding", "embed_positions.weight"),
]
_LATEST_FIRST_TIMESTAMP = 50  # a second, as in OpenAI's decoding


def float_weights(model: nn.Module, names: Iterable[str]) -> dict[str, Tensor]:
    """What its layers compute with: LoRA is merged, and integers are dequantized."""
    held = {
        re.sub(r"\.base(?=\.)|_orig$", "", unquantized_name(name))
        for name in model.state_dict()
        if not name.endswith((".lora_A", ".lora_B"))
    }
    if foreign := held.symmetric_difference(names):
        raise ValueError(
            f"transformers' Whisper can't hold replaced layers, as at {min(foreign)}; "
            "save this model's state_dict() with a recorder"
        )
    with singe.no_grad():
        return {name: operator.attrgetter(name)(model).detach() for name in sorted(held)}


def write_folder(
    folder: str | os.PathLike[str],
    dims: ModelDimensions,
    weights: dict[str, Tensor],
    settings: Settings,
    tokenizer: Tokenizer,
    precision: str | None,
) -> None:
    """Nothing is written until all that can be refused has been seen."""
    recorder, names = SafetensorsRecorder(precision), _added_names(tokenizer, settings)
    files = {
        "config.json": _config(dims, tokenizer),
        "generation_config.json": _generation_config(dims, settings, tokenizer),
        "preprocessor_config.json": _preprocessor_config(dims),
        "tokenizer.json": _tokenizer_file(tokenizer, names),
        "tokenizer_config.json": _tokenizer_config(tokenizer, names),
    }
    path = Path(folder).expanduser()
    if path.exists() and not path.is_dir():
        raise NotADirectoryError(f"{path} is a file; name a folder, or use save() for one file")
    path.mkdir(parents=True, exist_ok=True)
    renamed = {_hub_name(name): weight for name, weight in weights.items()}
    recorder.save(renamed, path / "model.safetensors", {"format": "pt"})
    for name, content in files.items():
        with atomic_write(path / name) as file:
            file.write(json.dumps(content, ensure_ascii=False, indent=2).encode())


def _hub_name(name: str) -> str:
    for pattern, replacement in _OPENAI_TO_HUB:
        name = re.sub(pattern, replacement, name)
    return name


def _special_ids(tokenizer: Tokenizer) -> Json:
    ends = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), tokenizer.eot)
    return ends | {"decoder_start_token_id": tokenizer.sot}


def _config(dims: ModelDimensions, tokenizer: Tokenizer) -> Json:
    if dims.n_audio_state != dims.n_text_state:
        raise ValueError(
            f"transformers' Whisper has one width, and this has {dims.n_audio_state} and "
            f"{dims.n_text_state}; use save()"
        )
    return {
        "architectures": ["WhisperForConditionalGeneration"],
        "model_type": "whisper",
        "activation_function": "gelu",
        **{theirs: getattr(dims, ours) for ours, theirs in CONFIG_FIELDS.items()},
        **dict.fromkeys(("encoder_ffn_dim", "decoder_ffn_dim"), 4 * dims.n_text_state),
        **_special_ids(tokenizer),
    }


def _generation_config(dims: ModelDimensions, settings: Settings, tokenizer: Tokenizer) -> Json:
    tasks = {"transcribe": tokenizer.transcribe, "translate": tokenizer.translate}
    controls = [tokenizer.sot, tokenizer.sot_lm, tokenizer.sot_prev, tokenizer.no_speech]
    last_half = range(dims.n_text_layer // 2, dims.n_text_layer)
    all_heads = [[layer, head] for layer in last_half for head in range(dims.n_text_head)]
    config = _special_ids(tokenizer) | {
        "alignment_heads": settings.alignment_heads or all_heads,
        "begin_suppress_tokens": [tokenizer.space, tokenizer.eot],
        "suppress_tokens": sorted([*tokenizer.non_speech_tokens, *controls, *tasks.values()]),
        "is_multilingual": tokenizer.is_multilingual,
        "max_initial_timestamp_index": _LATEST_FIRST_TIMESTAMP,
        "max_length": dims.n_text_ctx,
        "no_timestamps_token_id": tokenizer.no_timestamps,
        "prev_sot_token_id": tokenizer.sot_prev,
        "return_timestamps": False,
    }
    if not tokenizer.is_multilingual:
        return config
    languages = zip(tokenizer.all_language_codes, tokenizer.all_language_tokens)
    config |= {"lang_to_id": {f"<|{code}|>": token for code, token in languages}}
    if settings.language is not None:
        config["language"] = f"<|{tokenizer.to_language_code(settings.language)}|>"
    if settings.can_translate and not Settings.of_openai(dims).can_translate:
        config["task"] = "translate"  # which is how a turbo that has learnt to is told
    return config | {"task_to_id": tasks}


def _preprocessor_config(dims: ModelDimensions) -> Json:
    return {
        "feature_extractor_type": "WhisperFeatureExtractor",
        "processor_class": "WhisperProcessor",
        "feature_size": dims.n_mels,
        "sampling_rate": SAMPLE_RATE,
        "hop_length": HOP_LENGTH,
        "n_fft": N_FFT,
        "chunk_length": 2 * dims.n_audio_ctx * HOP_LENGTH // SAMPLE_RATE,
    }


def _added_names(tokenizer: Tokenizer, settings: Settings) -> dict[int, str]:
    """Of every id from the end of text on. Readers count along them, so there may be no gap."""
    names = {token: name for name, token in settings.added_tokens.items()}
    for step, token in enumerate(tokenizer.timestamps):
        names[token] = f"<|{step * SECONDS_PER_TIMESTAMP:.2f}|>"
    ids = range(tokenizer.eot, tokenizer.n_vocab)
    return {token: names.get(token, f"<|unused {token}|>") for token in ids}


def _tokenizer_file(tokenizer: Tokenizer, names: dict[int, str]) -> Json:
    """Its added tokens are the model's own, which those of the tokenizer's source may not be."""
    from tokenizers import AddedToken
    from tokenizers import Tokenizer as Library
    from tokenizers.processors import TemplateProcessing

    whole = Library.from_str(tokenizer._text_model.to_str())
    whole.add_tokens(
        [
            AddedToken(name, special=name.startswith("<|") and token not in tokenizer.timestamps)
            for token, name in names.items()
        ]
    )
    frame = [(START, tokenizer.sot), (NO_TIMESTAMPS, tokenizer.no_timestamps), (END, tokenizer.eot)]
    whole.post_processor = TemplateProcessing(
        single=f"{START} {NO_TIMESTAMPS} $A {END}", special_tokens=frame
    )
    content: Json = json.loads(whole.to_str())
    return content


def _tokenizer_config(tokenizer: Tokenizer, names: dict[int, str]) -> Json:
    # transformers takes the timestamps to start after the last of these.
    special = [name for token, name in names.items() if token <= tokenizer.no_timestamps]
    return {
        "tokenizer_class": "WhisperTokenizer",
        "processor_class": "WhisperProcessor",
        "additional_special_tokens": special,
        **dict.fromkeys(("bos_token", "eos_token", "pad_token", "unk_token"), END),
    }
