"""The backend whose data are NumPy arrays."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from singe._backends.cpu import calls
from singe._backends.cpu.compiler import find_compiler
from singe._backends.cpu.interpreter import InterpretedPlan
from singe._backends.cpu.loops import repeated
from singe._backends.planning import PlanningBackend
from singe._engine.backend import Plan, Recurrence
from singe._engine.composite import is_small
from singe._engine.dispatch import decomposed
from singe._engine.modes import at_once
from singe._engine.op import Call, Executor, Op
from singe._engine.program import Program, Settings
from singe._engine.recorders import execute
from singe._engine.value import Value
from singe._planner.graph import Graph
from singe._planner.node import Node
from singe._planner.symbolic import Fill, Finisher, Resizer
from singe._primitives.base import Array
from singe._primitives.loop import Loop
from singe._primitives.updates import Update
from singe._types.dtypes import KINDS, as_dtype
from singe._types.layout import Layout, layout_of, row_major
from singe._types.spec import Spec
from singe._types.symbols import exactly

COMPILE_FROM = 1 << 20  # elements computed; NumPy runs smaller plans faster than they compile
_TURNS = 64  # that a loop counts as, whatever its length, so that a longer one starts as soon
_CACHE_LINE = 64


def _is_worth_compiling(graph: Graph) -> bool:
    """By sizes and never by timing, so that a resumed run rounds as an unbroken one does."""
    if not all(node.spec.dtype in KINDS for node in graph.nodes):
        return False
    weight = _TURNS if graph.program.is_turn else 1
    return weight * sum(map(_elements_computed, graph.nodes)) >= COMPILE_FROM


def _elements_computed(node: Node) -> int:
    if isinstance(node.op, Update):
        return node.op.source_of(node.inputs[1:]).spec.numel
    return node.spec.numel if node.op and not node.op.is_view else 0


class _Scratch:
    """Memory for temporaries, which grows to the most that is asked for."""

    _arena: Array = np.empty(0, np.uint8)

    def __call__(self, nbytes: int) -> Array:
        if self._arena.size < nbytes + _CACHE_LINE:
            self._arena = np.empty(nbytes + _CACHE_LINE, np.uint8)
        return self._arena[-self._arena.ctypes.data % _CACHE_LINE :]


class CpuBackend(PlanningBackend):
    _scratch = _Scratch()

    def build(self, program: Program, specialize: bool) -> Plan:
        return self._finisher(Graph(program, calls.is_supported), specialize)(lambda x: x)

    def resizer(self, first: Program) -> Resizer:
        return Resizer(self._symbolic_plan, first, is_exact=True)

    def _symbolic_plan(self, program: Program) -> Finisher:
        """It makes each choice that affects rounding as `build` would."""
        with exactly():
            graph = Graph(program, calls.is_supported)
        finish = self._finisher(graph, specialize=False)
        parts = {part for node in graph.nodes for part in (node.spec, node.op)}

        def finish_unless_merged(fill: Fill) -> Plan:
            """Where sizes meet by chance, so may specs or ops, which the planner would merge."""
            if len({*map(fill, parts)}) == len(parts):
                return finish(fill)
            return self.build(fill(program), specialize=False)

        return finish_unless_merged

    def _finisher(self, graph: Graph, specialize: bool) -> Finisher:
        if not _is_worth_compiling(graph) or find_compiler() is None:
            return InterpretedPlan(graph).filled_in
        from singe._backends.cpu.blueprint import Blueprint
        from singe._backends.cpu.compiled import CompiledPlan

        # A turn runs inside another plan, which is using the memory that all others share.
        scratch = _Scratch() if graph.program.is_turn else self._scratch
        return partial(CompiledPlan, Blueprint(graph, specialize), scratch)

    def repeat(self, call: Call, arrays: Sequence[Any]) -> Sequence[Array]:
        with self.lock:
            return repeated(call, arrays, partial(self.plan, recurrence=Recurrence.SURE))

    def executor(self, call: Call) -> Executor:
        if isinstance(call.op, Loop):
            return partial(self._run_alone, call)
        if calls.is_supported(call):
            return calls.executor(call)
        return _interpreting(call) if is_small(call.inputs) else partial(_run_decomposed, call)

    def view(self, call: Call, value: Value) -> Value | None:
        return execute(call, (value,))[0]

    def run_opaque(self, op: Op, values: Sequence[Value]) -> list[Value]:
        operands = [value.realize() for value in values]
        with np.errstate(all="ignore"):
            results = op.run(np, *operands)
        arrays = map(np.asarray, results if isinstance(results, tuple) else [results])
        own = [a.copy() if any(np.may_share_memory(a, b) for b in operands) else a for a in arrays]
        return [
            Value(Spec(array.shape, as_dtype(array.dtype), self.device), array) for array in own
        ]

    def layouts(self, values: Sequence[Value]) -> tuple[Layout, ...]:
        arrays = [value.data for value in values]
        return tuple([layout_of(array.shape, array.strides, array.itemsize) for array in arrays])

    def from_host(self, array: Array, overlaps: bool = False) -> Array:
        return np.require(array, requirements=("C", "A", "E"))  # row-major, aligned, plain

    def to_host(self, value: Value) -> Array:
        return np.asarray(value.realize())

    def are_writable(self, arrays: Iterable[Array]) -> bool:
        return all(array.flags.writeable for array in arrays)

    def separate(self, writer: Value, others: Sequence[Value]) -> None:
        """Whichever is less is copied: a few rows that autodiff keeps, or else the whole."""
        held = sum(other.spec.nbytes for other in others)
        is_exported = writer.is_exported  # as a read-only array is
        if writer.data.flags.writeable and held < writer.spec.nbytes and not is_exported:
            for other in others:
                other.data, other.buffer = other.data.copy(), None
        else:
            writer.data = writer.data.copy("K")


def _interpreting(call: Call) -> Executor:
    """Expands a composite once, so that later calls go straight from one NumPy call to the next."""
    tensors = [spec for spec in call.inputs if not spec.is_number]
    inputs = itertools.count(-1, -1)
    entry = (call, *(None if spec.is_number else next(inputs) for spec in call.inputs))
    layouts = tuple(row_major(spec.shape) for spec in tensors)
    held = tuple(range(len(call.outputs)))
    alone = Program((entry,), layouts, held, (None,) * len(held), Settings(), False)
    run = InterpretedPlan(Graph(alone, calls.is_supported)).run

    def execute(values: Sequence[Value]) -> Sequence[Value]:
        arrays = [value.realize() for value in values if not value.spec.is_number]
        numbers = [value.data for value in values if value.spec.is_number]
        return [*map(Value, call.outputs, run(arrays, numbers))]

    return execute


def _run_decomposed(call: Call, values: Sequence[Value]) -> Sequence[Value]:
    with at_once():
        return decomposed(call, values)
