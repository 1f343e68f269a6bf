"""`singe.save` and `singe.load`, with the arguments of their PyTorch namesakes."""

from __future__ import annotations

import pickle
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from typing import Any

import singe
from singe.record._atomic import File, atomic_write
from singe.record._formats import open_content
from singe.record._nested import read_nested
from singe.record._objects import ObjectCopier
from singe.record._pytorch.writer import Checkpoint


def save(
    obj: Any,
    f: File,
    pickle_module: Any = pickle,
    pickle_protocol: int = 2,
    _use_new_zipfile_serialization: bool = True,
    *,
    weights_only: bool | None = None,
) -> None:
    """Save tensors, models or any other objects, atomically, in PyTorch's format.

    Args:
        obj: Anything that can be pickled.
        f: A path or a binary file.
        pickle_module, pickle_protocol, _use_new_zipfile_serialization: Only the defaults.
        weights_only: Whether `torch.load(weights_only=True)` must open the file. It may then hold
            only tensors, numbers, text and containers: a NumPy array becomes a tensor, a subclass
            its plain type, and other objects raise. By default, it is true if none would raise.
    """
    _check_pickle_module(pickle_module)
    if pickle_protocol != 2 or not _use_new_zipfile_serialization:
        raise ValueError("singe.save writes only the zip format, with pickle_protocol=2")
    try:
        checkpoint = Checkpoint(obj, lambda name, tensor: tensor, weights_only is not False)
    except TypeError:
        if weights_only is not None:
            raise
        return save(obj, f, weights_only=False)
    with atomic_write(f) as file:
        checkpoint.write(file)


def load(
    f: File,
    map_location: Any = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
) -> Any:
    """Load a PyTorch or safetensors file whole, with its nesting. No file ever runs code.

    Args:
        f: A path or a binary file.
        map_location: Where tensors go: a device, a dict from saved to wanted devices, or a
            function of a CPU tensor and its saved device. By default a tensor returns to its
            GPU if this machine has it, and to the CPU otherwise.
        pickle_module: Only the standard one.
        weights_only: Whether every object becomes a `StandIn`, unless its class was given to
            `add_safe_globals`. Otherwise those of classes that are imported are filled in.
        mmap: A speed hint. A recorder's `load` reads lazily.
    """
    _check_pickle_module(pickle_module)
    if not (map_location is None or callable(map_location) or isinstance(map_location, Mapping)):
        map_location = singe.device(map_location)

    def place(tensor: singe.Tensor, saved_on: str) -> singe.Tensor:
        if callable(map_location):
            placed = map_location(tensor, saved_on)
            return tensor.to(_nearest(saved_on)) if placed is None else placed
        if isinstance(map_location, Mapping):
            return tensor.to(map_location.get(saved_on, _nearest(saved_on)))
        return tensor.to(map_location or _nearest(saved_on))

    with closing(open_content(f)) as content:
        copier = partial(ObjectCopier, only_declared=bool(weights_only))
        return read_nested(content, None, place, copier)


def _nearest(saved_on: str) -> str:
    kind, _, index = saved_on.partition(":")
    return saved_on if kind == "cuda" and int(index or 0) < singe.cuda.device_count() else "cpu"


def _check_pickle_module(module: Any) -> None:
    if module not in (None, pickle):
        raise ValueError("singe runs no code from a file, so it takes no other pickle_module")
