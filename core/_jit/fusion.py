"""Gathers stored nodes into groups, each of which becomes one kernel."""

from __future__ import annotations

import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from singe._engine.symbols import always, roughly
from singe._engine.value import Shape, Spec
from singe._jit.demands import is_library_call
from singe._jit.graph import Node
from singe._jit.layout import Copy, Layouts
from singe._jit.storage import Storage, eras, is_along_memory, is_inlinable
from singe._primitives.elementwise import Cast, Elementwise
from singe._primitives.indexed import Scatter
from singe._primitives.reduce import Reduce
from singe._primitives.views import Expand, Permute, Reshape

# A shape as alternating runs of axes: each run's size, and whether it is reduced (or broadcast).
Pattern = tuple[tuple[int, bool], ...]
# How an element finds its operand's: ALIGNED, broadcast along a pattern, or None for any other way.
Relation = Pattern | None
ALIGNED: Pattern = ()
Reads = dict[Node, Relation]

_MOST_MEMBERS, _MOST_READS, _MOST_DEPTH = 24, 64, 100
_LONGEST_LONE_ROW = 1 << 16  # past this, a few rows can't keep a GPU busy


def pattern_of(shape: Shape, axes: Collection[int]) -> Pattern:
    sized = [(size, axis in axes) for axis, size in enumerate(shape) if size != 1]
    runs = itertools.groupby(sized, key=lambda each: each[1])
    return tuple((math.prod(size for size, _ in run), is_reduced) for is_reduced, run in runs)


@dataclass(eq=False)
class Group:
    """Nodes that one loop nest computes: over `shape`, reduced by `pattern` if it is set.

    `rows` are the members with one element for each result of the reduction. With `chains`, a row
    is reduced on chip, so its results may feed further work on the same row.
    """

    position: int
    era: int
    shape: Shape  # of its first member; others may have as many elements in another shape
    is_open: bool = True  # to more members; library calls and scatters stand alone
    pattern: Pattern = ()
    chains: bool = False
    writes_in_place: bool = False
    members: list[Node] = field(default_factory=list)
    reductions: set[Node] = field(default_factory=set)
    rows: set[Node] = field(default_factory=set)
    phase_of: dict[Node, int] = field(default_factory=dict)  # the pass over a row that computes it
    reads: Reads = field(default_factory=dict)
    recomputed: set[Node] = field(default_factory=set)  # stored elsewhere, but cheaper to redo

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def row_count(self) -> int:
        return math.prod(size for size, is_reduced in self.pattern if not is_reduced)

    def has_one_a_row(self, node: Node) -> bool:
        return bool(self.pattern) and always(operator.eq, node.spec.numel, self.row_count)


class Fusion:
    """Each node joins a group that it shares data with, at or after all that it waits for."""

    def __init__(self, layouts: Layouts, storage: Storage, may_hoist: bool) -> None:
        self.groups: list[Group] = []
        self.group_of: dict[Node, Group] = {}
        self.reads: dict[Node, Reads] = {}
        self._layouts, self._stored, self._may_hoist = layouts, storage.stored, may_hoist
        self._storage, self._depths = storage, dict[Node, int]()
        self._eras = eras(layouts.nodes)
        self._groups_reading: dict[Node, list[Group]] = defaultdict(list)
        for node in layouts.nodes:
            if node.op is not None and not node.spec.is_number:
                self.reads[node] = self._reads_of(node)
        for node in layouts.nodes:
            if node in storage.stored and node.op is not None:
                self._place(node)
        for group in self.groups:
            if group.is_open:
                self._prefer_recomputing(group)

    def _reads_of(self, node: Node) -> Reads:
        if is_library_call(node):
            windows = self._layouts.operands[(node.siblings or (node,))[0]]
            return dict.fromkeys(window.base for window in windows)
        reads: Reads = {}
        is_unrolled = isinstance(node.op, Reduce) and is_inlinable(node, self._layouts)
        for operand in node.inputs:
            first = _relation(node, operand)
            onward = {operand: ALIGNED} if operand in self._stored else self.reads.get(operand, {})
            for leaf, second in onward.items():
                if is_unrolled:
                    relation = ALIGNED if second == _pattern(node) else None
                else:
                    relation = second if first == ALIGNED else first if second == ALIGNED else None
                _merge(reads, leaf, relation)
        return reads

    def _place(self, node: Node) -> None:
        if node.siblings and node is not node.siblings[0]:
            self._join(node, self.group_of[node.siblings[0]])
            return
        is_alone = is_library_call(node) or isinstance(node.op, Scatter)
        group = (
            None
            if is_alone
            else next(filter(lambda g: self._fits(node, g), self._near(node)), None)
        )
        if group is None:
            group = Group(
                len(self.groups), self._eras[node], self._domain(node).shape, is_open=not is_alone
            )
            self.groups.append(group)
        self._join(node, group)

    def _is_reduction(self, node: Node) -> bool:
        return isinstance(node.op, Reduce) and not is_inlinable(node, self._layouts)

    def _domain(self, node: Node) -> Spec:
        return (node.inputs[0] if self._is_reduction(node) else node).spec

    def _near(self, node: Node) -> Sequence[Group]:
        """The groups that `node` could follow or join and shares data with, nearest first."""
        reads, shape = self.reads[node], [*map(roughly, self._domain(node).shape)]
        producers = [self.group_of[leaf] for leaf in reads if leaf in self.group_of]
        old = self._layouts.replaces.get(node)
        waits_for = [*producers, *(self._groups_reading[old] if old else ())]
        earliest = max((group.position for group in waits_for), default=0)
        large = (leaf for leaf in reads if 4 * leaf.rough_numel >= math.prod(shape))
        siblings = (
            group
            for leaf in large
            for group in self._groups_reading[leaf][-8:]
            if [*map(roughly, group.shape)] == shape or group.reads[leaf] == reads[leaf] is not None
        )
        # Moving work to an earlier era keeps its result alive for longer, so that must be small.
        hoists = self._may_hoist and not old
        hoists = hoists and 2 * node.rough_nbytes < sum(leaf.rough_nbytes for leaf in reads)
        return [
            group
            for group in dict.fromkeys([*producers, *siblings])
            if group.is_open and group.position >= earliest
            if hoists or group.era == self._eras[node]
        ]

    def _fits(self, node: Node, group: Group) -> bool:
        reads = self.reads[node]
        if len(group.members) >= _MOST_MEMBERS or len(group.reads | reads) > _MOST_READS:
            return False
        if self._depth(node, group) > _MOST_DEPTH:
            return False
        inside = {leaf: how for leaf, how in reads.items() if self.group_of.get(leaf) is group}
        if group.pattern and node in self._layouts.replaces:
            return False  # other threads may still be reading the old value
        if self._is_reduction(node):
            if group.pattern not in ((), _pattern(node)) or group.writes_in_place:
                return False
        elif group.has_one_a_row(node):
            return bool(inside) and all(
                n in group.rows and how == ALIGNED for n, how in inside.items()
            )
        return always(operator.eq, self._domain(node).numel, group.size) and all(
            group.chains and how == group.pattern if leaf in group.rows else how == ALIGNED
            for leaf, how in inside.items()
        )

    def _depth(self, node: Node, group: Group) -> int:
        """Members are written into each other's expressions, which Python's stack must hold."""
        inside = (
            n for n in self.reads[node] if self.group_of.get(n) is group and n not in group.rows
        )
        return self._storage.depth(node) + max((self._depths[n] for n in inside), default=0)

    def _join(self, node: Node, group: Group) -> None:
        self._depths[node] = self._depth(node, group)
        if self._is_reduction(node):
            if not group.pattern:
                group.pattern = _pattern(node)
                rows = roughly(group.row_count)
                has_work = rows >= 64 or roughly(group.size) // rows <= _LONGEST_LONE_ROW
                group.chains = has_work and is_along_memory(node, self._layouts)
            group.reductions.add(node)
        if node in group.reductions or group.has_one_a_row(node):
            group.rows.add(node)
        group.phase_of[node] = self._phase(node, group)
        group.members.append(node)
        group.writes_in_place |= node in self._layouts.replaces
        self.group_of[node] = group
        for leaf, relation in self.reads[node].items():
            if self.group_of.get(leaf) is not group:
                if leaf not in group.reads:
                    self._groups_reading[leaf].append(group)
                _merge(group.reads, leaf, relation)

    def _phase(self, node: Node, group: Group) -> int:
        """A row's value is known as its phase ends, so a pass over the row waits for the next."""
        is_in_pass = node not in group.rows or node in group.reductions
        inside = (leaf for leaf in self.reads[node] if leaf in group.phase_of)
        return max(
            (group.phase_of[n] + (is_in_pass and n in group.rows) for n in inside), default=0
        )

    def _prefer_recomputing(self, group: Group) -> None:
        """Redo a stored node whose large operands the group reads anyway, such as a ReLU's mask."""
        for leaf in list(group.reads):
            if not isinstance(leaf.op, Elementwise | Cast) or group.reads[leaf] != ALIGNED:
                continue
            operands = self.reads[leaf]
            large = [each for each in operands if 8 * each.rough_numel > leaf.rough_numel]
            is_free = all(group.reads.get(each) == operands[each] == ALIGNED for each in large)
            is_current = not any(self.group_of.get(each) is group for each in operands)
            if (
                large
                and is_free
                and is_current
                and not group.writes_in_place
                and _is_cheap(leaf, operands)
            ):
                del group.reads[leaf]
                group.recomputed.add(leaf)
                for operand, relation in operands.items():
                    _merge(group.reads, operand, relation)


def _is_cheap(node: Node, leaves: Collection[Node]) -> bool:
    """Whether only plain arithmetic lies between `node` and `leaves`."""
    seen, stack = {node}, [node]
    while stack:
        fresh = {each for each in stack.pop().inputs if each not in leaves and each.op} - seen
        seen |= fresh
        stack += fresh
    return sum(getattr(each.op, "cost", 8) for each in seen) <= 12


def _merge(reads: Reads, leaf: Node, relation: Relation) -> None:
    reads[leaf] = relation if reads.get(leaf, relation) == relation else None


def _pattern(node: Node) -> Pattern:
    assert isinstance(node.op, Reduce)
    return pattern_of(node.inputs[0].spec.shape, node.op.axes)


def _relation(node: Node, operand: Node) -> Relation:
    op, shape = node.op, node.spec.shape
    if isinstance(op, Reshape | Reduce):  # a reduction's loops run over its operand
        return ALIGNED
    if isinstance(op, Permute):
        moving = [axis for axis in op.order if operand.spec.shape[axis] != 1]
        return ALIGNED if moving == sorted(moving) else None
    if not isinstance(op, Elementwise | Cast | Copy | Expand):
        return None
    if operand.spec.numel == node.spec.numel:
        return ALIGNED
    sizes = (1,) * (len(shape) - len(operand.spec.shape)) + operand.spec.shape
    return pattern_of(shape, [axis for axis, size in enumerate(sizes) if size == 1])
