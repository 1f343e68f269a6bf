"""A program expanded into primitives, with repeats merged and dead ops dropped."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from singe._engine.dispatch import decomposed
from singe._engine.modes import switched
from singe._engine.op import Call, Op, checked
from singe._engine.symbols import roughly
from singe._engine.value import NUMBER_SPECS, Number, Spec, Value
from singe._jit.hoisting import with_early_collectives
from singe._jit.simplify import simplified
from singe._jit.tape import Program
from singe._primitives.base import Fusible
from singe._primitives.collective import AllReduce
from singe._primitives.indexed import Gather


class Node:
    """One result of a primitive, or an operand from outside (which has no op).

    Its rough sizes are for weighing choices.
    """

    __slots__ = (
        "call",
        "inputs",
        "literal",
        "number",
        "op",
        "rough_nbytes",
        "rough_numel",
        "siblings",
        "spec",
    )
    call: Call

    def __init__(self, number: int, spec: Spec, op: Op | None, inputs: tuple[Node, ...]) -> None:
        self.number = number  # inputs come before their readers
        self.spec = spec
        self.rough_numel = roughly(spec.numel)
        self.rough_nbytes = self.rough_numel * spec.dtype.itemsize
        self.op = op
        self.inputs = inputs
        self.literal: Number | None = None
        self.siblings: tuple[Node, ...] | None = None  # all results of a call that has several

    def __repr__(self) -> str:
        return f"%{self.number}"


class Graph:
    """`nodes` lead, in order, from `inputs` and `numbers` to `outputs`."""

    def __init__(self, program: Program, supports: Callable[[Call], bool]) -> None:
        self.program = program
        self._supports = supports
        self._counter = itertools.count()
        self._known: dict[tuple[Any, ...], tuple[Node, ...]] = {}
        self._originals: dict[Node, Node] = {}  # of the nodes that backward computes again
        self._again: dict[Node, Node] = {}
        self._is_recomputing = False
        self._checks: list[Node] = []
        self.collectives: list[Node] = []
        # Each call with its operands and results, by the slot of its first result.
        self.entries: dict[int, tuple[Call, Sequence[Value], Sequence[Value]]] = {}
        self.numbers: list[Node] = []
        self._inputs: dict[int, Node] = {}
        results = self._expand()
        self.inputs = [self._inputs[position] for position in range(len(program.layouts))]
        self.outputs: list[Node] = [results[slot].data for slot in program.held]
        self.nodes = _reachable([*self.outputs])
        # Even if nobody reads the result, a bad index raises and other ranks wait for a collective.
        live = set(self.nodes)
        self.unread = [node for node in (*self._checks, *self.collectives) if node not in live]
        if self.unread:
            self.nodes = _reachable([*self.outputs, *self.unread])
        if self.collectives:
            self.nodes = with_early_collectives(self.nodes)

    def _expand(self) -> list[Value]:
        results: list[Value] = []
        with switched(graph=self, tapes=None, grad=False, autocast=None):
            for call, *slots in self.program.entries:
                operands = [
                    results[slot] if slot is not None and slot >= 0 else self._outside(slot, spec)
                    for slot, spec in zip(slots, call.inputs)
                ]
                outputs = self.record(call, operands)
                self.entries[len(results)] = call, operands, outputs
                results += outputs
        return results

    def _outside(self, slot: int | None, spec: Spec) -> Value:
        node = Node(next(self._counter), spec, None, ())
        if slot is None:
            self.numbers.append(node)
            return Value(spec, node)
        return Value(spec, self._inputs.setdefault(~slot, node))

    def record(self, call: Call, values: Sequence[Value]) -> Sequence[Value]:
        if call.op.is_composite or not self._supports(call):
            outputs = decomposed(call, values)
            if tuple(value.spec for value in outputs) != call.outputs:  # as symbols may
                raise RuntimeError(f"{call} decomposes into results of other specs")
            return outputs
        nodes = self._add(call, tuple(self._node_of(value) for value in values))
        return [Value(node.spec, node) for node in nodes]

    def add(self, op: Op, *inputs: Node) -> Node:
        return self._add(checked(op, *(node.spec for node in inputs)), inputs)[0]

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

    def _node_of(self, value: Value) -> Node:
        if isinstance(value.data, Node):
            return self._recomputed(value.data) if self._is_recomputing else value.data
        assert value.spec.is_number, "a composite or a gradient read a tensor that it wasn't given"
        return self.constant(value.data)

    def _recomputed(self, node: Node, depth: int = 16) -> Node:
        if not isinstance(node.op, Fusible) or node in self._originals or depth == 0:
            return node
        if node not in self._again:
            inputs = tuple(self._recomputed(each, depth - 1) for each in node.inputs)
            self._again[node] = self._add(node.call, inputs)[0]
        return self._again[node]

    def _add(self, call: Call, inputs: tuple[Node, ...]) -> tuple[Node, ...]:
        if len(call.outputs) == 1 and (simpler := simplified(self, call, inputs)):
            return (simpler,)
        key = shared = (call.op, *(self._originals.get(node, node) for node in inputs))
        is_repeat = self._is_recomputing and isinstance(call.op, Fusible)
        if is_repeat:
            key = (*shared, "again")
        if key not in self._known or isinstance(call.op, AllReduce):
            nodes = tuple(Node(next(self._counter), spec, call.op, inputs) for spec in call.outputs)
            for node in nodes:
                node.call = call
                node.siblings = nodes if len(nodes) > 1 else None
            self._known[key] = nodes
            if is_repeat:
                self._originals[nodes[0]] = self._known.get(shared, nodes)[0]
            elif isinstance(call.op, Gather):
                self._checks += nodes
            elif isinstance(call.op, AllReduce):
                self.collectives += nodes
        return self._known[key]


def _reachable(roots: Iterable[Node]) -> list[Node]:
    seen = set(roots)
    stack = list(seen)
    while stack:
        node = stack.pop()
        fresh = {*node.inputs, *(node.siblings or ())} - seen
        seen |= fresh
        stack += fresh
    return sorted(seen, key=lambda node: node.number)
