"""A checkpoint's tensors by name, each read when it is first asked for."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from typing import Any, Self

import numpy as np

import singe
from singe._engine.reading import copy_of
from singe._ops.creation import adopt
from singe.record._errors import reading, suggestion
from singe.record._stored import Content, StoredTensor, TensorInfo


class Record(Mapping[str, "singe.Tensor"]):
    """A mapping from dotted names to tensors, read lazily. A recorder's `load` makes one.

    A tensor is read on first use and then kept, so a write to it stays, and tied names give the
    same tensor. The file is open until the record is dropped or closed. `metadata` is the text
    saved beside the tensors of a safetensors file.
    """

    def __init__(self, content: Content, stored: dict[str, StoredTensor], device: Any) -> None:
        self.metadata = content.metadata
        self._metadata: Mapping[str, Any] | None = None  # a state dict's: its modules' versions
        self._content = content
        self._stored = stored
        self._device = device
        self._tensors: dict[Hashable, singe.Tensor] = {}

    def __getitem__(self, name: str) -> singe.Tensor:
        identity = self._find(name).identity
        if identity not in self._tensors:
            self._tensors[identity] = as_tensor(self.numpy(name), self._device)
        return self._tensors[identity]

    def numpy(self, name: str) -> np.ndarray:
        """A tensor's values as a new array that the record does not keep."""
        stored = self._find(name)
        if stored.identity in self._tensors:
            return copy_of(self._tensors[stored.identity])
        with reading(f"{self._content.name}, tensor {name!r}"):
            return stored.read()

    def info(self, name: str) -> TensorInfo:
        """A tensor's `shape`, `dtype` and `nbytes`, without reading it."""
        return self._find(name).info

    def close(self) -> None:
        """Close the file. The tensors read so far stay valid."""
        self._content.close()

    def _find(self, name: str) -> StoredTensor:
        if name not in self._stored:
            raise KeyError(f"no tensor {name!r}{suggestion(str(name), self._stored)}")
        return self._stored[name]

    def get(self, name: str, default: Any = None) -> Any:
        """The tensor called `name`, or `default`."""
        return self[name] if name in self._stored else default

    def __contains__(self, name: object) -> bool:
        return name in self._stored

    def __iter__(self) -> Iterator[str]:
        return iter(self._stored)

    def __len__(self) -> int:
        return len(self._stored)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (list(self.items()),)  # An open file can't be copied or pickled.

    def __repr__(self) -> str:
        return f"<Record of {len(self)} tensors from {self._content.name}>"


def as_tensor(array: np.ndarray, device: Any = None) -> singe.Tensor:
    """Hand a freshly read array over to a tensor, without a copy on the CPU."""
    tensor = adopt(array)
    return tensor if device is None else tensor.to(device)
