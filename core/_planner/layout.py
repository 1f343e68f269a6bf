"""Chooses each node's layout: library calls demand one, and their neighbours inherit it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from singe._engine.op import Call, checked
from singe._planner.demands import Demand, Demands, is_library_call
from singe._planner.graph import Graph
from singe._planner.node import Node
from singe._planner.packing import Packed, packed
from singe._primitives.elementwise import Cast
from singe._primitives.moves import CLONE
from singe._primitives.updates import Update
from singe._primitives.views import Expand, Permute, Reshape, restrided
from singe._primitives.windows import OverlapAdd
from singe._types.layout import Layout, channels_last, dense, is_dense, order_of, row_major


class Window(NamedTuple):
    """Values as they lie in the memory of `base`."""

    base: Node
    layout: Layout


class Layouts:
    """`nodes` are the graph's, with copies added. Those in `pinned` must be in memory."""

    def __init__(self, graph: Graph, demands: Demands, in_place: bool) -> None:
        self.nodes: list[Node] = []
        self.pinned: dict[Node, Layout] = dict(zip(graph.inputs, graph.program.layouts))
        self.operands: dict[Node, list[Window]] = {}  # of each library call, by its first result
        self.replaces: dict[Node, Node] = {}  # the input whose memory an output takes over
        self.next_casts: dict[Node, Node] = {}  # by a weight's cast: that of its new value
        self.packed: dict[Node, Packed] = {}  # by the cat
        self._replaced = set(graph.donations.values())
        self._demands = demands
        self._copies: dict[Node, list[Node]] = defaultdict(list)

        readers = defaultdict(list)
        for node in graph.nodes:
            for operand in node.inputs:
                readers[operand].append(node)
        # What the caller sees has a reader too, and can't lie in another's memory.
        private = readers | {output: [] for output in graph.outputs}
        donated = set[Node]()  # updates whose layout is that of the input that they began with
        for node in graph.nodes:
            if isinstance(node.op, Update) and (
                node in graph.donations or node.inputs[0] in donated
            ):
                self.pinned[node] = self.pinned[node.inputs[0]]
                donated.add(node)
            elif is_library_call(node):
                if node is (node.siblings or (node,))[0]:
                    pairs = zip(node.inputs, demands.of_operands(node))
                    self.operands[node] = [self._satisfy(*pair) for pair in pairs]
                    if demands.is_gpu and (found := packed(node, private)):
                        self.packed[found.cat] = found
                        self.pinned |= {found.cat: found.layout, **found.parts}
                self.pinned.setdefault(node, demands.of_result(node, readers[node]))
            self.nodes.append(node)
        state = {
            position: self._state(output, graph.inputs[~replaced], in_place)
            for position, (output, replaced) in enumerate(zip(graph.outputs, graph.program.writes))
            if replaced is not None and output not in donated
        }
        if graph.program.is_turn:
            state |= self._results_of_a_turn(graph.outputs, {*state})
        elif demands.keeps_casts:
            for new, old in self.replaces.items():
                self._add_next_casts(new, old, readers[old])
        self.of = self._inherit()
        self.outputs = [
            state.get(position) or self._result(output)
            for position, output in enumerate(graph.outputs)
        ]

    def _satisfy(self, operand: Node, demand: Demand) -> Window:
        """The operand as a view of something in memory if that can be, and otherwise a copy."""
        if operand.spec.is_number:
            return Window(operand, demand.preferred)
        broadcast = checked(Expand(demand.shape), operand.spec)
        base, views = operand, [broadcast]
        while True:
            is_view = base.op is not None and base.op.is_view
            options = [Window(each, self.pinned[each]) for each in self._copies[base]]
            if base in self.pinned:
                options.append(Window(base, self.pinned[base]))
            elif not is_view:
                options += [Window(base, each) for each in self._candidates(base, views, demand)]
            for node, layout in options:
                seen = _through(views, layout)
                if seen is not None and demand.accepts(seen):
                    self.pinned[node] = layout
                    return Window(node, seen)
            if not is_view:
                break
            base, views = base.inputs[0], [base.call, *views]
        if operand.spec.shape != demand.shape:
            operand = self._append(broadcast, operand)
        copy = self._copy(operand, demand.preferred)
        self._copies[operand].append(copy)
        return Window(copy, demand.preferred)

    def _candidates(self, base: Node, views: Sequence[Call], demand: Demand) -> list[Layout]:
        shape = base.spec.shape
        candidates = [self._demands.rows(base.spec), row_major(shape)]
        if len(shape) > 2:
            candidates.append(channels_last(shape))
        if len(shape) == len(demand.shape):
            order = order_of(demand.preferred)
            for view in reversed(views):
                if isinstance(view.op, Permute) and len(view.op.order) == len(order):
                    order = [view.op.order[axis] for axis in order]
            candidates.append(dense(shape, order))
        return candidates

    def _state(self, output: Node, old: Node, in_place: bool) -> Window:
        """A written tensor keeps its layout and, if it can, its memory."""
        layout = self.pinned[old]
        is_free = old not in self._replaced and old.spec is output.spec
        if in_place and is_free and is_dense(old.spec.shape, layout):
            copy = self._copy(output, layout)
            self.replaces[copy] = old
            self._replaced.add(old)
        else:
            copy = self._copy(output, row_major(output.spec.shape))
        return Window(copy, self.pinned[copy])

    def _add_next_casts(self, new: Node, old: Node, readers: Sequence[Node]) -> None:
        """The kernel that updates a weight can also write the narrow copy for the next step."""
        for cast in readers:
            is_narrow = isinstance(cast.op, Cast) and cast.rough_nbytes < old.rough_nbytes
            layout = self.pinned.get(cast)
            if is_narrow and layout and order_of(layout) == order_of(self.pinned[old]):
                self.next_casts[cast] = self._append(cast.call, new)
                self.pinned[self.next_casts[cast]] = layout

    def _results_of_a_turn(self, outputs: Sequence[Node], done: set[int]) -> dict[int, Window]:
        """Each is row-major, in memory that it shares with no operand and no other result."""
        windows: dict[int, Window] = {}
        for position, output in enumerate(outputs):
            if position in done:
                continue
            layout, base = row_major(output.spec.shape), output
            while isinstance(base.op, Reshape):
                base = base.inputs[0]
            is_taken = base.op is None or any(base is each.base for each in windows.values())
            wanted = row_major(base.spec.shape)
            if is_taken or self.pinned.setdefault(base, wanted) != wanted:
                base = self._copy(output, layout)
            windows[position] = Window(base, layout)
        return windows

    def _result(self, output: Node) -> Window:
        base, views = output, list[Call]()
        while isinstance(base.op, Reshape | Permute):
            base, views = base.inputs[0], [base.call, *views]
        if base.op is not None:
            layout = self.pinned.get(base) or self.stored_layout(base)
            if (seen := _through(views, layout)) is not None:
                self.pinned[base] = layout
                return Window(base, seen)
        # An input's own layout won't do, since it may have gaps, repeats or negative strides.
        copy = self._copy(output, dense(output.spec.shape, order_of(self.of[output])))
        self.of[copy] = self.pinned[copy]
        return Window(copy, self.pinned[copy])

    def stored_layout(self, node: Node) -> Layout:
        return self.pinned.get(node) or dense(node.spec.shape, order_of(self.of[node]))

    def _append(self, call: Call, operand: Node) -> Node:
        node = Node(-len(self.nodes), call.output, call.op, (operand,))
        node.call, node.entry = call, operand.entry
        self.nodes.append(node)
        return node

    def _copy(self, node: Node, layout: Layout) -> Node:
        copy = self._append(checked(CLONE, node.spec), node)
        self.pinned[copy] = layout
        return copy

    def _inherit(self) -> dict[Node, Layout]:
        """How each node's elements follow each other in the largest memory that they come from."""
        layouts: dict[Node, Layout] = {}
        weights: dict[Node, int] = {}
        for node in self.nodes:
            shape = node.spec.shape
            source = max(node.inputs, key=weights.__getitem__, default=None)
            source = node.inputs[0] if isinstance(node.op, Update) else source
            weights[node] = weights[source] if source else 0
            if node in self.pinned:
                layouts[node], weights[node] = self.pinned[node], node.rough_nbytes
            elif source is None or not weights[source]:
                layouts[node] = row_major(shape)
            elif node.op is not None and node.op.is_view:
                layouts[node] = restrided(node.call, layouts[source]) or row_major(shape)
            else:
                strides = layouts[source].strides
                strides = strides[:-1] if isinstance(node.op, OverlapAdd) else strides
                aligned = Layout((0,) * (len(shape) - len(strides)) + strides)
                layouts[node] = dense(shape, order_of(aligned))
                weights[node] = min(weights[source], 4 * node.rough_numel)
        return layouts


def _through(views: Sequence[Call], layout: Layout) -> Layout | None:
    seen: Layout | None = layout
    for view in views:
        seen = seen and restrided(view, seen)
    return seen
