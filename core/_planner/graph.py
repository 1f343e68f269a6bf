"""A program expanded into primitives, with repeats merged and dead ops dropped."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Sequence
from typing import Any

from singe._engine.backend import IndexCheck, blame
from singe._engine.backward import Backward
from singe._engine.dispatch import decomposed
from singe._engine.modes import traced_by
from singe._engine.op import Call, Op, checked
from singe._engine.opaque import Planned
from singe._engine.program import Program
from singe._engine.recorders import Expander
from singe._engine.updates import Gate
from singe._engine.value import Value
from singe._planner.attention import Finder
from singe._planner.few_rows import without_the_table
from singe._planner.hoisting import with_early_collectives
from singe._planner.loops import lowered
from singe._planner.node import Node, reachable
from singe._planner.simplify import simplified
from singe._planner.split_products import in_parts
from singe._planner.vector_products import as_row_kernel
from singe._primitives.base import Fusible
from singe._primitives.collective import AllReduce
from singe._primitives.elementwise import WHERE
from singe._primitives.gates import FaultCheck
from singe._primitives.indexed import Gather, Scatter
from singe._primitives.loop import Loop
from singe._primitives.matmul import Affine, Matmul
from singe._primitives.updates import Update
from singe._types.layout import is_dense
from singe._types.spec import NUMBER_SPECS, Number, Spec


class Graph(Expander):
    """`nodes` lead, in order, from `inputs` and `numbers` to `outputs`.

    `donations` has the updates that may write in an input's memory, each with that input.
    """

    def __init__(self, program: Program, supports: Callable[[Call], bool]) -> None:
        super().__init__()
        self.program = program
        self._supports = supports
        self._counter = itertools.count()
        self._known: dict[tuple[Any, ...], tuple[Node, ...]] = {}
        self._originals: dict[Node, Node] = {}  # of the nodes that backward computes again
        self._again: dict[Node, Node] = {}
        self._is_recomputing = False
        self._checks: list[Node] = []
        self._checks_in_loops: list[Node] = []
        self._gates: list[tuple[int, Node]] = []  # each with the slot of its result
        self._entry = 0
        self.collectives: list[Node] = []
        # Each call with its operands and results, by the slot of its first result.
        self._entries: dict[int, tuple[Call, Sequence[Value], Sequence[Value]]] = {}
        self.numbers: list[Node] = []
        self._inputs: dict[int, Node] = {}
        results = self._expand()
        self.inputs = [self._inputs[position] for position in range(len(program.layouts))]
        self.outputs = [
            self._gated(results[slot].data, slot, replaced)
            for slot, replaced in zip(program.held, program.writes)
        ]
        self.donations = self._donations()
        self.nodes = reachable([*self.outputs])
        # Even if nobody reads the result, a bad index raises and other ranks wait for a collective.
        live = set(self.nodes)
        effects = (*self._checks, *self.collectives, *(gate for _, gate in self._gates))
        self.unread = [node for node in effects if node not in live]
        if self.unread:
            self.nodes = reachable([*self.outputs, *self.unread])
        if self.collectives:
            self.nodes = with_early_collectives(self.nodes)

    def _expand(self) -> list[Value]:
        results: list[Value] = []
        attention = Finder(self.program)
        given: dict[int, Sequence[Value]] = {}  # each entry's operands
        with traced_by(self):
            for entry, (call, *slots) in enumerate(self.program.entries):
                self._entry = entry
                first = len(results)
                operands = given[first] = [
                    results[slot] if slot is not None and slot >= 0 else self._outside(slot, spec)
                    for slot, spec in zip(slots, call.inputs)
                ]
                if first in attention.absorbed:
                    results.append(Value(call.output, None))
                    continue
                if first in attention.chains:
                    call, operands = attention.fused(first, given)
                elif attention.chains and isinstance(call.op, Backward):
                    call = attention.rewired(call)
                try:
                    outputs = self.record(call, operands, False)
                except Exception as error:
                    blame(error, entry)
                    raise
                if isinstance(call.op, Gate):
                    self._gates.append((first, outputs[0].data))
                self._entries[first] = call, operands, outputs
                results += outputs
        return results

    def _gated(self, new: Node, slot: int, replaced: int | None) -> Node:
        """A write that follows a gate takes effect only if the gate is open."""
        gates = [gate for gate_slot, gate in self._gates if gate_slot < slot]
        is_past_the_end = sum(end <= slot for end in self.program.update_ends) >= len(gates)
        if replaced is None or not gates or (is_past_the_end and isinstance(new.op, Update)):
            return new
        old = self.inputs[~replaced]
        return self.add(WHERE, gates[-1], new, old) if old.spec is new.spec else new

    def _donations(self) -> dict[Node, Node]:
        """An input is given up if a chain of updates leads from it to the tensor's new value."""
        donations = {}
        for first, replaced in zip(self.outputs, self.program.writes):
            while isinstance(first.op, Update) and isinstance(first.inputs[0].op, Update):
                first = first.inputs[0]
            if replaced is not None and isinstance(first.op, Update):
                old, layout = self.inputs[~replaced], self.program.layouts[~replaced]
                if first.inputs[0] is old and is_dense(old.spec.shape, layout):
                    donations[old] = first
        return {update: old for old, update in donations.items()}

    def index_checks(self) -> list[IndexCheck]:
        return [
            IndexCheck(node.entry, node.op.axis_size(node.call))
            for node in (*self._checks, *self._checks_in_loops)
            if isinstance(node.op, Gather | Scatter)
        ]

    def entry_at(self, slot: int) -> tuple[Call, Sequence[Value], Sequence[Value]]:
        return self._entries[slot]

    def _outside(self, slot: int | None, spec: Spec) -> Value:
        node = self.placeholder(spec)
        if slot is None:
            self.numbers.append(node)
            return Value(spec, node)
        return Value(spec, self._inputs.setdefault(~slot, node))

    def record(self, call: Call, values: Sequence[Value], is_tracked: bool) -> Sequence[Value]:
        if type(call.op) is Gate:
            call = checked(FaultCheck(call.op.device), *call.inputs)
        if isinstance(call.op, Loop):
            return lowered(self, call, [*map(self.node_of, values)])
        if better := self._better_form(call, values):
            return [Value(better.spec, better)]
        if call.op.is_composite or not self._supports(call):
            outputs = decomposed(call, values)
            if tuple(value.spec for value in outputs) != call.outputs:  # as symbols may
                raise RuntimeError(f"{call} decomposes into results of other specs")
            return outputs
        nodes = self._add(call, tuple(self.node_of(value) for value in values))
        return [Value(node.spec, node) for node in nodes]

    def _better_form(self, call: Call, values: Sequence[Value]) -> Node | None:
        """On a GPU: for a product that takes little longer than a launch, or a sparse scatter."""
        if not (isinstance(call.op, Matmul | Affine | Scatter) and call.device.is_accelerator):
            return None
        operands = [*map(self.node_of, values)]
        if isinstance(call.op, Scatter):
            return without_the_table(self, call, operands)
        product = as_row_kernel(self, call, operands)
        if product or not self.program.is_turn:
            return product
        return in_parts(self, call, operands, self._supports)

    def run_opaque(self, op: Op, values: Sequence[Value]) -> list[Value]:
        return list(self.record(Planned.call(op, values), values, False))

    def add(self, op: Op, *inputs: Node) -> Node:
        return self._add(checked(op, *(node.spec for node in inputs)), inputs)[0]

    def placeholder(self, spec: Spec) -> Node:
        return Node(next(self._counter), spec, None, ())

    def move_checks_to_a_loop(self, placeholders: Collection[Node]) -> None:
        """The index checks that need these are not for this graph to make."""
        first, inside = min((node.number for node in placeholders), default=0), set(placeholders)
        for node in reachable(self._checks, lambda node: node.number >= first):
            if inside.intersection(node.inputs):
                inside.add(node)
        self._checks_in_loops += inside.intersection(self._checks)
        self._checks = [node for node in self._checks if node not in inside]

    def constant(self, number: Number) -> Node:
        key = (number.__class__, repr(number))
        if key not in self._known:
            node = Node(next(self._counter), NUMBER_SPECS[number.__class__], None, ())
            node.literal = number
            self._known[key] = (node,)
        return self._known[key][0]

    def start_backward(self) -> None:
        """With `recompute`, cheap nodes are no longer shared with the forward pass."""
        self._is_recomputing = self.program.recompute

    def node_of(self, value: Value) -> Node:
        if isinstance(value.data, Node):
            return self._recomputed(value.data) if self._is_recomputing else value.data
        assert value.spec.is_number, "a composite or a gradient read a tensor that it wasn't given"
        return self.constant(value.data)

    def _recomputed(self, node: Node, depth: int = 16) -> Node:
        is_cheap = isinstance(node.op, Fusible) and node.op.is_pure
        if not is_cheap or node in self._originals or depth == 0:
            return node
        if node not in self._again:
            inputs = tuple(self._recomputed(each, depth - 1) for each in node.inputs)
            self._again[node] = self._add(node.call, inputs)[0]
        return self._again[node]

    def _add(self, call: Call, inputs: tuple[Node, ...]) -> tuple[Node, ...]:
        if len(call.outputs) == 1 and (simpler := simplified(self, call, inputs)):
            return (simpler,)
        key = shared = (call.op, *(self._originals.get(node, node) for node in inputs))
        is_repeat = self._is_recomputing and isinstance(call.op, Fusible) and call.op.is_pure
        if is_repeat:
            key = (*shared, "again")
        if key not in self._known or isinstance(call.op, AllReduce):
            nodes = tuple(Node(next(self._counter), spec, call.op, inputs) for spec in call.outputs)
            for node in nodes:
                node.call, node.entry = call, self._entry
                node.siblings = nodes if len(nodes) > 1 else None
            self._known[key] = nodes
            if is_repeat:
                self._originals[nodes[0]] = self._known.get(shared, nodes)[0]
            elif isinstance(call.op, Gather | Scatter):
                self._checks += nodes
            elif isinstance(call.op, AllReduce):
                self.collectives += nodes
        return self._known[key]
