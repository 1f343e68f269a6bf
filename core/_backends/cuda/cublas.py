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
    dtypes.float32: 0, dtypes.float64: 1, dtypes.float16: 2, dtypes.complex64: 4,
    dtypes.bfloat16: 14,
}  # fmt: skip
_FLOAT32, _FLOAT64, _TF32 = 68, 70, 77
_REDUCE_IN_COMPUTE_TYPE = 2
_WORKSPACE_BYTES = 32 << 20
_CANDIDATES = 8
_WORTH_SPLITTING = 4096  # the least size of an axis

Ranges = dict[str, range]  # of the rows "m", the columns "n" and the inner axis "k"


class Cublas:
    def __init__(self) -> None:
        self._handle = lt.create()
        self.version: int = lt.get_version()

    def algorithms(
        self, call: Call, places: Sequence[Place], settings: Settings, first: int
    ) -> Iterator[Algorithm]:
        parts = _parts(call)
        main, *tails = (_Product(self._handle, call, places, each, settings) for each in parts)
        if not all(tail.workspaces for tail in tails):
            return

        def enqueue(number: int, addresses: Sequence[int], workspace: int, stream: Any) -> None:
            main.enqueue(number, addresses, workspace, stream)
            for tail in tails:
                tail.enqueue(0, addresses, workspace, stream)

        for number, nbytes in list(enumerate(main.workspaces))[first:]:
            workspace_bytes = max([nbytes, *(tail.workspaces[0] for tail in tails)])
            yield Algorithm(number, workspace_bytes, functools.partial(enqueue, number))


def _parts(call: Call) -> list[Ranges]:
    """A long axis of odd size, such as a vocabulary, is cut into an aligned part and a tail.

    Only aligned products get the fast kernels, which are seven times faster.
    """
    (m, k), n = call.inputs[0].shape[-2:], call.output.shape[-1]
    whole = {"m": range(m), "n": range(n), "k": range(k)}
    axis = max(whole, key=lambda name: len(whole[name]))
    size = len(whole[axis])
    cut = size - size % (ALIGNMENT // call.output.dtype.itemsize)
    if cut == size or size < _WORTH_SPLITTING or call.output.dtype not in dtypes.HALVES:
        return [whole]
    return [whole | {axis: range(cut)}, whole | {axis: range(cut, size)}]


class _Product:
    """cuBLASLt is column-major, so a row-major result is computed as its transpose, b.T @ a.T."""

    def __init__(
        self, handle: int, call: Call, places: Sequence[Place], part: Ranges, settings: Settings
    ) -> None:
        dtype, batch = call.output.dtype, call.output.shape[:-2]
        self._handle, self._part, self._batch, self._dtype = handle, part, batch, dtype
        a, b, out = (
            (position, axes, as_matrices((*batch, *place.spec.shape[-2:]), place.layout))
            for position, axes, place in (
                (0, "mk", places[0]),
                (1, "kn", places[1]),
                (-1, "mn", places[-1]),
            )
        )
        is_column_major = out[2].is_transposed  # type: ignore[union-attr]
        operands: Any = (a, b, out) if is_column_major else (b, a, out)
        self._operands = [(position, *self._describe(*rest)) for position, *rest in operands]
        continues = part["k"].start > 0
        self._scales = np.array([1, continues], dtypes.wide(dtype))

        compute = _FLOAT64 if dtype == dtypes.float64 else _FLOAT32
        compute = _TF32 if dtype == dtypes.float32 and settings.matmul_tf32 else compute
        product = lt.matmul_desc_create(compute, _DATA[dtypes.wide(dtype)])
        self._product = self._owned(product, lt.matmul_desc_destroy)
        for (*_, matrices), name in zip(operands, ("TRANSA", "TRANSB")):
            self._set(name, np.int32(matrices.is_transposed != is_column_major))
        self._has_bias = len(call.inputs) == 3 and not continues
        if self._has_bias:
            self._set("EPILOGUE", np.uint32(lt.Epilogue.BIAS))
            self._set("BIAS_POINTER", np.uint64(ALIGNMENT))  # heuristics look at its alignment
        self._search()

    def _owned(self, descriptor: int, destroy: Callable[[int], None]) -> int:
        weakref.finalize(self, destroy, descriptor).atexit = False
        return descriptor

    def _set(self, name: str, value: np.generic) -> None:
        _set(lt.matmul_desc_set_attribute, self._product, lt.MatmulDescAttribute[name], value)

    def _describe(self, axes: str, matrices: Matrices) -> tuple[int, int]:
        """Where this part of an operand starts, in bytes, and its layout."""
        adjacent, apart = (
            self._part[axis] for axis in (axes if matrices.is_transposed else axes[::-1])
        )
        layout = lt.matrix_layout_create(
            _DATA[self._dtype], len(adjacent), len(apart), matrices.pitch
        )
        for name, value in (
            ("BATCH_COUNT", np.int32(math.prod(self._batch))),
            ("STRIDED_BATCH_OFFSET", np.int64(matrices.batch_stride)),
        ):
            _set(lt.matrix_layout_set_attribute, layout, lt.MatrixLayoutAttribute[name], value)
        start = (adjacent.start + apart.start * matrices.pitch) * self._dtype.itemsize
        return start, self._owned(layout, lt.matrix_layout_destroy)

    def _search(self) -> None:
        wishes = self._owned(lt.matmul_preference_create(), lt.matmul_preference_destroy)
        for name, value in (
            ("MAX_WORKSPACE_BYTES", np.uint64(_WORKSPACE_BYTES)),
            ("REDUCTION_SCHEME_MASK", np.uint32(_REDUCE_IN_COMPUTE_TYPE)),
            *((f"MIN_ALIGNMENT_{operand}_BYTES", np.uint32(ALIGNMENT)) for operand in "ABCD"),
        ):
            _set(
                lt.matmul_preference_set_attribute,
                wishes,
                lt.MatmulPreferenceAttribute[name],
                value,
            )
        self._found, count = lt.MatmulHeuristicResult(_CANDIDATES), np.zeros(1, np.int32)
        layouts = [layout for *_, layout in self._operands]
        lt.matmul_algo_get_heuristic(
            self._handle, self._product, *layouts, layouts[2], wishes, _CANDIDATES, self._found.ptr,
            count.ctypes.data,
        )  # fmt: skip
        self.workspaces = [int(self._found[n].workspace_size) for n in range(count[0])]

    def enqueue(self, number: int, addresses: Sequence[int], workspace: int, stream: Any) -> None:
        if self._has_bias:
            start = self._part["n"].start * self._dtype.itemsize
            self._set("BIAS_POINTER", np.uint64(addresses[2] + start))
        a, b, out = ((addresses[n] + start, layout) for n, start, layout in self._operands)
        alpha = self._scales.ctypes.data
        algorithm = self._found.ptr + number * lt.matmul_heuristic_result_dtype.itemsize
        lt.matmul(
            self._handle, self._product, alpha, *a, *b, alpha + self._scales.itemsize, *out, *out,
            algorithm, workspace, self.workspaces[number], stream.ptr,
        )  # fmt: skip


def _set(setter: Callable[..., None], descriptor: int, attribute: int, value: Any) -> None:
    array = np.array(value)
    setter(descriptor, attribute, array.ctypes.data, array.nbytes)
