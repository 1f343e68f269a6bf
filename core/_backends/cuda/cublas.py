"""Matrix products through cuBLASLt."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from nvmath.bindings import cublasLt as lt

from singe._backends.cuda.algorithm import Algorithm
from singe._engine.op import Call
from singe._engine.program import Settings
from singe._planner.demands import ALIGNMENT, Matrices, as_matrices
from singe._planner.schedule import Place
from singe._ranks import launch
from singe._types import dtypes

# cudaDataType_t and cublasComputeType_t
_DATA = {
    dtypes.float32: 0, dtypes.float64: 1, dtypes.float16: 2, dtypes.complex64: 4,
    dtypes.bfloat16: 14,
}  # fmt: skip
_FLOAT32, _FLOAT64, _TF32 = 68, 70, 77
_REDUCE_IN_COMPUTE_TYPE = 2
_WORKSPACE_BYTES = 32 << 20
_COUNTER_BYTES = range(1, 256)  # a workspace too small for partial products
_CANDIDATES = 8
_WORTH_SPLITTING = 4096  # the least size of an axis

_MOST_ELEMENTS = 2**31 - 1  # that an operand may span, since some kernels index in 32 bits
_MOST_BATCHES = 65_535

Ranges = dict[str, range]  # of the batch "b", the rows "m", the columns "n" and the inner axis "k"


class _Operand(NamedTuple):
    position: int  # among the addresses
    axes: str  # of its rows and its columns
    matrices: Matrices

    def steps(self) -> dict[str, int]:
        """The elements from one position to the next along each axis."""
        rows, columns = self.axes[0], self.axes[1]
        adjacent, apart = (rows, columns) if self.matrices.is_transposed else (columns, rows)
        return {adjacent: 1, apart: self.matrices.pitch, "b": self.matrices.batch_stride}


class _Candidate(NamedTuple):
    address: int  # of cuBLASLt's description of the algorithm
    workspace_bytes: int
    owner: Any  # of that memory


class Cublas:
    def __init__(self) -> None:
        self._handle = lt.create()
        self.version: int = lt.get_version()

    def algorithms(
        self, call: Call, places: Sequence[Place], settings: Settings, first: int
    ) -> Iterator[Algorithm]:
        operands = _operands(call, places)
        parts = [piece for part in _parts(call) for piece in _small_enough(part, operands)]
        try:
            main, *tails = (_Product(self._handle, call, operands, p, settings) for p in parts)
        except lt.cuBLASLtError:
            return
        if not all(tail.candidates for tail in tails):
            return

        def enqueue(number: int, addresses: Sequence[int], workspace: int, stream: Any) -> None:
            main.enqueue(number, addresses, workspace, stream)
            for tail in tails:
                tail.enqueue(0, addresses, workspace, stream)

        for number, candidate in list(enumerate(main.candidates))[first:]:
            used = [candidate, *(tail.candidates[0] for tail in tails)]
            workspace_bytes = max(each.workspace_bytes for each in used)
            yield Algorithm(number, workspace_bytes, functools.partial(enqueue, number))


def _operands(call: Call, places: Sequence[Place]) -> list[_Operand]:
    """The two factors and the result."""
    operands = []
    for position, axes in ((0, "mk"), (1, "kn"), (-1, "mn")):
        place = places[position]
        matrices = as_matrices((*call.output.shape[:-2], *place.spec.shape[-2:]), place.layout)
        assert matrices is not None
        operands.append(_Operand(position, axes, matrices))
    return operands


def _small_enough(part: Ranges, operands: Sequence[_Operand]) -> list[Ranges]:
    """The part, halved along the axes that reach farthest until cuBLASLt can index each piece."""
    reaches = [
        {axis: (len(part[axis]) - 1) * step for axis, step in operand.steps().items()}
        for operand in operands
    ]
    farthest = max(reaches, key=lambda reach: sum(reach.values()))
    if len(part["b"]) > _MOST_BATCHES:
        axis = "b"
    elif sum(farthest.values()) >= _MOST_ELEMENTS:
        axis = max(farthest, key=farthest.__getitem__)
    else:
        return [part]
    half = len(part[axis]) // 2
    half -= half % 256 if half > 256 else 0  # so that the second piece is aligned too
    halves = (part | {axis: piece} for piece in (part[axis][:half], part[axis][half:]))
    return [piece for each in halves for piece in _small_enough(each, operands)]


def _parts(call: Call) -> list[Ranges]:
    """A long axis of odd size, such as a vocabulary, is cut into an aligned part and a tail.

    Only aligned products get the fast kernels, which are seven times faster.
    """
    (m, k), n = call.inputs[0].shape[-2:], call.output.shape[-1]
    whole = {"m": range(m), "n": range(n), "k": range(k)}
    axis = max(whole, key=lambda name: len(whole[name]))
    size, whole["b"] = len(whole[axis]), range(math.prod(call.output.shape[:-2]))
    cut = size - size % (ALIGNMENT // call.output.dtype.itemsize)
    if cut == size or size < _WORTH_SPLITTING or call.output.dtype not in dtypes.HALVES:
        return [whole]
    return [whole | {axis: range(cut)}, whole | {axis: range(cut, size)}]


class _Product:
    """cuBLASLt is column-major, so a row-major result is computed as its transpose, b.T @ a.T."""

    def __init__(
        self,
        handle: int,
        call: Call,
        operands: Sequence[_Operand],
        part: Ranges,
        settings: Settings,
    ) -> None:
        dtype, (a, b, out) = call.output.dtype, operands
        self._handle, self._part, self._dtype = handle, part, dtype
        is_column_major = out.matrices.is_transposed
        operands = (a, b, out) if is_column_major else (b, a, out)
        self._operands = [(each.position, *self._describe(each)) for each in operands]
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
        self.candidates = self._best_candidates()

    def _owned(self, descriptor: int, destroy: Callable[[int], None]) -> int:
        weakref.finalize(self, destroy, descriptor).atexit = False
        return descriptor

    def _set(self, name: str, value: np.generic) -> None:
        _set(lt.matmul_desc_set_attribute, self._product, lt.MatmulDescAttribute[name], value)

    def _describe(self, operand: _Operand) -> tuple[int, int]:
        """Where this part of an operand starts, in bytes, and its layout."""
        steps, matrices = operand.steps(), operand.matrices
        adjacent, apart, batch = (len(self._part[axis]) for axis in steps)
        layout = lt.matrix_layout_create(_DATA[self._dtype], adjacent, apart, matrices.pitch)
        for name, value in (
            ("BATCH_COUNT", np.int32(batch)),
            ("STRIDED_BATCH_OFFSET", np.int64(matrices.batch_stride)),
        ):
            _set(lt.matrix_layout_set_attribute, layout, lt.MatrixLayoutAttribute[name], value)
        start = (
            sum(self._part[axis].start * step for axis, step in steps.items())
            * self._dtype.itemsize
        )
        return start, self._owned(layout, lt.matrix_layout_destroy)

    def _best_candidates(self) -> list[_Candidate]:
        """Given room, many 16-bit kernels share out their tiles by a counter, which takes a launch
        to zero. One GPU is faster without. Several keep it, as NCCL holds some multiprocessors.
        """
        roomy = self._candidates(_WORKSPACE_BYTES)
        has_counters = any(each.workspace_bytes in _COUNTER_BYTES for each in roomy)
        if not has_counters or self._dtype not in dtypes.HALVES or launch().size > 1:
            return roomy
        bare = iter(self._candidates(0))
        return [c if c.workspace_bytes >= _COUNTER_BYTES.stop else next(bare, c) for c in roomy]

    def _candidates(self, workspace_bytes: int) -> list[_Candidate]:
        wishes = self._owned(lt.matmul_preference_create(), lt.matmul_preference_destroy)
        for name, value in (
            ("MAX_WORKSPACE_BYTES", np.uint64(workspace_bytes)),
            ("REDUCTION_SCHEME_MASK", np.uint32(_REDUCE_IN_COMPUTE_TYPE)),
            *((f"MIN_ALIGNMENT_{operand}_BYTES", np.uint32(ALIGNMENT)) for operand in "ABCD"),
        ):
            _set(
                lt.matmul_preference_set_attribute,
                wishes,
                lt.MatmulPreferenceAttribute[name],
                value,
            )
        found, count = lt.MatmulHeuristicResult(_CANDIDATES), np.zeros(1, np.int32)
        layouts = [layout for *_, layout in self._operands]
        lt.matmul_algo_get_heuristic(
            self._handle, self._product, *layouts, layouts[2], wishes, _CANDIDATES, found.ptr,
            count.ctypes.data,
        )  # fmt: skip
        size = lt.matmul_heuristic_result_dtype.itemsize
        return [
            _Candidate(found.ptr + n * size, int(found[n].workspace_size), found)
            for n in range(count[0])
        ]

    def enqueue(self, number: int, addresses: Sequence[int], workspace: int, stream: Any) -> None:
        if self._has_bias:
            start = self._part["n"].start * self._dtype.itemsize
            self._set("BIAS_POINTER", np.uint64(addresses[2] + start))
        a, b, out = ((addresses[n] + start, layout) for n, start, layout in self._operands)
        alpha = self._scales.ctypes.data
        algorithm, workspace_bytes, _ = self.candidates[number]
        lt.matmul(
            self._handle, self._product, alpha, *a, *b, alpha + self._scales.itemsize, *out, *out,
            algorithm, workspace, workspace_bytes, stream.ptr,
        )  # fmt: skip


def _set(setter: Callable[..., None], descriptor: int, attribute: int, value: Any) -> None:
    array = np.array(value)
    setter(descriptor, attribute, array.ctypes.data, array.nbytes)
