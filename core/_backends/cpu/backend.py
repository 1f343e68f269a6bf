"""The backend whose data are NumPy arrays, which nothing ever writes once they hold a value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from singe._backends.base import Backend, Plan
from singe._backends.cpu.compiler import find_compiler
from singe._backends.cpu.interpreter import InterpretedPlan, compute
from singe._engine.dispatch import decomposed
from singe._engine.dtypes import KINDS, Dtype
from singe._engine.op import Call, Op
from singe._engine.strides import Layout, layout_of
from singe._engine.value import Shape, Value
from singe._jit.graph import Graph
from singe._jit.tape import Program
from singe._primitives.base import Array

if TYPE_CHECKING:
    from singe._engine.opaque import Opaque

COMPILE_FROM = 1 << 20  # elements computed; NumPy runs smaller plans faster than they compile
_CACHE_LINE = 64


def has_numpy_function(call: Call) -> bool:
    return type(call.op).compute is not Op.compute


def _is_worth_compiling(graph: Graph) -> bool:
    """By sizes and never by timing, so that a resumed run rounds as an unbroken one does."""
    if not all(node.spec.dtype in KINDS for node in graph.nodes):
        return False
    return (
        sum(node.spec.numel for node in graph.nodes if node.op and not node.op.is_view)
        >= COMPILE_FROM
    )


class CpuBackend(Backend):
    _arena: Array = np.empty(0, np.uint8)

    def build(self, program: Program, specialize: bool) -> Plan:
        graph = Graph(program, has_numpy_function)
        if not _is_worth_compiling(graph) or find_compiler() is None:
            return InterpretedPlan(graph)
        from singe._backends.cpu.compiled import CompiledPlan

        return CompiledPlan(graph, specialize, self._scratch)

    def _scratch(self, nbytes: int) -> Array:
        if self._arena.size < nbytes + _CACHE_LINE:
            self._arena = np.empty(nbytes + _CACHE_LINE, np.uint8)
        return self._arena[-self._arena.ctypes.data % _CACHE_LINE :]

    def run_now(self, call: Call, values: Sequence[Value]) -> Sequence[Value]:
        if has_numpy_function(call):
            results = compute(call, [value.realize() for value in values])
            return [Value(spec, array) for spec, array in zip(call.outputs, results)]
        return decomposed(call, values)

    def run_opaque(self, op: Opaque, values: Sequence[Value]) -> list[tuple[Shape, Dtype, Any]]:
        with np.errstate(all="ignore"):
            results = op.run(np, *(value.realize() for value in values))
        arrays = map(np.asarray, results if isinstance(results, tuple) else [results])
        return [(array.shape, array.dtype, array) for array in arrays]

    def layouts(self, arrays: Sequence[Array]) -> tuple[Layout, ...]:
        return tuple([layout_of(array.shape, array.strides, array.itemsize) for array in arrays])

    def from_host(self, array: Array, overlaps: bool = False) -> Array:
        return np.require(array, requirements=("C", "A", "E"))  # row-major, aligned, plain

    def to_host(self, value: Value) -> Array:
        return np.asarray(value.realize())
