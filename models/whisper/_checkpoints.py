"""Whisper's sizes and weights, from OpenAI's .pt or from the Hub's files."""

import contextlib
import re
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from singe.models._hub import Source, find_file, read_json, read_weights
from singe.models.whisper._network import ModelDimensions
from singe.record import PyTorchRecorder, Record, RecordError

WEIGHTS_KEY = "model_state_dict"
_SIZE = re.compile(r"(tiny|base|small|medium)(\.en)?|large-v[23]|large-v3-turbo")
_SIZE_ALIASES = {"large": "large-v3", "turbo": "large-v3-turbo"}
_CONFIG_FIELDS = {
    "n_mels": "num_mel_bins",
    "n_audio_ctx": "max_source_positions",
    "n_audio_state": "d_model",
    "n_audio_head": "encoder_attention_heads",
    "n_audio_layer": "encoder_layers",
    "n_vocab": "vocab_size",
    "n_text_ctx": "max_target_positions",
    "n_text_state": "d_model",
    "n_text_head": "decoder_attention_heads",
    "n_text_layer": "decoder_layers",
}
_HUB_TO_OPENAI = [
    (r"^model\.", ""),
    (r"\.layers\.", ".blocks."),
    (r"\.self_attn", ".attn"),
    (r"\.encoder_attn", ".cross_attn"),
    (r"\.final_layer_norm", ".mlp_ln"),
    (r"^encoder\.layer_norm", "encoder.ln_post"),
    (r"layer_norm", "ln"),
    (r"q_proj", "query"),
    (r"k_proj", "key"),
    (r"v_proj", "value"),
    (r"out_proj", "out"),
    (r"fc1", "mlp.0"),
    (r"fc2", "mlp.2"),
    (r"embed_tokens", "token_embedding"),
    (r"embed_positions\.weight", "positional_embedding"),
]


class Checkpoint(NamedTuple):
    """Weights under OpenAI's names, and the tokenizer.json that came with them, if one did."""

    dims: ModelDimensions
    weights: Record
    tokenizer: Path | None


def open_checkpoint(source: Source) -> Checkpoint:
    """Open a .pt file, a folder, a Hub name, or the name of one of OpenAI's sizes."""
    path = Path(source).expanduser()
    if path.is_file():
        checkpoint = _openai_checkpoint(path)
    elif path.suffix.lower() == ".pt" and not path.exists():
        raise FileNotFoundError(f"there is no file {path}")
    else:
        size = _SIZE_ALIASES.get(str(source), str(source))
        is_size = _SIZE.fullmatch(size) and not path.exists()
        checkpoint = _hub_checkpoint(f"openai/whisper-{size}" if is_size else source)
    _check_sizes(source, checkpoint)
    return checkpoint


def _openai_checkpoint(path: Path) -> Checkpoint:
    weights = PyTorchRecorder().load(path, top_level_key=WEIGHTS_KEY)
    return Checkpoint(_dims(path, PyTorchRecorder().read(path, "dims")), weights, None)


def _hub_checkpoint(source: Source) -> Checkpoint:
    config = read_json(source)
    if not isinstance(config, dict) or config.get("model_type") != "whisper":
        raise ValueError(f'{source} is no Whisper: its config.json lacks "model_type": "whisper"')
    if config.get("activation_function", "gelu") != "gelu":
        raise ValueError(f"{source} uses {config['activation_function']}; Whisper has only gelu")
    dims = _dims(source, {ours: config.get(theirs) for ours, theirs in _CONFIG_FIELDS.items()})
    if not config.get("tie_word_embeddings", True):
        raise ValueError(f"{source} has an output layer of its own; Whisper's is its embedding")
    # proj_out is the token embedding under another name.
    weights = read_weights(source, key_remap=_HUB_TO_OPENAI, exclude=[r"^proj_out\."])
    tokenizer = None
    with contextlib.suppress(FileNotFoundError):  # tuned models often leave it out
        tokenizer = find_file(source, "tokenizer.json")
    return Checkpoint(dims, weights, tokenizer)


def _dims(source: Source, sizes: Any) -> ModelDimensions:
    names = [field.name for field in fields(ModelDimensions)]
    if not isinstance(sizes, dict) or set(sizes) != set(names):
        raise RecordError(f"{source}: 'dims' must be a dict of {', '.join(names)}")
    try:
        return ModelDimensions(**sizes)
    except ValueError as error:
        raise RecordError(f"{source}: {error}") from None


def _check_sizes(source: Source, checkpoint: Checkpoint) -> None:
    """Hold the stated sizes to the tensors, before a model that large is built."""
    dims, weights, _ = checkpoint
    audio, text = dims.n_audio_state, dims.n_text_state
    expected = {
        "encoder.conv1.weight": (audio, dims.n_mels, 3),
        "encoder.positional_embedding": (dims.n_audio_ctx, audio),
        f"encoder.blocks.{dims.n_audio_layer - 1}.attn.key.weight": (audio, audio),
        "decoder.token_embedding.weight": (dims.n_vocab, text),
        "decoder.positional_embedding": (dims.n_text_ctx, text),
        f"decoder.blocks.{dims.n_text_layer - 1}.attn.key.weight": (text, text),
    }
    for name, shape in expected.items():
        found = tuple(weights.info(name).shape) if name in weights else "none"
        if found != shape:
            raise RecordError(f"{source}: its sizes call for {name} {shape}, but it has {found}")
    if dims.n_audio_layer + dims.n_text_layer > len(weights):
        raise RecordError(f"{source}: it has too few tensors for its number of layers")
