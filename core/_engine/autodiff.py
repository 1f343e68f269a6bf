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
    """The gradients that flow from `seeds` to each target that they reach (None: to every leaf)."""
    with switched(grad=create_graph, autocast=None):
        if modes.tapes and not create_graph:
            with tapes_lock:  # the entry names others, so it must land on their tape
                found = _as_one_entry(seeds, targets, retain_graph)
            if found is not None:
                return found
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
    call, saved = step.call, iter(step.inputs or ())
    inputs = [
        wrap(next(saved) if is_saved else Value(spec, None), edge)
        for spec, edge, is_saved in zip(call.inputs, step.edges, call.saves_inputs)
    ]
    values = step.outputs or [Value(spec, None) for spec in call.outputs]
    outputs = [
        wrap(value, (step, position) if position in call.differentiable else None)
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


Link = tuple[int, int] | None  # an edge by position: the origin's number, and which of its results


def _as_one_entry(
    seeds: Seeds, targets: Collection[Edge] | None, retain_graph: bool
) -> dict[Edge, Tensor] | None:
    """Record backward as one entry if it is a pure function of the open tape; otherwise None."""
    tape = modes.tapes.get(seeds[0][1].device) if modes.tapes and seeds else None
    if tape is None or tape.is_flushed:
        return None
    root = Origin()
    root.edges, root.hooks = [edge for edge, _ in seeds], None
    origins, leaves = [root], []
    numbers: dict[Origin, int] = {}
    outline: list[tuple[Any, ...]] = []
    for origin in origins:
        if origin.hooks:
            return None
        if type(origin) is Leaf:
            leaves.append((origin, 0))
            outline.append(())
            continue
        if type(origin) is Step and (origin.tape is not tape or origin.inputs is None):
            return None
        links: list[Any] = [origin.entry]
        for edge in origin.edges:
            if edge is None:
                links.append(None)
                continue
            links.append((number := numbers.setdefault(edge[0], len(origins)), edge[1]))
            if number == len(origins):
                origins.append(edge[0])
        outline.append(tuple(links))
    found: list[Edge] = leaves  # type: ignore[assignment]
    if targets is not None:
        reached = {edge for origin in origins for edge in origin.edges}
        found = [edge for edge in dict.fromkeys(targets) if edge in reached]
        origins = [*_leading_to(found, sorted(origins[1:], key=_latest_first))[1]]
    if not found:
        return None
    ends = tuple([(numbers[origin], position, origin.spec(position)) for origin, position in found])
    results = apply_all(Backward(tuple(outline), ends), [seed for _, seed in seeds])
    if not retain_graph:
        for origin in origins:
            origin.release()
    return dict(zip(found, results))


@dataclass(frozen=True)
class Backward(Op):
    """A whole backward pass as one entry on the tape, which is expanded when a plan is built.

    `outline` has, for each origin, its entry on the tape and then its links, or nothing for a leaf.
    The links of origin 0 lead to where the seeds go.
    """

    outline: tuple[tuple[Any, ...], ...]
    ends: tuple[tuple[int, int, Spec], ...]  # the link to each target, and its spec
    is_composite = True

    def infer(self, *seeds: Spec) -> tuple[Spec, ...]:
        return tuple(spec for *_, spec in self.ends)

    def decompose(self, *seeds: Tensor) -> list[Tensor]:
        assert modes.graph is not None
        modes.graph.start_backward()
        blanks = [wrap(Value(spec, None)) for spec in self.infer()]
        edges: dict[Link, Edge] = {
            end[:2]: (Leaf(blank), 0) for end, blank in zip(self.ends, blanks)
        }
        steps = sorted((row, number) for number, row in enumerate(self.outline) if row)
        for (entry, *links), number in steps[1:]:
            call, inputs, outputs = modes.graph.entries[entry]
            step = Step(call, [edges.get(link) for link in links], inputs, outputs)
            edges.update({(number, position): (step, position) for position in range(len(outputs))})
        sources = [(edges[n], seed) for n, seed in zip(self.outline[0][1:], seeds) if n in edges]
        targets = [edges[end[:2]] for end in self.ends]
        found = gradients(sources, targets)
        return [
            found[edge] if edge in found else singe.zeros_like(blank)
            for edge, blank in zip(targets, blanks)
        ]
