"""Reverse-mode autodiff over the steps that ops left behind."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import singe
from singe._engine.aliasing import overwrite
from singe._engine.dispatch import apply_all, wrap
from singe._engine.history import Edge, Leaf, Origin, Step
from singe._engine.modes import modes, switched
from singe._engine.op import Op
from singe._engine.value import Spec, Value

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
    """The gradients that flow from `seeds` to each target that they reach (None: to every leaf)."""
    origins = _upstream(edge for edge, _ in seeds)
    if targets is None:
        targets = [(origin, 0) for origin in origins if type(origin) is Leaf]
        steps = [origin for origin in origins if type(origin) is Step]
    else:
        origins, steps = _leading_to(targets, origins)
    if any(step.inputs is None for step in steps):
        raise RuntimeError(
            "backward ran through this graph before, and freed its saved values; "
            "pass retain_graph=True the first time"
        )
    with switched(grad=create_graph, autocast=None):
        if not create_graph and _is_one_entry(origins, steps):
            found = Backward.record(seeds, targets, steps)
        else:
            found = _propagate(seeds, targets, origins, steps, release=not retain_graph)
    if not retain_graph:
        for step in steps:
            step.release()
    return found


def accumulate(tensor: Tensor, grad: Tensor) -> None:
    """Add to `tensor.grad`."""
    held = tensor._grad
    if held is None:
        tensor._grad = wrap(grad._current(), grad._edge)
    elif grad._edge is not None:
        tensor._grad = held + grad
    else:
        with switched(grad=False):
            overwrite(held, held + grad)


def _upstream(edges: Iterable[Edge]) -> list[Origin]:
    """All that `edges` lead to, latest first."""
    seen = dict.fromkeys(origin for origin, _ in edges)
    origins = list(seen)
    for origin in origins:
        for edge in origin.edges:
            if edge is not None and edge[0] not in seen:
                seen[edge[0]] = None
                origins.append(edge[0])
    return sorted(origins, key=lambda origin: origin.time, reverse=True)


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
                found[origin, position] = grads[position]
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
    call, saved = step.call, step.inputs or {}
    inputs = [
        wrap(saved.get(position) or Value(spec, None), edge)
        for position, (spec, edge) in enumerate(zip(call.inputs, step.edges))
    ]
    values = step.outputs or [Value(spec, None) for spec in call.outputs]
    outputs = [
        wrap(value, (step, position) if call.differentiable[position] else None)
        for position, value in enumerate(values)
    ]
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


def _is_one_entry(origins: Sequence[Origin], steps: Sequence[Step]) -> bool:
    """Whether backward is a pure function of what is on the open tape."""
    tape = steps[0].tape if steps else None
    return (
        tape is not None
        and modes.graph is None
        and (modes.tapes or {}).get(tape.device) is tape
        and not tape.is_flushed
        and all(step.tape is tape for step in steps)
        and not any(origin.hooks for origin in origins)
    )


Link = tuple[int, int]  # an edge by position: the origin's number, and which of its results


@dataclass(frozen=True)
class Backward(Op):
    """A whole backward pass as one entry on the tape, which is expanded when a plan is built.

    Origins are numbered: first the steps, latest first, then the targets that are not steps.
    """

    steps: tuple[tuple[int, tuple[Link | None, ...]], ...]  # each one's tape entry and edges
    seeds: tuple[Link | None, ...]
    targets: tuple[Link, ...]
    specs: tuple[Spec, ...]
    is_composite = True

    @staticmethod
    def record(seeds: Seeds, targets: Collection[Edge], steps: list[Step]) -> dict[Edge, Tensor]:
        numbers: dict[Origin, int] = {step: number for number, step in enumerate(steps)}
        reached = {edge for step in steps for edge in step.edges} | {edge for edge, _ in seeds}
        found = [edge for edge in dict.fromkeys(targets) if edge in reached]
        if not found:
            return {}
        for origin, _ in found:
            numbers.setdefault(origin, len(numbers))

        def links(edges: Iterable[Edge | None]) -> tuple[Any, ...]:
            return tuple([(numbers[e[0]], e[1]) if e and e[0] in numbers else None for e in edges])

        op = Backward(
            tuple([(step.entry, links(step.edges)) for step in steps]),
            links(edge for edge, _ in seeds),
            links(found),
            tuple([origin.spec(position) for origin, position in found]),
        )
        return dict(zip(found, apply_all(op, [seed for _, seed in seeds])))

    def infer(self, *seeds: Spec) -> tuple[Spec, ...]:
        return self.specs

    def decompose(self, *seeds: Tensor) -> list[Tensor]:
        assert modes.graph is not None
        modes.graph.start_backward()
        blanks = [wrap(Value(spec, None)) for spec in self.specs]
        edges: dict[Link | None, Edge] = {
            link: (Leaf(blank), 0) for link, blank in zip(self.targets, blanks)
        }
        for number, (entry, links) in reversed(list(enumerate(self.steps))):
            call, inputs, outputs = modes.graph.entries[entry]
            step = Step(call, [edges.get(link) for link in links], inputs, outputs)
            edges.update({(number, position): (step, position) for position in range(len(outputs))})
        targets = [edges[link] for link in self.targets]
        sources = [(edges[link], seed) for link, seed in zip(self.seeds, seeds) if link]
        found = gradients(sources, targets)
        return [
            found[edge] if edge in found else singe.zeros_like(blank)
            for edge, blank in zip(targets, blanks)
        ]
