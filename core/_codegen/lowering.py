"""Turns a fused group into a loop nest whose loops follow memory."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from singe._codegen.body import Access, Body, Statement
from singe._planner.fusion import Group, Pattern, pattern_of
from singe._planner.node import Node
from singe._planner.schedule import Place, Schedule
from singe._primitives.indexed import Scatter
from singe._primitives.reduce import SUM, Combiner, Reduce
from singe._primitives.updates import Update
from singe._types.dtypes import Dtype
from singe._types.index import Division, Index, Indices, Variable, flatten, unflatten
from singe._types.layout import row_major
from singe._types.symbols import always, is_multiple, log2, roughly

_CACHED_BYTES = 24 << 20  # of a target, that a GPU's cache holds beside what is merged into it
_SLAB_BYTES = 128  # of each row: one line of the cache
_FAVOURED_BYTES = 64  # what a favoured index weighs, against the bytes of a load


class Total(NamedTuple):
    """A running reduction, into which the variable `term` goes."""

    name: str
    dtype: Dtype
    combiner: Combiner
    term: str


@dataclass
class Phase:
    """A pass over the reduced loops, then what is computed once from its totals.

    The totals of `columns` run over the kept loops instead, and `after_columns` stores them.
    """

    inside: Body
    after: Body
    totals: list[Total] = field(default_factory=list)
    columns: list[Total] = field(default_factory=list)
    after_columns: Body = field(default_factory=lambda: Body({}))


@dataclass
class Nest:
    """Loops from outermost to innermost. Iterations of the `kept` ones are independent."""

    kept: list[Variable]
    reduced: list[Variable]
    phases: list[Phase]
    inner_is_kept: bool = True
    is_serial: bool = False  # the reduced loops must run in order, on one thread
    may_split: bool = True  # unless it adds up the totals of splits
    unrolled: list[Variable] = field(default_factory=list)  # innermost of all, in one thread

    @property
    def bodies(self) -> list[Body]:
        return [body for p in self.phases for body in (p.inside, p.after, p.after_columns)]

    @property
    def columns(self) -> list[Total]:
        return [total for phase in self.phases for total in phase.columns]

    @property
    def accesses(self) -> list[Access]:
        return [access for body in self.bodies for access in body.accesses()]

    @property
    def indices(self) -> list[Index]:
        others = (index for body in self.bodies for index in body.other_indices())
        return [*(access.address for access in self.accesses), *others]

    @property
    def inner(self) -> Variable | None:
        loops = self.kept if self.inner_is_kept else self.reduced
        return loops[-1] if loops else None

    @property
    def crossing(self) -> Variable | None:
        """The loop that would be innermost after a transpose."""
        others = (self.reduced or self.kept[:-1]) if self.inner_is_kept else self.kept
        return others[-1] if others else None


Builder = Callable[[Index, Index], list[Phase]]  # from an element's number, and its row's


def lower(group: Group, schedule: Schedule, is_serial: Callable[[Node], bool]) -> list[Nest]:
    """The nests that compute a group, in order. `is_serial` says which scatters avoid atomics."""
    places = {node: schedule.places[node] for node in group.reads}
    places |= {node: schedule.places[node] for node in schedule.graph.numbers}
    first = group.members[0]
    if isinstance(first.op, Update):
        return _lower_update(
            first, schedule, places, isinstance(first.op, Scatter) and is_serial(first)
        )

    def build(element: Index, row: Index) -> list[Phase]:
        return _phases(group, schedule, Body(places), element, row)

    nest = _fitted(group.pattern or ((group.size, False),), build)
    nest.inner_is_kept &= not group.chains
    return [nest]


def _phases(
    group: Group, schedule: Schedule, body: Body, element: Index, row: Index
) -> list[Phase]:
    phases = []
    for number in range(max(group.phase_of.values()) + 1):
        phases.append(phase := Phase(body.sibling(), body.sibling(), after_columns=body.sibling()))
        members = [node for node in group.members if group.phase_of[node] == number]
        for node in sorted(members, key=group.rows.__contains__):
            if node in group.columns:
                part, at = phase.after_columns, element % group.pattern[1][0]
            else:
                part, at = (phase.after, row) if node in group.rows else (phase.inside, element)
            indices = unflatten(at, node.spec.shape)
            if node in group.reductions or node in group.columns:
                total = _total(node, phase.inside, element)
                (phase.columns if node in group.columns else phase.totals).append(total)
                body.known[node] = part.rounded(node.spec.dtype, total.name)
            elif node in group.rows:
                body.known[node] = part.read(node, indices)
            if node in schedule.places:
                part.store(schedule.places[node], indices, part.read(node, indices))
    return phases


def _total(node: Node, body: Body, element: Index) -> Total:
    assert isinstance(node.op, Reduce)
    term = body.read(node.inputs[0], unflatten(element, node.inputs[0].spec.shape))
    return Total(next(body.names), node.spec.dtype, node.op.combiner, term)


def _lower_update(
    node: Node, schedule: Schedule, places: dict[Node, Place], is_serial: bool
) -> list[Nest]:
    """A copy of the base, unless the update takes over its memory; then the source, merged in."""
    op, target = node.op, schedule.places[node]
    assert isinstance(op, Update)
    base, source = node.inputs[0], op.source_of(node.inputs[1:])

    def fill(element: Index, row: Index) -> list[Phase]:
        body, at = Body(places), unflatten(element, node.spec.shape)
        body.store(target, at, body.read(base, at))
        return [Phase(body, body.sibling())]

    def merge(element: Index, row: Index) -> list[Phase]:
        body, at = Body(places), unflatten(element, source.spec.shape)
        address = flatten(op.target(body, node, at), *target.layout)
        value, combiner = body.read(source, at), op.combiner
        condition = op.has_target(body, node, at)
        if combiner is SUM and not is_serial:
            body.stores.append(
                Access(value, target, address, (condition or "true",), is_added=True)
            )
            return [Phase(body, body.sibling())]
        slot = "{memory}[{0}]"
        if is_serial:
            new = value if combiner is None else combiner.c.format(a=slot, b=value)
            if condition:  # GCC 12 loses a vector's store if its condition is the same in all lanes
                new = f"chosen({condition}, {new}, widen({slot}))"
            text = f"put({slot}, {new})" if combiner is None else f"{slot} = {new}"
        else:
            start = "put(" if combiner is None else f"atomic_{combiner.name}(&"
            text = f"if ({condition or 'true'}) {start}{slot}, {value})"
        body.lines.append(Statement("", "", text, [address], place=target))
        return [Phase(body, body.sibling())]

    pattern = pattern_of(
        source.spec.shape, [op.axis] if is_serial and isinstance(op, Scatter) else []
    )
    merging = _fitted(pattern, merge, is_serial)
    merging.inner_is_kept = True
    if op.combiner and not is_serial and source.rough_numel >= 2 * node.rough_numel:
        _by_slabs(merging, node)
    if places.get(base) is target:
        return [merging]
    return [_fitted(((node.spec.numel, False),), fill), merging]


def _by_slabs(nest: Nest, target: Node) -> None:
    """Merge a few columns of every row, and then the next few, so that those stay in the cache."""
    columns = nest.inner
    if columns is None or type(columns.size) is not int or target.rough_nbytes <= _CACHED_BYTES:
        return
    width = _SLAB_BYTES // target.spec.dtype.itemsize
    fits = target.rough_nbytes * width <= _CACHED_BYTES * columns.size
    if not fits or columns.size % width or any(i.stride(columns) is None for i in nest.indices):
        return
    slab, column = Variable("slab", columns.size // width), Variable(columns.name, width)
    nest.kept = [slab, *nest.kept[:-1], column]

    def within_slab(index: Index) -> Index:
        stride = index.terms.get(columns, 0)
        return index.renamed({columns: column}) + Index.of(slab) * (width * stride)

    for body in nest.bodies:
        body.rewrite(within_slab)


def _fitted(pattern: Pattern, build: Builder, is_serial: bool = False) -> Nest:
    """Split the loops until views need no division, order them by memory, and merge what can be."""
    factors = [[size] for size, _ in pattern]
    while True:
        numbers = itertools.count()
        loops = [[Variable(f"i{next(numbers)}", size) for size in sizes] for sizes in factors]
        runs = list(zip(loops, pattern))
        kept = [each for run, (_, is_reduced) in runs if not is_reduced for each in run]
        reduced = [each for run, (_, is_reduced) in runs if is_reduced for each in run]
        nest = Nest(kept, reduced, build(numbered(itertools.chain(*loops)), numbered(kept)))
        addresses = (access.address for access in nest.accesses)
        cuts = _cuts(addresses, [*kept, *reduced]) or _cuts(nest.indices, [*kept, *reduced])
        if not cuts:
            break
        factors = [
            [size for each in run for size in _split(each, cuts.get(each, ()))] for run in loops
        ]
    distance = _distances(nest)
    kept, reduced = ([each for each in variables if each.size > 1] for variables in (kept, reduced))
    kept.sort(key=lambda each: -distance[each])
    if not is_serial:  # there the last of several writes to a position wins
        reduced.sort(key=lambda each: -distance[each])
    nest.is_serial = is_serial
    nest.inner_is_kept = not reduced or (bool(kept) and distance[kept[-1]] < distance[reduced[-1]])
    nest.kept, nest.reduced = _merged(kept, nest), _merged(reduced, nest)
    return nest


def numbered(variables: Iterable[Variable]) -> Index:
    """The number of an iteration of nested loops."""
    loops = list(variables)
    indices: Indices = tuple(map(Index.of, loops))
    return flatten(indices, row_major(tuple(each.size for each in loops)).strides)


def _cuts(indices: Iterable[Index], loops: Sequence[Variable]) -> dict[Variable, set[int]]:
    """Inner sizes at which splitting a loop would remove a division."""
    cuts: dict[Variable, set[int]] = {}
    for atom in {atom for index in indices for atom in index.atoms() if isinstance(atom, Division)}:
        for variable, factor in atom.dividend.terms.items():
            if variable in loops and is_multiple(atom.divisor, factor):
                assert isinstance(variable, Variable)
                inner = atom.divisor // abs(factor)
                if is_multiple(variable.size, inner) and 1 < inner < variable.size:
                    cuts.setdefault(variable, set()).add(inner)
    return cuts


def _split(variable: Variable, cuts: Iterable[int]) -> list[int]:
    sizes, inner = [], 1
    for cut in sorted(cuts, key=roughly):
        if is_multiple(cut, inner):
            sizes.append(cut // inner)
            inner = cut
    return [variable.size // inner, *reversed(sizes)]


def _distances(nest: Nest) -> dict[Variable, float]:
    """How far each loop moves through memory: the mean of log strides, weighted by bytes."""
    loops = (*nest.kept, *nest.reduced)
    sums = {variable: [0.0, 0.0] for variable in loops}
    streams = [(access.address, access.place.spec.dtype.itemsize) for access in nest.accesses]
    streams += [(index, _FAVOURED_BYTES) for body in nest.bodies for index in body.favoured]
    for index, nbytes in streams:
        moving = [variable for variable in loops if variable in index.terms]
        weight = nbytes * math.prod(roughly(each.size) for each in moving)
        for variable in moving:
            sums[variable][0] += weight * log2(abs(roughly(index.terms[variable])))
            sums[variable][1] += weight
    return {each: total / weight if weight else math.inf for each, (total, weight) in sums.items()}


def _merged(loops: list[Variable], nest: Nest) -> list[Variable]:
    """Join neighbours that every index crosses as one loop, and rewrite the indices to match."""
    for position in reversed(range(len(loops) - 1)):
        outer, inner = loops[position : position + 2]
        strides = [(index.stride(outer), index.stride(inner)) for index in nest.indices]
        if all(
            small is not None
            and large is not None
            and always(operator.eq, large, small * inner.size)
            for large, small in strides
        ):
            joined = Variable(inner.name, outer.size * inner.size)
            loops[position : position + 2] = [joined]
            for body in nest.bodies:
                body.rewrite(lambda index: index.renamed({outer: None, inner: joined}))  # noqa: B023
    return loops
