"""The parts of a model's state dict: its own tensors, and its modules' extra state."""

from __future__ import annotations

from typing import Any

from singe import Tensor, nn
from singe.nn._loading import EXTRA_STATE


def tensors_of(model: nn.Module) -> dict[str, Tensor]:
    """The parameters and the persistent buffers themselves, by name."""
    state = model.state_dict(keep_vars=True)
    return {name: each for name, each in state.items() if not _is_extra(name, each)}


def dense_tensors_of(model: nn.Module) -> dict[str, Tensor]:
    return {name: each for name, each in tensors_of(model).items() if not each.is_sparse}


def extra_state_of(model: nn.Module) -> dict[str, Any]:
    """It may be anything, so it is saved and loaded, but never compared, averaged or shared."""
    state = model.state_dict(keep_vars=True)
    return {name: each for name, each in state.items() if _is_extra(name, each)}


def _is_extra(name: str, value: Any) -> bool:
    return name.rpartition(".")[2] == EXTRA_STATE or not isinstance(value, Tensor)
