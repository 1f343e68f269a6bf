"""Reverse-mode autodiff over the steps that ops left behind."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import singe
from singe._engine.aliasing import overwrite
from singe._engine.dispatch import evaluate, wrap
from singe._engine.history import Edge, Leaf, Origin, Step
from singe._engine.modes import modes, switched
from singe._engine.op import Op
from singe._engine.value import Spec, Value
from singe._jit.tape import tapes_lock

if TYPE_CHECKING:
    from singe import Tensor

Seeds = Sequence[tuple[Edge, "Tensor"]]


def gradients(
    seeds: Seeds,
    targets: Collection[Edge] | None = None,
    *,
    retain_graph: bool = False,
    create_graph: bool = False,
) -> dict[Edge, Tensor]:
    """New handles to the gradients that flow from `seeds` to each target (None: to every leaf)."""
    if modes.tapes and not create_graph:
        with tapes_lock:  # the entry names others, so it must land on their tape
            found = _as_one_entry(seeds, targets, retain_graph)
        if found is not None:
            return found
    with switched(grad=create_graph, autocast=None):
        origins = _upstream(edge for edge, _ in seeds)
        if targets is None:
            targets = [(origin, 0) for origin in origins if isinstance(origin, Leaf)]
        origins, steps = _leading_to(targets, origins)
        if any(step.inputs is None for step in steps):
            raise RuntimeError(
                "backward ran through this graph before, and freed its saved values; "
                "pass retain_graph=True the first time"
            )
        return _propagate(seeds, targets, origins, steps, release=not retain_graph)


def accumulate(tensor: Tensor, grad: Tensor) -> None:
    """Add to `tensor.grad`, which may become the very handle `grad`."""
    held = tensor._grad
    if held is None:
        tensor._grad = grad
    elif grad._edge is not None:
        tensor._grad = held + grad
    else:
        with switched(grad=False):
            overwrite(held, held + grad)


def fresh_handle(tensor: Tensor) -> Tensor:
    """The same value and history, but none of the tensor's later writes."""
    return wrap(tensor._current(), tensor._edge)


def _upstream(edges: Iterable[Edge]) -> list[Origin]:
    """All that `edges` lead to, latest first."""
    seen = dict.fromkeys(origin for origin, _ in edges)
    origins = list(seen)
    for origin in origins:
        for edge in origin.edges:
            if edge is not None and edge[0] not in seen:
                seen[edge[0]] = None
                origins.append(edge[0])
    return sorted(origins, key=_latest_first)


def _latest_first(origin: Origin) -> int:
    return -origin.time


def _leading_to(
    targets: Collection[Edge], origins: list[Origin]
) -> tuple[list[Origin], list[Step]]:
    """The origins that a target's gradient passes, and the steps among them that have to run."""
    passed = {origin for origin, _ in targets}
    steps = []
    for origin in reversed(origins):
        if isinstance(origin, Step) and any(edge and edge[0] in passed for edge in origin.edges):
            passed.add(origin)
            steps.append(origin)
    return [origin for origin in origins if origin in passed], steps[::-1]


def _propagate(
    seeds: Seeds,
    targets: Collection[Edge],
    origins: Sequence[Origin],
    steps: Collection[Step],
    release: bool,
) -> dict[Edge, Tensor]:
    passed, running, wanted = set(origins), set(steps), set(targets)
    pending: dict[Origin, dict[int, Tensor]] = {}
    found = {}

    def send(edge: Edge, grad: Tensor) -> None:
        origin, position = edge
        grads = pending.setdefault(origin, {})
        grad = _fitted(grad, origin.spec(position))
        grads[position] = grads[position] + grad if position in grads else grad

    for edge, seed in seeds:
        send(edge, seed)
    for origin in origins:
        grads = pending.pop(origin, {})
        for position in grads:
            for hook in list((origin.hooks or {}).get(position, {}).values()):
                replaced = hook(grads[position])
                grads[position] = grads[position] if replaced is None else replaced
            if (origin, position) in wanted:
                found[origin, position] = fresh_handle(grads[position])
        if grads and isinstance(origin, Step) and origin in running:
            needed = [edge is not None and edge[0] in passed for edge in origin.edges]
            results = _step_gradients(origin, needed, grads)
            for onward, is_needed, result in zip(origin.edges, needed, results, strict=True):
                if onward and is_needed and result is not None:
                    send(onward, result)
            if release:
                origin.release()
    return found


def _step_gradients(
    step: Step, needed: Sequence[bool], grads: dict[int, Tensor]
) -> Sequence[Tensor | None]:
    call, saved = step.call, iter(step.inputs or ())
    inputs = [
        wrap(next(saved) if is_saved else Value(spec, None), edge)
        for spec, edge, is_saved in zip(call.inputs, step.edges, call.saves_inputs)
    ]
    values = step.outputs or [Value(spec, None) for spec in call.outputs]
    outputs = [wrap(value) for value in values]
    for position in call.differentiable:
        outputs[position]._edge = (step, position)
    filled = [
        grads[position] if position in grads else singe.zeros_like(output)
        for position, output in enumerate(outputs)
    ]
    return call.op.gradients(needed, filled, outputs, inputs)


def _fitted(grad: Tensor, spec: Spec) -> Tensor:
    """Undo the broadcasting and promotion that an operand went through."""
    if grad._value.spec is spec:
        return grad
    if grad.is_complex() and grad.dtype != spec.dtype:
        grad = singe.real(grad)
    return grad.sum_to_size(spec.shape).to(spec.dtype)


# An edge by position: the slot of a result on the tape, or ~n for leaf n.
Link = int | None


def _as_one_entry(
    seeds: Seeds, targets: Collection[Edge] | None, retain_graph: bool
) -> dict[Edge, Tensor] | None:
    """Record backward as one entry if it is a pure function of the open tape; otherwise None."""
    tape = modes.tapes.get(seeds[0][1]._spec.device) if modes.tapes and seeds else None
    if tape is None or tape.is_flushed:
        return None
    steps: list[Step] = []
    ends: list[Edge] = []
    links: dict[Origin, int] = {}  # to the first result of each
    fans: list[Sequence[Edge | None]] = [[edge for edge, _ in seeds]]
    outline = []
    for edges in fans:
        row: list[Link] = []
        for edge in edges:
            if edge is None:
                row.append(None)
                continue
            origin, position = edge
            if origin not in links:
                if origin.hooks:
                    return None
                if not isinstance(origin, Step):
                    links[origin] = ~len(ends)
                    ends.append(edge)
                elif origin.tape is tape and origin.inputs is not None:
                    links[origin] = origin.slot
                    steps.append(origin)
                    fans.append(origin.edges)
                else:
                    return None
            row.append(links[origin] + position)
        outline.append(tuple(row))
    slots = tuple([step.slot for step in steps])
    if targets is not None:
        reached = {edge for edges in fans for edge in edges}
        ends = [edge for edge in dict.fromkeys(targets) if edge in reached]
        steps = _leading_to(ends, sorted(steps, key=_latest_first))[1]
    if not ends:
        return None
    specs = {links[origin] + position: origin.spec(position) for origin, position in ends}
    op = Backward(Wiring(slots, tuple(outline), tuple(specs)), tuple(specs.values()))
    *_, results = evaluate(op, [seed for _, seed in seeds])
    if not retain_graph:
        for step in steps:
            step.release()
    return {edge: wrap(value) for edge, value in zip(ends, results)}


class Wiring(NamedTuple):
    """The graph that backward runs through, by position."""

    slots: tuple[int, ...]  # of the steps
    outline: tuple[tuple[Link, ...], ...]  # where the seeds go, and then each step's gradients
    ends: tuple[int, ...]  # the targets


@dataclass(frozen=True)
class Backward(Op):
    """A whole backward pass as one entry on the tape, which is expanded when a plan is built."""

    wiring: Wiring
    specs: tuple[Spec, ...]  # of the targets
    is_composite = True

    def infer(self, *seeds: Spec) -> tuple[Spec, ...]:
        return self.specs

    def decompose(self, *seeds: Tensor) -> list[Tensor]:
        assert modes.graph is not None
        modes.graph.start_backward()
        slots, outline, ends = self.wiring
        blanks = [wrap(Value(spec, None)) for spec in self.specs]
        edges: dict[Link, Edge] = {n: (Leaf(blank), 0) for n, blank in zip(ends, blanks)}
        for slot, links in sorted(zip(slots, outline[1:])):
            call, inputs, outputs = modes.graph.entries[slot]
            step = Step(call, [edges.get(link) for link in links], inputs, outputs)
            edges.update({slot + position: (step, position) for position in range(len(outputs))})
        sources = [(edges[n], seed) for n, seed in zip(outline[0], seeds) if n in edges]
        targets = [edges[link] for link in ends]
        found = gradients(sources, targets)
        return [
            found[edge] if edge in found else singe.zeros_like(blank)
            for edge, blank in zip(targets, blanks)
        ]
