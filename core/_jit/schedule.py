"""A graph as steps over buffers: what both backends execute."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import NamedTuple

from singe._engine.op import Call
from singe._engine.strides import Layout, extent
from singe._engine.value import Spec
from singe._jit.demands import Demands, is_library_call
from singe._jit.fusion import ALIGNED, Fusion, Group
from singe._jit.graph import Graph, Node
from singe._jit.layout import Layouts, Window
from singe._jit.storage import Storage, is_worth_overwriting


@dataclass(eq=False)
class Buffer:
    """Memory that a plan reads or writes. Where it lies is the backend's business."""

    nbytes: int


class Place(NamedTuple):
    """Where a tensor's elements are."""

    buffer: Buffer
    spec: Spec
    layout: Layout

    @staticmethod
    def fresh(spec: Spec, layout: Layout) -> Place:
        return Place(Buffer(extent(spec.shape, layout).stop * spec.dtype.itemsize), spec, layout)


@dataclass(eq=False)
class Step:
    """A fused group, or a library call on `reads`, in order, that gives `writes`."""

    group: Group
    reads: list[Place]
    writes: list[Place]

    @property
    def is_library_call(self) -> bool:
        return is_library_call(self.group.members[0])

    @property
    def call(self) -> Call:
        return self.group.members[0].call

    @property
    def places(self) -> list[Place]:
        return [*self.reads, *self.writes]

    @functools.cached_property
    def bytes_moved(self) -> int:
        return sum(min(place.spec.nbytes, place.buffer.nbytes) for place in self.places)

    @functools.cached_property
    def name(self) -> str:
        """The library call, or the kind of kernel and its ops, as in "row: max sub exp sum"."""
        group = self.group
        if self.is_library_call:
            return self.call.op.name
        seen, stack = set(group.members), list(group.members)
        while stack:
            fresh = {n for n in stack.pop().inputs if n.op and n not in group.reads} - seen
            seen |= fresh
            stack += fresh
        ops = (node.call.op for node in sorted(seen, key=lambda node: node.number))
        names = dict.fromkeys(op.name for op in ops if not op.is_view and op.name != "copy")
        kind = "row" if group.chains else "column" if group.pattern else "map"
        return f"{kind if group.is_open else 'scatter'}: {' '.join(names) or 'copy'}"


class Schedule:
    """`places` has every node that is in memory; `late_copies` run after all of the `steps`."""

    def __init__(self, graph: Graph, demands: Demands, in_place: bool) -> None:
        layouts = Layouts(graph, demands, in_place)
        storage = Storage(layouts, graph.unread)
        fusion = Fusion(layouts, storage, may_hoist=not graph.program.recompute)
        self.graph = graph
        self.places = {n: Place.fresh(n.spec, layouts.pinned[n]) for n in graph.inputs}
        self.places |= {n: Place.fresh(n.spec, Layout(())) for n in graph.numbers}
        self.inputs = [self.places[node] for node in graph.inputs]
        self.numbers = [self.places[node] for node in graph.numbers]
        self.late_copies: list[tuple[Buffer, Buffer]] = []  # (target, source)

        self._last_reader = {leaf: group for group in fusion.groups for leaf in group.reads}
        kept = {*graph.unread, *(window.base for window in layouts.outputs)}
        for group in fusion.groups:
            for node in group.members:
                if node in self._last_reader or node in kept or not group.is_open:
                    self.places[node] = Place.fresh(node.spec, layouts.stored_layout(node))
            if in_place and group.is_open:
                self._write_over_operands(group, kept)
        homes = {}
        for node, old in layouts.replaces.items():
            group, homes[node] = fusion.group_of[node], self.places[old]
            is_last = self._last_reader.get(old, group).position <= group.position
            if is_last and group.reads.get(old, ALIGNED) == ALIGNED:
                self.places[node] = homes[node]
            else:
                self.late_copies.append((homes[node].buffer, self.places[node].buffer))
        steps = (self._step(group, layouts) for group in fusion.groups)
        self.steps = [step for step in steps if step.writes and step.group.size]
        self.outputs = [
            homes.get(window.base) or self._seen(window, output.spec)
            for window, output in zip(layouts.outputs, graph.outputs)
        ]

    def _write_over_operands(self, group: Group, kept: set[Node]) -> None:
        """A large temporary takes the memory of one that dies here, such as the logits."""
        dying = [
            leaf
            for leaf, relation in group.reads.items()
            if is_worth_overwriting(leaf) and relation == ALIGNED
            if leaf not in kept and self._last_reader[leaf] is group
        ]
        last_phase = max(group.phase_of.values())
        for node in group.members:
            is_temporary = node in self.places and node not in kept and node not in group.rows
            if is_temporary and group.phase_of[node] == last_phase:
                alike = (old for old in dying if _lie_alike(self.places[old], self.places[node]))
                if (old := next(alike, None)) is not None:
                    self.places[node] = self.places[old]
                    dying.remove(old)

    def _seen(self, window: Window, spec: Spec) -> Place:
        return Place(self.places[window.base].buffer, spec, window.layout)

    def _step(self, group: Group, layouts: Layouts) -> Step:
        first = group.members[0]
        writes = [self.places[node] for node in group.members if node in self.places]
        if is_library_call(first):
            return Step(
                group, list(map(self._seen, layouts.operands[first], first.call.inputs)), writes
            )
        return Step(group, [self.places[leaf] for leaf in group.reads], writes)

    def describe(self) -> str:
        lines = []
        for number, step in enumerate(self.steps):
            results = ", ".join(
                f"{place.spec.dtype}{list(place.spec.shape)}" for place in step.writes
            )
            size = f"{step.bytes_moved / 1e6:.2f} MB"
            lines.append(f"{number:4} {step.name} -> {results} ({size})")
        return "\n".join(lines)


def _lie_alike(first: Place, second: Place) -> bool:
    return first.spec is second.spec and first.layout == second.layout
