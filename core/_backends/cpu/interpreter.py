"""Runs a graph on NumPy, node by node."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from singe._backends.cpu.calls import UndoLog, numpy_function
from singe._engine.aliasing import Cut
from singe._engine.backend import Plan, blame
from singe._planner import timing
from singe._planner.graph import Graph
from singe._planner.node import Node
from singe._primitives.base import Array
from singe._primitives.updates import Update
from singe._types.spec import Number


class _Instruction(NamedTuple):
    node: Node
    compute: Callable[..., Sequence[Array]] | None  # None for an update in place
    views_to_copy: Sequence[Node]  # of the memory that such an update is about to change
    finished: set[Node]  # the operands that nothing reads after it


class InterpretedPlan(Plan):
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._literals = {node: node.literal for node in graph.nodes if node.literal is not None}
        calls = [n for n in graph.nodes if n.op and (n.siblings is None or n is n.siblings[0])]
        self._last_read = {each: turn for turn, node in enumerate(calls) for each in node.inputs}
        self._last_read |= dict.fromkeys(graph.outputs, len(calls))
        self._owners: dict[Node, Node] = {}  # of the memory that each view may lie in
        self._views: dict[Node, list[Node]] = {}  # by owner
        self._instructions = [self._instruction(node, turn) for turn, node in enumerate(calls)]
        in_place = {each.node for each in self._instructions if each.compute is None}
        donated = {old for update, old in graph.donations.items() if update in in_place}
        self.overwrites = [n for n, node in enumerate(graph.inputs) if node in donated]
        self._copied = self._outputs_to_copy()

    def _instruction(self, node: Node, turn: int) -> _Instruction:
        finished = {each for each in node.inputs if self._last_read[each] == turn}
        if isinstance(node.op, Cut):
            owner = self._owners[node] = self._owners.get(node.inputs[0], node.inputs[0])
            self._views.setdefault(owner, []).append(node)
        elif isinstance(node.op, Update) and (base := node.inputs[0]) in finished:
            is_ours = node in self._graph.donations or isinstance(base.op, Update)
            if is_ours and base not in node.inputs[1:]:
                views = [v for v in self._views.get(base, ()) if self._last_read.get(v, 0) >= turn]
                return _Instruction(node, None, views, finished)
        return _Instruction(node, numpy_function(node.call), (), finished)

    def _outputs_to_copy(self) -> list[bool]:
        """Each output gets memory of its own, which holds nothing else."""
        taken, copied = set(self._graph.inputs), []
        for node in self._graph.outputs:
            owner = self._owners.get(node, node)
            copied.append(owner in taken or owner.spec.nbytes != node.spec.nbytes)
            taken.add(owner)
        return copied

    def run(self, inputs: list[Any], numbers: Sequence[Number]) -> Sequence[Any]:
        graph, log = self._graph, UndoLog()
        arrays: dict[Node, Any] = dict(self._literals)
        arrays.update(zip(graph.inputs, inputs))
        arrays.update(zip(graph.numbers, numbers))
        for instruction in self._instructions:
            try:
                _execute(instruction, arrays, log)
            except BaseException as error:
                log.undo()
                blame(error, instruction.node.entry)
                raise
        # State stays row-major, so that a resumed run meets the same plans as an unbroken one.
        return [
            array.copy()
            if is_copied or (old is not None and not array.flags.c_contiguous)
            else array
            for array, is_copied, old in zip(
                map(arrays.__getitem__, graph.outputs), self._copied, graph.program.writes
            )
        ]


def _execute(instruction: _Instruction, arrays: dict[Node, Any], log: UndoLog) -> None:
    node, began = instruction.node, time.perf_counter()
    for view in instruction.views_to_copy:
        arrays[view] = arrays[view].copy()
    operands = [arrays[operand] for operand in node.inputs]
    touched = [*node.call.inputs, *node.call.outputs]
    if instruction.compute is None:
        assert isinstance(node.op, Update)
        log.write(node.op, operands[0], operands[1:])
        arrays[node] = operands[0]
        touched = [*node.call.inputs[1:], node.op.source_of(node.call.inputs[1:])]
    else:
        arrays.update(zip(node.siblings or (node,), instruction.compute(*operands)))
    if timing.events is not None and not node.call.op.is_view:
        seconds, nbytes = time.perf_counter() - began, sum(spec.nbytes for spec in touched)
        flops = timing.flops(node.call)
        timing.events.append(timing.Event(node.call.op.name, "cpu", seconds, nbytes, flops))
    for operand in instruction.finished:
        del arrays[operand]
