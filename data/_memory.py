"""Datasets held in memory."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

import singe
from singe.data._collate import default_collate, to_tensor
from singe.data._dataset import Dataset


def _check_lengths(owner: str, lengths: list[int]) -> None:
    if len(set(lengths)) != 1:
        raise ValueError(f"{owner} needs one or more columns of one length, but got {lengths}")


class TensorDataset(Dataset[tuple[singe.Tensor, ...]]):
    """Sample i is the tuple of each tensor's row i.

    Args:
        tensors: Their first axes have one size. Arrays are copied in.
    """

    def __init__(self, *tensors: singe.Tensor | np.ndarray) -> None:
        self.tensors = tuple(
            tensor if isinstance(tensor, singe.Tensor) else singe.tensor(tensor)
            for tensor in tensors
        )
        _check_lengths("TensorDataset", [len(tensor) for tensor in self.tensors])

    def __len__(self) -> int:
        return len(self.tensors[0])

    def __getitem__(self, index: Any) -> tuple[singe.Tensor, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def _take(self, indices: np.ndarray) -> list[singe.Tensor]:
        rows = to_tensor(np.where(indices < 0, indices + len(self), indices))
        return [tensor.index_select(0, rows.to(tensor.device)) for tensor in self.tensors]


class InMemoryDataset(Dataset[Any]):
    """Samples that are held in memory.

    Args:
        samples: An iterable of them. Or named columns, in a mapping or a pandas DataFrame, and a
            sample is then a dict. Columns are not copied, so a memory-mapped array stays on disk.
    """

    def __init__(self, samples: Iterable[Any] | Mapping[str, Any]) -> None:
        self._columns: dict[str, Any] | None = None
        self._samples: Sequence[Any] = ()
        if isinstance(samples, Mapping) or _is_data_frame(samples):
            columns = {name: _by_position(column) for name, column in dict(samples).items()}
            _check_lengths(type(self).__name__, [len(column) for column in columns.values()])
            self._columns = columns
        else:
            self._samples = list(samples)

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())) if self._columns else self._samples)

    def __getitem__(self, index: int) -> Any:
        if self._columns is None:
            return _own_copy(self._samples[index])
        return {name: _own_copy(column[index]) for name, column in self._columns.items()}

    def _take(self, indices: np.ndarray) -> Any:
        if self._columns is None:
            return None
        return {
            name: to_tensor(column[indices])
            if isinstance(column, np.ndarray) and column.dtype.kind in "biufc"
            else default_collate([column[index] for index in indices.tolist()])
            for name, column in self._columns.items()
        }


def _is_data_frame(samples: Any) -> bool:
    return hasattr(samples, "iloc") and samples.ndim == 2


def _by_position(column: Any) -> Any:
    """pandas would take an index for a row's label, which it keeps through a shuffle or a sort."""
    return column.to_numpy() if hasattr(column, "iloc") else column


def _own_copy(value: Any) -> Any:
    """Copy containers and arrays, so that a transform which writes can't change the dataset."""
    if type(value) is dict:
        return {key: _own_copy(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_own_copy, value))
    if isinstance(value, singe.Tensor):
        return value.clone()
    if isinstance(value, np.int64 | np.float64 | np.bool_):
        return value.item()  # collated alike, and plainer to print or to save as JSON
    return np.array(value) if isinstance(value, np.ndarray) else value
