"""Runs a graph on NumPy, node by node."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from singe._backends.base import Plan
from singe._engine.op import Call
from singe._engine.value import Number
from singe._jit import timing
from singe._jit.graph import Graph, Node
from singe._primitives.base import Array


@np.errstate(all="ignore")
def compute(call: Call, arrays: Sequence[Any]) -> list[Array]:
    """The results of a primitive, in the dtypes that its rule gave."""
    results = call.op.compute(call, *arrays)
    if len(call.outputs) == 1:
        results = [results]
    return [
        np.asarray(result).astype(spec.dtype, copy=False)
        for result, spec in zip(results, call.outputs)
    ]


def _event(call: Call, seconds: float) -> timing.Event:
    nbytes = sum(spec.nbytes for spec in (*call.inputs, *call.outputs))
    return timing.Event(call.op.name, "cpu", seconds, nbytes, timing.flops(call))


class InterpretedPlan(Plan):
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._literals = {node: node.literal for node in graph.nodes if node.literal is not None}
        calls = [n for n in graph.nodes if n.op and (n.siblings is None or n is n.siblings[0])]
        last_reader = {operand: node for node in calls for operand in node.inputs}
        kept = set(graph.outputs)
        self._steps = [
            (node, {each for each in node.inputs if last_reader[each] is node} - kept)
            for node in calls
        ]

    def run(self, inputs: list[Any], numbers: Sequence[Number]) -> Sequence[Any]:
        graph = self._graph
        arrays: dict[Node, Any] = dict(self._literals)
        arrays.update(zip(graph.inputs, inputs))
        arrays.update(zip(graph.numbers, numbers))
        for node, finished in self._steps:
            began = time.perf_counter()
            results = compute(node.call, [arrays[operand] for operand in node.inputs])
            if timing.events is not None and not node.call.op.is_view:
                timing.events.append(_event(node.call, time.perf_counter() - began))
            arrays.update(zip(node.siblings or (node,), results))
            for operand in finished:
                del arrays[operand]
        # State stays row-major, so that a resumed run meets the same plans as an unbroken one.
        # Each is its own object, since a tape tells its inputs apart by identity.
        return [
            arrays[node] if replaced is None else np.asarray(arrays[node], order="C").view()
            for node, replaced in zip(graph.outputs, graph.program.writes)
        ]
