"""A backward pass as one entry on the tape, where its steps allow that.

Recording each gradient op would take longer than recording the forward pass did. But the gradients
of the steps on the open tape are a pure function of that tape, so a plan can work them out. Only
the shape of the graph is recorded, with tape slots in place of steps.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from singe._engine.autodiff import Seeds, backpropagate, latest_first, leading_to, zeros_like
from singe._engine.dispatch import evaluate, value_of
from singe._engine.handle import wrap
from singe._engine.history import Edge, Leaf, Step
from singe._engine.modes import modes
from singe._engine.op import Op
from singe._engine.recorders import Expander
from singe._engine.tape import Tape, tapes_lock
from singe._engine.value import Value
from singe._types.spec import Spec

if TYPE_CHECKING:
    from singe._tensor import Tensor

# An edge by position: the slot of a result on the tape, or ~n for the nth edge that leaves it.
Link = int | None


def gradients(
    seeds: Seeds, targets: Collection[Edge] | None, *, retain_graph: bool, create_graph: bool
) -> dict[Edge, Tensor]:
    """`backpropagate`, with as few entries as it can."""
    found = None
    if seeds and not create_graph:
        for _, seed in seeds:
            if seed is not None:
                value_of(seed)  # which may record, and so end the tape
        origin, position = seeds[0][0]
        with tapes_lock:  # the entry names others, so it must land on their tape
            tape = modes.recorder.tapes.get(origin.spec(position).device)
            if tape is not None and tape.takes_backward():
                found = _record_as_one(tape, seeds, targets, retain_graph)
    if found is None:
        found = backpropagate(seeds, targets, retain_graph=retain_graph, create_graph=create_graph)
    elif targets is None and [origin for origin, _ in found if origin.edges or origin.hooks]:
        # The rest is older steps, and the hooks of leaves.
        found = backpropagate([*found.items()], retain_graph=retain_graph)
    if not (retain_graph or create_graph):
        modes.recorder.end_backward()
    return found


class _Walk:
    """The `steps` on a tape that some edges lead to, and the `exits` by which they leave it."""

    def __init__(self, tape: Tape, starts: Sequence[Edge]) -> None:
        self.steps: list[Step] = []
        self.exits: dict[Edge, int] = {}  # with their links
        self._seen: set[Step] = set()
        self.links: list[tuple[Link, ...]] = []  # of the starts, and then of each step's edges
        rows: list[Sequence[Edge | None]] = [starts]
        steps, exits, seen = self.steps, self.exits, self._seen
        for edges in rows:  # which grows as it is walked
            links: list[Link] = []
            for edge in edges:
                if edge is None:
                    links.append(None)
                elif type(step := edge[0]) is Step and step.tape is tape:
                    links.append(step.slot + edge[1])
                    if step not in seen:
                        seen.add(step)
                        steps.append(step)
                        rows.append(step.edges)
                else:
                    links.append(exits.setdefault(edge, ~len(exits)))
            self.links.append(tuple(links))

    def link_to(self, edge: Edge) -> Link:
        """None for an edge that the walk did not meet."""
        origin, position = edge
        if isinstance(origin, Step) and origin in self._seen:
            link = origin.slot + position
            return link if any(link in row for row in self.links) else None
        return self.exits.get(edge)

    def is_pure(self) -> bool:
        """Whether no step has a hook to call or has been freed, and no exit leads back."""
        if not self.steps or [step for step in self.steps if step.hooks or step.inputs is None]:
            return False
        onward = [origin.time for origin, _ in self.exits if origin.edges]
        return not onward or max(onward) < min(step.time for step in self.steps)


def _record_as_one(
    tape: Tape, seeds: Seeds, targets: Collection[Edge] | None, retain_graph: bool
) -> dict[Edge, Tensor] | None:
    """The gradients at the `targets`, or else where the tape ends. None if that takes more."""
    walk = _Walk(tape, [edge for edge, _ in seeds])
    if not walk.is_pure():
        return None
    ends, steps = walk.exits, walk.steps
    if targets is not None:
        if any(origin.edges or origin.hooks for origin, _ in walk.exits):
            return None
        ends = {edge: link for edge in targets if (link := walk.link_to(edge)) is not None}
        steps = leading_to(ends, sorted(steps, key=latest_first))[1]
    if not ends:
        return None
    wiring = Wiring(tuple([step.slot for step in walk.steps]), tuple(walk.links), (*ends.values(),))
    specs = tuple([origin.spec(position) for origin, position in ends])
    op = Backward(wiring, specs, tuple([seed is not None for _, seed in seeds]))
    results, _ = evaluate(op, [seed for _, seed in seeds if seed is not None], may_track=False)
    if not retain_graph:
        for step in steps:
            step.release()
    return {edge: wrap(result) for edge, result in zip(ends, results)}


class Wiring(NamedTuple):
    """The graph that backward runs through, by position."""

    slots: tuple[int, ...]  # of the steps
    links: tuple[tuple[Link, ...], ...]  # where the seeds go, and then each step's gradients
    ends: tuple[int, ...]  # the links whose gradients are wanted


@dataclass(unsafe_hash=True)
class Backward(Op):
    """From the seeds: the gradient at each end. It is expanded when a plan is built."""

    wiring: Wiring
    specs: tuple[Spec, ...]  # of the ends
    are_given: tuple[bool, ...]  # of the seeds; the others are ones
    is_composite = True

    def infer(self, *seeds: Spec) -> tuple[Spec, ...]:
        return self.specs

    def decompose(self, *operands: Tensor) -> list[Tensor]:
        graph, given = modes.recorder, iter(operands)
        seeds = [next(given) if is_given else None for is_given in self.are_given]
        assert isinstance(graph, Expander)
        graph.start_backward()
        slots, (seed_links, *step_links), ends = self.wiring
        blanks = [wrap(Value(spec, None)) for spec in self.specs]
        edges: dict[Link, Edge] = {link: (Leaf(blank), 0) for link, blank in zip(ends, blanks)}
        for slot, links in sorted(zip(slots, step_links)):
            call, inputs, outputs = graph.entry_at(slot)
            step = Step(call, [edges.get(link) for link in links], inputs, outputs)
            edges.update({slot + position: (step, position) for position in range(len(outputs))})
        sources = [(edges[link], seed) for link, seed in zip(seed_links, seeds) if link in edges]
        found = backpropagate(sources, [edges[link] for link in ends])
        return [
            found[edges[link]] if edges[link] in found else zeros_like(blank)
            for link, blank in zip(ends, blanks)
        ]
