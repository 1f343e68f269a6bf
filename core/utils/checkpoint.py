"""Activation checkpointing: a region forgets what it saved for backward, and runs again for it.

The region's steps stay in the graph, so hooks, shared weights and second derivatives work as ever.
Only their saved values go. The first gradient to reach one of the steps brings them all back.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from singe._engine.aliasing import edge_of
from singe._engine.dispatch import apply, fresh_handle, value_of
from singe._engine.handle import wrap
from singe._engine.history import Leaf, Origin, Step, _clock
from singe._engine.jit import jit
from singe._engine.modes import modes, switched
from singe._engine.op import Call
from singe._engine.recorders import Recorder
from singe._ops.hooks import RemovableHandle
from singe._ops.random import get_rng_state, set_rng_state
from singe._primitives.base import Array, Fusible
from singe._primitives.emitting import Body, Node
from singe._primitives.static import static
from singe._tensor import Tensor
from singe._types.index import Indices
from singe._types.spec import Spec

__all__ = ["checkpoint", "checkpoint_sequential"]
__dir__ = __all__.copy  # so that dir() leaves out imports and helpers

Result = TypeVar("Result")


def checkpoint(
    function: Callable[..., Result],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Result:
    """`function(*args, **kwargs)`, which keeps only its arguments and runs again in backward.

    The second run has the first one's random numbers and autocast, and must do the same ops.
    `use_reentrant` changes nothing: what either of PyTorch's variants allows works here.
    """
    if not modes.grad:
        return function(*args, **kwargs)
    region = _Region(function, (args, kwargs), preserve_rng_state)
    output, origins = _run(function, args, kwargs)
    region.take_over(origins)
    return output


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Run `functions` in turn, as `segments` parts. All but the last part are checkpointed."""
    layers = list(functions)
    if not 1 <= segments <= len(layers):
        raise ValueError(f"{len(layers)} layers can't be cut into {segments} segments")

    def run(part: list[Callable[[Any], Any]], x: Any) -> Any:
        return functools.reduce(lambda value, layer: layer(value), part, x)

    size = len(layers) // segments
    for start in range(0, size * (segments - 1), size):
        segment = functools.partial(run, layers[start : start + size])
        input = checkpoint(segment, input, preserve_rng_state=preserve_rng_state)
    return run(layers[size * (segments - 1) :], input)


class _Region:
    """All that a second run needs. It holds no step of the region, since they hold it."""

    def __init__(self, function: Callable[..., Any], arguments: Any, keeps_rng: bool) -> None:
        self.function = function
        self.arguments = _mapped(fresh_handle, arguments)
        self.rng_state = get_rng_state() if keeps_rng else None
        self.autocast, self.is_jitted = modes.autocast, modes.recorder.is_jitted
        self.gaps: list[tuple[Call, list[Any], list[Any]]] = []

    def take_over(self, origins: list[Origin]) -> None:
        """Empty the steps, and keep their empty containers to fill."""
        leaves = (each.tensor() for each in origins if isinstance(each, Leaf))
        self.leaves = [(leaf, value_of(leaf)) for leaf in leaves if leaf is not None]
        for step in _savers(origins):
            step.inputs, step.outputs, step.hooks = [], [], step.hooks or {}
            self.gaps.append((step.call, step.inputs, step.outputs))
            for position in range(len(step.call.outputs)):
                RemovableHandle(step.hooks.setdefault(position, {}), self.on_gradient)

    def on_gradient(self, grad: Tensor) -> None:
        if not self.gaps:
            return
        if any(value_of(leaf) is not value for leaf, value in self.leaves):
            raise RuntimeError(
                "a parameter of a checkpointed region changed before backward, so the region can't "
                "run again; call backward before the optimizer's step"
            )
        # Eager and jitted runs leave different steps, so the second run is of the first one's kind.
        is_same_kind = modes.recorder.is_jitted <= self.is_jitted
        recorder = modes.recorder if is_same_kind else Recorder()
        modes_of_forward = switched(grad=True, autocast=self.autocast, recorder=recorder)
        with modes_of_forward, _drawing(self.rng_state):
            (jit(self._refill) if self.is_jitted else self._refill)()
        vars(self).update(gaps=[], leaves=[], arguments=None, function=None)

    def _refill(self) -> None:
        steps = _savers(_run(self.function, *_mapped(_unrelated, self.arguments))[1])
        if [repr(step.call) for step in steps] != [repr(call) for call, _, _ in self.gaps]:
            raise RuntimeError(
                "a checkpointed region ran other ops in backward than in forward; it must not "
                "depend on state that changes between them, such as train() and eval() or a cache"
            )
        for step, (_, inputs, outputs) in zip(steps, self.gaps):
            inputs.extend(step.inputs or ())
            outputs.extend(step.outputs or ())


def _run(function: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Any, list[Origin]]:
    """The output, and the steps that the call left behind it with the leaves that they read."""
    start = next(_clock)
    output = function(*args, **kwargs)
    pending = [edge_of(tensor) for tensor in _tensors_in(output)]
    found: set[Origin] = set()
    while pending:
        edge = pending.pop()
        if edge and edge[0] not in found and (edge[0].time > start or isinstance(edge[0], Leaf)):
            found.add(edge[0])
            pending += edge[0].edges
    return output, sorted(found, key=lambda origin: origin.time)


def _savers(origins: list[Origin]) -> list[Step]:
    return [each for each in origins if isinstance(each, Step) and (each.inputs or each.outputs)]


@contextlib.contextmanager
def _drawing(rng_state: Tensor | None) -> Iterator[None]:
    """Draw random numbers from `rng_state`, if there is one, and leave the stream as it was."""
    current = get_rng_state()
    set_rng_state(current if rng_state is None else rng_state)
    try:
        yield
    finally:
        set_rng_state(current)


def _unrelated(tensor: Tensor) -> Tensor:
    """An equal tensor that neither autodiff nor the planner can trace to `tensor`."""
    result = wrap(tensor._value)
    if modes.recorder.keeps(tensor.device):
        result = apply(Barrier(), result)
    return result.requires_grad_().clone() if tensor._edge else result


@static
class Barrier(Fusible):
    """The identity. A plan merges repeated work, and would keep the first run's values."""

    cost = 0

    def infer(self, x: Spec) -> Spec:
        return x

    def compute(self, call: Call, x: Array) -> Array:
        return x

    def emit(self, body: Body, node: Node, at: Indices) -> str:
        return body.read(node.inputs[0], at)


def _mapped(function: Callable[[Tensor], Tensor], item: Any) -> Any:
    if type(item) in (list, tuple):
        return type(item)(_mapped(function, each) for each in item)
    if type(item) is dict:
        return {key: _mapped(function, each) for key, each in item.items()}
    return function(item) if isinstance(item, Tensor) else item


def _tensors_in(item: Any) -> Iterator[Tensor]:
    if isinstance(item, Tensor):
        yield item
    elif isinstance(item, list | tuple | Mapping):
        for each in item.values() if isinstance(item, Mapping) else item:
            yield from _tensors_in(each)
    elif dataclasses.is_dataclass(item):
        yield from _tensors_in([getattr(item, field.name) for field in dataclasses.fields(item)])
