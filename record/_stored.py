"""What a reader finds in a file: nested values whose tensors have not been read yet."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from singe.record import _errors
from singe.record._errors import RecordError
from singe.record._source import Source

_HUGE_PAGE = 2 << 20


@dataclass(frozen=True, slots=True)
class TensorInfo:
    """A tensor's shape and dtype, known without reading its values."""

    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def nbytes(self) -> int:
        """The memory that the values take once they are read."""
        return math.prod(self.shape) * self.dtype.itemsize

    def empty(self) -> np.ndarray:
        """An array to read into. Page faults cost more than reading, so a large one has few.

        NumPy asks Linux for huge pages, but gets only those that lie whole inside an array.
        """
        nbytes = self.nbytes
        if nbytes < _HUGE_PAGE:
            return np.empty(self.shape, self.dtype)
        rest_of_page = -nbytes % _HUGE_PAGE
        padding = rest_of_page if rest_of_page <= nbytes // 16 else 0
        room = np.empty(_HUGE_PAGE + nbytes + padding, np.uint8)
        start = -room.ctypes.data % _HUGE_PAGE
        return room[start : start + nbytes].view(self.dtype).reshape(self.shape)


@dataclass(frozen=True, slots=True, eq=False)
class Coordinates:
    """What a sparse tensor is made of."""

    indices: "StoredTensor"
    values: "StoredTensor"
    is_coalesced: bool


@dataclass(frozen=True, slots=True, eq=False)
class StoredTensor:
    """A tensor in a file. `read` gives a new contiguous array on each call."""

    info: TensorInfo
    read: Callable[[], np.ndarray]
    identity: Hashable = field(default_factory=object)  # Equal for tied tensors.
    location: str = "cpu"
    requires_grad: bool = False
    is_parameter: bool = False
    problem: str | None = None  # Why it can't be read. It matters only if the tensor is wanted.
    sparse: Coordinates | None = None  # For those who don't want the dense array that `read` gives.


def unreadable(problem: str) -> StoredTensor:
    """Hold the place of a tensor that singe can't read, so that it is not dropped in silence."""

    def read() -> np.ndarray:
        raise RecordError(f"a tensor {problem}")

    return StoredTensor(TensorInfo((), np.dtype(np.uint8)), read, problem=problem)


@dataclass
class Content:
    """A parsed checkpoint, and the open files behind it."""

    root: Any
    sources: list[Source]
    metadata: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.sources[0].name

    def check(self, tensors: Mapping[str, StoredTensor]) -> None:
        """Refuse tensors that can't be read or are too large, before any is allocated."""
        for name, tensor in tensors.items():
            if tensor.problem:
                raise RecordError(f"tensor {name!r} {tensor.problem}")
            if tensor.info.nbytes > _errors.MAX_TENSOR_BYTES:
                raise RecordError(
                    f"tensor {name!r} has shape {tensor.info.shape}, past the limit of "
                    f"{_errors.MAX_TENSOR_BYTES >> 30} GiB a tensor"
                )
        total = sum({tensor.identity: tensor.info.nbytes for tensor in tensors.values()}.values())
        on_disk = sum(source.size for source in self.sources)
        if total > max(_errors.FREE_BYTES, _errors.MAX_GROWTH * on_disk):
            largest = max(tensors, key=lambda name: tensors[name].info.nbytes)
            raise RecordError(
                f"its {on_disk:,} bytes would expand to {total:,}, past the limit of "
                f"{_errors.MAX_GROWTH} times; the largest tensor is {largest!r}"
            )

    def close(self) -> None:
        for source in self.sources:
            source.close()


def checked_sizes(values: Any, what: str) -> tuple[int, ...]:
    """Check that a shape, strides or offsets from a file are a few plausible integers."""
    if not isinstance(values, list | tuple):
        raise RecordError(f"the file is damaged: a tensor's {what} is missing")
    if len(values) > _errors.MAX_AXES:
        raise RecordError(f"a tensor has {len(values)} axes, past the limit of {_errors.MAX_AXES}")
    if not all(type(value) is int and 0 <= value < 1 << 63 for value in values):
        raise RecordError(f"the file is damaged: a tensor's {what} is negative or out of range")
    return tuple(values)


def bytes_of(array: np.ndarray) -> memoryview:
    """An array's bytes in row-major order; a view of them if the array is contiguous."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
