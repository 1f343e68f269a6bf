"""Loading a state dict into tensors: all of it, or nothing."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

import singe
from singe import Tensor
from singe._engine.aliasing import overwrite

_SHOWN = 12  # keys of each kind in a message


class LoadReport(NamedTuple):
    """The module's keys that the state dict lacked, and its keys that the module lacks."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        missing = [key + self._hint(key) for key in self.missing_keys[:_SHOWN]]
        lines = [
            _listing("missing", missing, len(self.missing_keys)),
            _listing("unexpected", self.unexpected_keys[:_SHOWN], len(self.unexpected_keys)),
        ]
        return "\n".join(filter(None, lines)) or "<All keys matched successfully>"

    def _hint(self, key: str) -> str:
        import difflib

        offered = self.unexpected_keys
        prefixed = [
            name for name in offered if name.endswith(f".{key}") or key.endswith(f".{name}")
        ]
        near = prefixed or difflib.get_close_matches(key, offered, n=1, cutoff=0.7)
        return f" (did you mean {near[0]}? rename it with key_remap)" if near else ""


def _listing(kind: str, shown: list[str], count: int) -> str:
    more = [f"and {count - len(shown)} more"] if count > len(shown) else []
    return "\n  ".join([f"{kind} keys:", *shown, *more]) if count else ""


def _fits(saved: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    """Early PyTorch had no 0-d tensors, and saved a scalar with the shape (1,)."""
    return saved == wanted or (saved == (1,) and wanted == ())


def load(
    name: str, targets: Mapping[str, Tensor], state: Mapping[str, Any], strict: bool, assign: bool
) -> LoadReport:
    """Copy `state` into `targets`, the tensors of the module whose class is called `name`."""
    if not isinstance(state, Mapping):
        raise TypeError(f"a state dict maps names to tensors; this is a {type(state).__name__}")
    # Old checkpoints predate this counter, and PyTorch lets it pass too.
    missing = [k for k in targets if k not in state and not k.endswith("num_batches_tracked")]
    report = LoadReport(missing, [key for key in state if key not in targets])
    problems = [repr(report)] if strict and any(report) else []
    loaded = {}
    for key, target in targets.items():
        if key not in state:
            continue
        source = state[key]
        if not isinstance(source, Tensor | np.ndarray):
            problems.append(f"{key} is a {type(source).__name__}, not a tensor")
        elif not _fits(source.shape, target.shape):
            problems.append(f"{key} has the shape {source.shape}, but {target.shape} in the model")
        elif not problems:
            tensor = singe.tensor(source).reshape(target.shape)
            loaded[key] = tensor if assign else tensor.to(target)
    if problems:
        raise RuntimeError("\n".join([f"can't load into {name}, which is unchanged:", *problems]))
    for key, tensor in loaded.items():
        if assign:
            targets[key].data = tensor
        else:
            overwrite(targets[key], tensor)
    return report
