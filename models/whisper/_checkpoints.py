"""Whisper's sizes, weights and settings, in OpenAI's .pt, in safetensors or in the Hub's files."""

import contextlib
import json
import math
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import NamedTuple

from singe import Tensor
from singe._ops.creation import adopt
from singe._types.dtypes import Dtype
from singe.models._hub import ModelFiles, Source, check_shapes, refuse_revision
from singe.models.whisper._network import ModelDimensions
from singe.models.whisper._settings import Settings, hub_settings
from singe.quantization._format import KEY_START
from singe.record import PyTorchRecorder, Record, RecordError, SafetensorsRecorder
from singe.record._recorders import Recorder

_WEIGHTS_KEY, _SETTINGS_KEY = "model_state_dict", "singe_settings"
_QUANTIZED = "_quantized."  # between a weight's name and those of its integers, scales and format
_SIZE = re.compile(r"(tiny|base|small|medium)(\.en)?|large-v[23]|large-v3-turbo")
_SIZE_ALIASES = {"large": "large-v3", "large-v1": "large", "turbo": "large-v3-turbo"}
CONFIG_FIELDS = {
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
    settings: Settings
    tokenizer: Path | None = None

    def read_state(self, dtype: Dtype, device: str) -> dict[str, Tensor]:
        """The tensors, in `dtype` unless they are quantized weights' integers. Closes the file."""
        state = {}
        with self.weights:
            for name in self.weights:
                is_integer = _QUANTIZED in name and not name.endswith(".scale")
                stored = adopt(self.weights.numpy(name))
                state[name] = (stored if is_integer else stored.to(dtype)).to(device)
        return state


def unquantized_name(name: str) -> str:
    """The weight that an entry of a state dict is, or is a quantized part of."""
    return name.partition(_QUANTIZED)[0]


def open_checkpoint(source: Source, revision: str | None) -> Checkpoint:
    """Open a file, a folder, a Hub name, or the name of one of OpenAI's sizes."""
    path, name = Path(source).expanduser(), str(source)
    if path.is_file():
        refuse_revision(source, revision)
        checkpoint = _file_checkpoint(path)
    elif path.suffix.lower() in (".pt", ".safetensors") and not path.exists():
        raise FileNotFoundError(f"there is no file {path}")
    else:
        if (name in _SIZE_ALIASES or _SIZE.fullmatch(name)) and not path.exists():
            source = f"openai/whisper-{_SIZE_ALIASES.get(name, name)}"
        checkpoint = _hub_checkpoint(ModelFiles(source, revision))
    check_shapes(source, checkpoint.weights, _stored_shapes(checkpoint))
    return checkpoint


def save_checkpoint(
    path: str | os.PathLike[str],
    dims: ModelDimensions,
    state: Mapping[str, Tensor],
    settings: Settings,
    precision: str | None,
) -> None:
    """Write safetensors if the path's suffix says so, and otherwise OpenAI's format."""
    notes: dict[str, object] = {"dims": asdict(dims)}
    if settings != Settings.of_openai(dims):
        notes[_SETTINGS_KEY] = asdict(settings)
    if isinstance(path, str | os.PathLike) and Path(path).suffix.lower() == ".safetensors":
        metadata = {key: json.dumps(note) for key, note in notes.items()}
        SafetensorsRecorder(precision).save(state, path, metadata)
    elif any(_QUANTIZED in name for name in state):
        raise ValueError(f"OpenAI's .pt can't hold quantized weights; end {path} in .safetensors")
    else:
        PyTorchRecorder(precision).save(notes | {_WEIGHTS_KEY: state}, path)


def _file_checkpoint(path: Path) -> Checkpoint:
    """The content tells the format, whatever the suffix."""
    weights = Recorder().load(path)
    if "dims" in weights.metadata:
        try:
            keys = ("dims", _SETTINGS_KEY)
            notes = {key: json.loads(weights.metadata.get(key, "null")) for key in keys}
        except (ValueError, RecursionError) as error:
            raise RecordError(f"{path}: its metadata is not a Whisper's JSON: {error}") from None
    elif "model.encoder.conv1.weight" in weights:
        raise RecordError(f"{path} is a part of one of transformers' models; name its folder")
    else:
        weights.close()
        weights = Recorder().load(path, top_level_key=_WEIGHTS_KEY)
        notes = {"dims": Recorder().read(path, "dims")}
        with contextlib.suppress(RecordError):  # only a tuned model has them
            notes[_SETTINGS_KEY] = Recorder().read(path, _SETTINGS_KEY)
    dims = _dims(path, notes["dims"])
    return Checkpoint(dims, weights, Settings.from_saved(path, dims, notes.get(_SETTINGS_KEY)))


def _hub_checkpoint(files: ModelFiles) -> Checkpoint:
    source, config = files.name, files.read_json()
    if config.get("model_type") != "whisper":
        raise ValueError(f'{source} is no Whisper: its config.json lacks "model_type": "whisper"')
    if config.get("activation_function", "gelu") != "gelu":
        raise ValueError(f"{source} uses {config['activation_function']}; Whisper has only gelu")
    dims = _dims(source, {ours: config.get(theirs) for ours, theirs in CONFIG_FIELDS.items()})
    if not config.get("tie_word_embeddings", True):
        raise ValueError(f"{source} has an output layer of its own; Whisper's is its embedding")
    # proj_out is the token embedding under another name.
    weights = files.read_weights(key_remap=_HUB_TO_OPENAI, exclude=[r"^proj_out\."])
    tokenizer = files.find_optional("tokenizer.json")  # tuned models often leave it out
    return Checkpoint(dims, weights, hub_settings(files, dims, config, tokenizer), tokenizer)


def _dims(source: Source, sizes: object) -> ModelDimensions:
    names = [field.name for field in fields(ModelDimensions)]
    if not isinstance(sizes, dict) or set(sizes) != set(names):
        raise RecordError(f"{source}: 'dims' must be a dict of {', '.join(names)}")
    try:
        return ModelDimensions(**sizes)
    except ValueError as error:
        raise RecordError(f"{source}: {error}") from None


def _stored_shapes(checkpoint: Checkpoint) -> Iterator[tuple[str, tuple[int, ...]]]:
    """The telling shapes. That of a quantized weight shows in the empty entry for its format."""
    marker = _QUANTIZED + KEY_START
    formats = {unquantized_name(name): name for name in checkpoint.weights if marker in name}
    for name, shape in _telling_shapes(checkpoint.dims):
        if name in formats:
            yield formats[name], (0, shape[0], math.prod(shape[1:]))
        else:
            yield name, shape


def _telling_shapes(dims: ModelDimensions) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Enough of the tensors to show each of the sizes."""
    audio, text = dims.n_audio_state, dims.n_text_state
    yield "encoder.conv1.weight", (audio, dims.n_mels, 3)
    yield "encoder.positional_embedding", (dims.n_audio_ctx, audio)
    yield "decoder.token_embedding.weight", (dims.n_vocab, text)
    yield "decoder.positional_embedding", (dims.n_text_ctx, text)
    for layer in reversed(range(dims.n_audio_layer)):
        yield f"encoder.blocks.{layer}.mlp.0.weight", (4 * audio, audio)
    for layer in reversed(range(dims.n_text_layer)):
        yield f"decoder.blocks.{layer}.mlp.0.weight", (4 * text, text)
