"""Weights that training leaves alone go in one file, which all of a run's checkpoints share."""

from __future__ import annotations

import hashlib
import re
import weakref
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from singe import Tensor, nn
from singe._engine.dispatch import value_of
from singe._engine.reading import read
from singe._engine.value import Value
from singe.record import RecordError
from singe.trainer._model_state import tensors_of
from singe.trainer._saving import checkpoint
from singe.trainer._saving.checkpoint import Saved
from singe.trainer._state import TrainingState

FROZEN_FILE = re.compile(r"frozen-[0-9a-f]{16}\.safetensors")
_LEAST_BYTES = 1 << 20  # less stays in the checkpoint, which then needs no other file


class FrozenWeights:
    """Finds them, and names their file after their content."""

    def __init__(self, model: nn.Module) -> None:
        self._first_buffers = _values_of(dict(model.named_buffers(remove_duplicate=False)))
        self._named: tuple[dict[str, weakref.ref[Value]], str] = ({}, "")

    def among(self, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The parameters with no gradient, and buffers never written, such as quantized weights."""
        frozen = {
            name: each
            for name, each in tensors.items()
            if (isinstance(each, nn.Parameter) and not each.requires_grad)
            or (name in self._first_buffers and self._first_buffers[name]() is value_of(each))
        }
        return frozen if sum(each.nbytes for each in frozen.values()) >= _LEAST_BYTES else {}

    def file_name(self, frozen: Mapping[str, Tensor]) -> str:
        """A GPU's are fetched again only once written to. On the host, NumPy may have written."""
        values, name = self._named
        is_known = values.keys() == frozen.keys() and all(
            each.device.is_accelerator and values[key]() is value_of(each)
            for key, each in frozen.items()
        )
        if not is_known:
            self._named = _values_of(frozen), (name := _file_name(frozen))
        return name


def read_whole(path: Path, state: TrainingState, sound: set[str] | None = None) -> Saved:
    """A checkpoint with its frozen weights. If their file is lost, the model may have the same.

    The name of that file is added to `sound`, if it could be read.
    """
    saved = checkpoint.read(path, state.device)
    if "frozen_file" not in saved:
        raise RecordError(f"{path} has only frozen weights; load a checkpoint that is beside it")
    if not (reference := saved["frozen_file"]):
        return saved
    try:
        frozen = checkpoint.read(path.with_name(reference["name"]), state.device)["model"]
        if sound is not None:
            sound.add(reference["name"])
    except (RecordError, FileNotFoundError) as error:
        own = tensors_of(state.model)
        frozen = {name: own[name].detach() for name in reference["tensors"] if name in own}
        if _file_name(frozen) != reference["name"]:
            raise RecordError(
                f"{path} needs the frozen weights in {reference['name']} beside it, or a model "
                f"that already holds them ({error})"
            ) from error
    saved["model"] |= frozen
    return saved


def _file_name(tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype.name} {tuple(tensor.shape)}".encode())
        digest.update(np.ravel(read(tensor)).view(np.uint8).data)
    return f"frozen-{digest.hexdigest()[:16]}.safetensors"


def _values_of(tensors: Mapping[str, Tensor]) -> dict[str, weakref.ref[Value]]:
    """A write gives a tensor a new value, so these tell whether there has been one."""
    return {
        name: weakref.ref(value_of(each)) for name, each in tensors.items() if not each.is_sparse
    }
