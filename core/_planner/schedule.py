"""A graph as steps over buffers: what both backends execute."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from singe._engine.op import Call
from singe._planner.demands import Demands, is_library_call
from singe._planner.fusion import ALIGNED, Fusion, Group
from singe._planner.graph import Graph
from singe._planner.layout import Layouts, Window
from singe._planner.node import Node
from singe._planner.storage import Storage, is_worth_overwriting
from singe._planner.traffic import elements_touched
from singe._primitives.updates import Update
from singe._types.layout import Layout, extent
from singe._types.spec import Spec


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
    is_in_place: bool = False  # an update that takes over the memory of its base

    @property
    def is_library_call(self) -> bool:
        return is_library_call(self.group.members[0])

    @property
    def has_work(self) -> bool:
        """Of a library call's results, such as a loop's, only some may be empty."""
        if self.is_library_call:
            return any(place.spec.numel for place in self.writes)
        return bool(self.writes and self.group.size)

    @property
    def call(self) -> Call:
        return self.group.members[0].call

    @property
    def places(self) -> list[Place]:
        return [*self.reads, *self.writes]

    @functools.cached_property
    def bytes_moved(self) -> int:
        return self.traffic(lambda number: number)

    def traffic(self, fill: Callable[[int], int]) -> int:
        """The bytes that it has to read and write, with its symbols given values by `fill`."""
        counts = [fill(place.spec.numel) for place in self.places]
        if not self.is_library_call:
            touched = elements_touched(self.group, self.is_in_place, fill)
            counts[: len(self.reads)] = [touched.get(leaf, 0) for leaf in self.group.reads]
            counts[-1] = touched[self.group.members[0]] if self.is_in_place else counts[-1]
        return sum(
            min(count * place.spec.dtype.itemsize, fill(place.buffer.nbytes))
            for count, place in zip(counts, self.places)
        )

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
        names = dict.fromkeys(op.name for op in ops if not op.is_view and op.name != "clone")
        kind = "row" if group.chains else "column" if group.pattern else "map"
        kind = "scatter" if isinstance(self.call.op, Update) else kind
        return f"{kind}: {' '.join(names) or 'copy'}"


class Schedule:
    """`places` has every node that is in memory.

    With `in_place`, a tensor's new value takes the memory of its old one. Without, only updates do.
    `kept_casts` are the narrow copies of weights, whose buffers a run leaves ready for the next.
    """

    def __init__(self, graph: Graph, demands: Demands, in_place: bool) -> None:
        layouts = Layouts(graph, demands, in_place)
        # The CPU writes in an input through NumPy, so that it can undo that.
        operands = [] if demands.is_gpu else _operands_of_updates(graph)
        saves_launches = demands.is_gpu and graph.program.is_turn
        storage = Storage(layouts, [*graph.unread, *operands], saves_launches)
        fusion = Fusion(
            layouts, storage, may_hoist=not graph.program.recompute, may_cross=demands.is_gpu
        )
        self.graph = graph
        self.places = {n: Place.fresh(n.spec, layouts.pinned[n]) for n in graph.inputs}
        self.places |= {n: Place.fresh(n.spec, Layout(())) for n in graph.numbers}
        self.inputs = [self.places[node] for node in graph.inputs]
        self.numbers = [self.places[node] for node in graph.numbers]
        self._in_place: set[Group] = set()

        self._last_reader = {leaf: group for group in fusion.groups for leaf in group.reads}
        kept = {*graph.unread, *(window.base for window in layouts.outputs)}
        next_casts = _next_casts(layouts, fusion, self._last_reader, kept)
        kept.update(next_casts)
        packed = {fusion.group_of[cat]: found for cat, found in layouts.packed.items()}
        for group in fusion.groups:
            for node in group.members:
                if node in self._last_reader or node in kept or not group.is_open:
                    self.places[node] = Place.fresh(node.spec, layouts.stored_layout(node))
            if found := packed.get(group):
                whole = self.places[found.cat] = Place.fresh(found.cat.spec, found.layout)
                self.places |= {n: Place(whole.buffer, n.spec, at) for n, at in found.parts.items()}
            if in_place and group.is_open:
                self._write_over_operands(group, kept)
            elif self._may_update_in_place(group, fusion, kept):
                self.places[group.members[0]] = self.places[group.members[0].inputs[0]]
                self._in_place.add(group)
        self.places |= {later: self.places[cast] for cast, later in next_casts.items()}
        self.kept_casts = {cast: self.places[cast].buffer for cast in next_casts}
        replaced = {}
        for node, old in layouts.replaces.items():
            group, replaced[node] = fusion.group_of[node], self.places[old]
            is_last = self._last_reader.get(old, group).position <= group.position
            if is_last and group.reads.get(old, ALIGNED) == ALIGNED:
                self.places[node] = replaced[node]
            else:  # the old value is still needed, so it is replaced at the end
                self.places[fusion.copy_at_the_end(node)] = replaced[node]
        steps = (self._step(group, layouts) for group in fusion.groups)
        self.steps = [step for step in steps if step.has_work]
        self.outputs = [
            replaced.get(window.base) or self._seen(window, output.spec)
            for window, output in zip(layouts.outputs, graph.outputs)
        ]

    @property
    def overwrites(self) -> list[int]:
        """The positions of the inputs that it writes in."""
        written = {place.buffer for step in self.steps for place in step.writes}
        return [position for position, place in enumerate(self.inputs) if place.buffer in written]

    @property
    def shared_outputs(self) -> list[tuple[int, int]]:
        """Pairs of outputs that lie in one buffer."""
        firsts: dict[Buffer, int] = {}
        pairs = ((firsts.setdefault(place.buffer, n), n) for n, place in enumerate(self.outputs))
        return [(first, second) for first, second in pairs if first != second]

    def _may_update_in_place(self, group: Group, fusion: Fusion, kept: set[Node]) -> bool:
        """Whether the group is an update, after which nothing needs its base."""
        node = group.members[0]
        if not isinstance(node.op, Update):
            return False
        base, *operands = node.inputs
        is_ours = base.op is not None or node in self.graph.donations
        if not is_ours or base in kept or self._last_reader.get(base) is not group:
            return False
        inlined = (fusion.reads.get(each, ()) for each in operands if each not in group.reads)
        is_reread = base in operands or any(base in reads for reads in inlined)
        return not is_reread and _lie_alike(self.places[base], self.places[node])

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
            is_total = node in group.rows or node in group.columns
            is_temporary = node in self.places and node not in kept and not is_total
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
        reads = [self.places[leaf] for leaf in group.reads]
        return Step(group, reads, writes, is_in_place=group in self._in_place)

    def describe(self) -> str:
        lines = []
        for number, step in enumerate(self.steps):
            results = ", ".join(
                f"{place.spec.dtype.name}{list(place.spec.shape)}" for place in step.writes
            )
            size = f"{step.bytes_moved / 1e6:.2f} MB"
            lines.append(f"{number:4} {step.name} -> {results} ({size})")
        return "\n".join(lines)


def _next_casts(
    layouts: Layouts, fusion: Fusion, last_reader: dict[Node, Group], kept: set[Node]
) -> dict[Node, Node]:
    """Those that an update writes, after the last use of a cast that has a kernel to itself."""
    group_of = fusion.group_of
    return {
        cast: later
        for cast, later in layouts.next_casts.items()
        if cast in last_reader and cast not in kept and group_of[cast].members == [cast]
        if group_of[later] is group_of[later.inputs[0]]
        if last_reader[cast].position < group_of[later].position
    }


def _operands_of_updates(graph: Graph) -> list[Node]:
    """The indices and sources of the updates that may be written in an input."""
    chains = set(graph.donations)
    for node in graph.nodes:
        if isinstance(node.op, Update) and node.inputs[0] in chains:
            chains.add(node)
    return [each for node in chains for each in node.inputs[1:] if not each.spec.is_number]


def _lie_alike(first: Place, second: Place) -> bool:
    return first.spec is second.spec and first.layout == second.layout
