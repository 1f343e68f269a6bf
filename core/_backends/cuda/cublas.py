"""Matrix products through cuBLASLt."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from nvmath.bindings import cublasLt as lt

from singe._backends.cuda.libraries import Algorithm
from singe._engine import dtypes
from singe._engine.modes import Settings
from singe._engine.op import Call
from singe._jit.demands import ALIGNMENT, Matrices, as_matrices
from singe._jit.schedule import Place

# cudaDataType_t and cublasComputeType_t
_DATA = {
    dtypes.float32: 0,
    dtypes.float64: 1,
    dtypes.float16: 2,
    dtypes.complex64: 4,
    dtypes.bfloat16: 14,
}
_FLOAT32, _FLOAT64, _TF32 = 68, 70, 77
_REDUCE_IN_COMPUTE_TYPE = 2
_WORKSPACE_BYTES = 32 << 20


class Cublas:
    def __init__(self) -> None:
        self.handle = lt.create()
        self.version: int = lt.get_version()

    def algorithms(
        self, call: Call, places: Sequence[Place], settings: Settings, first: int
    ) -> Iterator[Algorithm]:
        product = _Product(self.handle, call, places, settings.matmul_tf32)
        for number in range(first, product.count):
            workspace_bytes = int(product.found[number].workspace_size)
            yield Algorithm(
                number, workspace_bytes, functools.partial(product.enqueue, number, workspace_bytes)
            )


class _Product:
    """cuBLASLt is column-major, so a row-major result is computed as its transpose, b.T @ a.T."""

    def __init__(self, handle: int, call: Call, places: Sequence[Place], allows_tf32: bool) -> None:
        dtype, batch = call.output.dtype, call.output.shape[:-2]
        shapes = [(*batch, *place.spec.shape[-2:]) for place in places]
        matrices: list[Any] = [as_matrices(shape, p.layout) for shape, p in zip(shapes, places)]
        self._handle = handle
        self._order = (0, 1, 2) if matrices[2].is_transposed else (1, 0, 2)
        self._scales = np.array([1, 0], dtypes.wide(dtype))
        compute = _FLOAT64 if dtype == dtypes.float64 else _FLOAT32
        if dtype == dtypes.float32 and allows_tf32:
            compute = _TF32
        self._product = self._owned(
            lt.matmul_desc_create(compute, _DATA[dtypes.wide(dtype)]), lt.matmul_desc_destroy
        )
        for operand, attribute in zip(self._order, ("TRANSA", "TRANSB")):
            flips = matrices[operand].is_transposed != matrices[2].is_transposed
            _set(
                lt.matmul_desc_set_attribute,
                self._product,
                lt.MatmulDescAttribute[attribute],
                np.int32(flips),
            )
        self._layouts = [self._layout(_DATA[dtype], shapes[n], matrices[n]) for n in self._order]

        wishes = self._owned(lt.matmul_preference_create(), lt.matmul_preference_destroy)
        for name, value in {
            "MAX_WORKSPACE_BYTES": np.uint64(_WORKSPACE_BYTES),
            "REDUCTION_SCHEME_MASK": np.uint32(_REDUCE_IN_COMPUTE_TYPE),
            **{f"MIN_ALIGNMENT_{operand}_BYTES": np.uint32(ALIGNMENT) for operand in "ABCD"},
        }.items():
            _set(
                lt.matmul_preference_set_attribute,
                wishes,
                lt.MatmulPreferenceAttribute[name],
                value,
            )
        self.found, count = lt.MatmulHeuristicResult(8), np.zeros(1, np.int32)
        lt.matmul_algo_get_heuristic(
            handle,
            self._product,
            *self._layouts,
            self._layouts[2],
            wishes,
            8,
            self.found.ptr,
            count.ctypes.data,
        )
        self.count = int(count[0])

    def _owned(self, descriptor: int, destroy: Callable[[int], None]) -> int:
        weakref.finalize(self, destroy, descriptor).atexit = False
        return descriptor

    def _layout(self, data_type: int, shape: Sequence[int], matrices: Matrices) -> int:
        rows, columns = shape[-2:] if matrices.is_transposed else shape[:-3:-1]
        layout = lt.matrix_layout_create(data_type, rows, columns, matrices.pitch)
        attribute = lt.MatrixLayoutAttribute
        _set(
            lt.matrix_layout_set_attribute,
            layout,
            attribute.BATCH_COUNT,
            np.int32(math.prod(shape[:-2])),
        )
        _set(
            lt.matrix_layout_set_attribute,
            layout,
            attribute.STRIDED_BATCH_OFFSET,
            np.int64(matrices.batch_stride),
        )
        return self._owned(layout, lt.matrix_layout_destroy)

    def enqueue(
        self,
        number: int,
        workspace_bytes: int,
        addresses: Sequence[int],
        workspace: int,
        stream: Any,
    ) -> None:
        one = self._scales.ctypes.data
        a, b, out = zip((addresses[n] for n in self._order), self._layouts)
        algorithm = self.found.ptr + number * lt.matmul_heuristic_result_dtype.itemsize
        lt.matmul(
            self._handle, self._product, one, *a, *b, one + self._scales.itemsize, *out, *out, algorithm,
            workspace, workspace_bytes, stream.ptr,
        )  # fmt: skip


def _set(setter: Callable[..., None], descriptor: int, attribute: int, value: np.generic) -> None:
    array = np.array(value)
    setter(descriptor, attribute, array.ctypes.data, array.nbytes)
