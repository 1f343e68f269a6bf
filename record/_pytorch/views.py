"""Read a strided view of a storage, in little more memory than the view itself takes."""

from dataclasses import dataclass

import numpy as np

from singe.record._errors import RecordError
from singe.record._pytorch.blobs import CHUNK_BYTES, Blob
from singe.record._stored import TensorInfo, bytes_of


@dataclass(frozen=True, slots=True)
class View:
    """Where a tensor's elements lie in a blob. Tied tensors have equal views."""

    blob: Blob
    info: TensorInfo
    start: int  # In bytes, as the strides are.
    strides: tuple[int, ...]

    def __post_init__(self) -> None:
        if len(self.strides) != len(self.info.shape):
            raise RecordError("the file is damaged: a tensor's strides don't match its shape")
        if self.info.nbytes and self.start + self._span(self.info.shape) > self.blob.size:
            raise RecordError(
                f"the file is damaged: a tensor of shape {self.info.shape} reaches past the end of "
                f"its {self.blob.size:,} stored bytes"
            )

    def read(self) -> np.ndarray:
        """The elements, as a new row-major array."""
        array = self.info.empty()
        if array.size:
            self._read_into(array, self.start)
        if self.blob.big_endian:
            word = array.itemsize // 2 if array.dtype.kind == "c" else array.itemsize
            array.reshape(-1).view(f"u{word}").byteswap(inplace=True)
        return array

    def _read_into(self, out: np.ndarray, start: int) -> None:
        axes = [axis for axis, size in enumerate(out.shape) if size > 1]
        if out.flags.c_contiguous and all(out.strides[a] == self.strides[a] for a in axes):
            self.blob.fill(bytes_of(out), start)
        elif (span := self._span(out.shape)) <= max(CHUNK_BYTES, out.nbytes):
            stored = np.empty(span, np.uint8)
            self.blob.fill(stored.data, start)
            strides = [self.strides[axis] if axis in axes else 0 for axis in range(out.ndim)]
            out[...] = np.ndarray(out.shape, out.dtype, stored, strides=strides)
        else:  # A thin slice of a large storage, such as one column: take it in halves.
            axis = max(axes, key=lambda axis: (out.shape[axis] - 1) * self.strides[axis])
            half = out.shape[axis] // 2
            first, second = np.split(out, [half], axis)
            self._read_into(first, start)
            self._read_into(second, start + half * self.strides[axis])

    def _span(self, shape: tuple[int, ...]) -> int:
        last = sum((size - 1) * stride for size, stride in zip(shape, self.strides))
        return last + self.info.dtype.itemsize
