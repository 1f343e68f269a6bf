"""Activation checkpointing, and the way to run array code or a CUDA kernel as an op."""

import importlib as _importlib
import typing as _typing

from singe.utils import checkpoint
from singe.utils._array_op import array_op

__all__ = ["array_op", "checkpoint"]


if _typing.TYPE_CHECKING:  # a checker that saw `__getattr__` would take any misspelt name
    from singe import data as data
else:

    def __getattr__(name: str) -> _typing.Any:
        """`singe.utils.data` is `singe.data`, as in `torch.utils.data.DataLoader`."""
        if name == "data":
            return _importlib.import_module("singe.data")
        raise AttributeError(f"module 'singe.utils' has no attribute {name!r}")
