"""Answers a question about integers, such as `if mask.all():`, without cutting the tape.

A step that is cut in two stores more, and only its second part is tuned at once. The host answers
if it knows the integers, which also spares waiting for the whole of the step before.
"""

from __future__ import annotations

import functools

import numpy as np

from singe._backends.cpu.calls import has_numpy_function
from singe._backends.cpu.interpreter import InterpretedPlan
from singe._backends.cuda.memory import DeviceArray, DeviceView
from singe._engine.backend import Recurrence
from singe._engine.op import Call
from singe._engine.program import Program
from singe._engine.run import Notes, Run
from singe._engine.tape import Tape, tapes_lock
from singe._engine.value import Value
from singe._planner.graph import Graph
from singe._primitives.base import Array
from singe._primitives.loop import Looping
from singe._primitives.sources import Full
from singe._types.spec import Spec

_MOST_BYTES = 1 << 20
_MOST_EXCERPTS = 64  # of a tape; for a loop that reads element after element, one cut costs less


def is_exact_and_small(spec: Spec) -> bool:
    return _is_exact(spec) and spec.nbytes <= _MOST_BYTES


def is_worth_foreseeing(value: Value) -> bool:
    """A branch's condition always is. Other values are, where a cut would come before backward."""
    is_flag = value.spec.dtype.kind == "b" and value.spec.numel == 1
    return isinstance(value.tape, Tape) and (is_flag or _should_stay_whole(value.tape))


def foreseen(value: Value) -> Array | None:
    """The value, if all that it comes from is known to the host."""
    tape = value.tape
    if not isinstance(tape, Tape):
        return None if value.data is None else _on_host(value)
    if not _is_exact(value.spec) or (excerpt := tape.excerpt(value, _is_for_the_host)) is None:
        return None
    program, inputs, numbers = excerpt
    arrays = list(map(_on_host, inputs))
    if any(array is None for array in arrays) or (plan := _plan(program)) is None:
        return None
    try:
        return np.array(plan.run(arrays, numbers)[0], order="C")
    except IndexError:  # which the GPU will meet too, and report with the user's line
        return None


def run_ahead(value: Value) -> Value:
    """A copy from a small plan of its own, if that spares a cut before backward. Else the value."""
    with tapes_lock:
        tape = value.tape
        if not (isinstance(tape, Tape) and _should_stay_whole(tape) and _is_exact(value.spec)):
            return value
        if (excerpt := tape.excerpt(value, _has_exact_results)) is None:
            return value
        program, inputs, numbers = excerpt
        if not _is_exact_throughout(program):
            return value
        backend, copy = tape.backend, Value(value.spec, None)
        if backend.plan(program, Recurrence.UNKNOWN).index_checks:
            return value  # only the tape can name the line of a bad index
        Run(backend, program, inputs, numbers, [copy], Notes(), Recurrence.UNKNOWN, False).execute()
        return copy


def _should_stay_whole(tape: Tape) -> bool:
    return tape.awaits_backward and tape.excerpt_count < _MOST_EXCERPTS


def _is_exact(spec: Spec) -> bool:
    """Floats could round differently in another plan."""
    return spec.dtype.kind in "bi"


def _has_exact_results(call: Call) -> bool:
    """A loop is left to its tape, for which its turn was recorded."""
    is_exact = isinstance(call.op, Full) or all(map(_is_exact, call.outputs))
    return is_exact and not isinstance(call.op, Looping)


@functools.lru_cache(maxsize=256)
def _is_exact_throughout(program: Program) -> bool:
    """With its inputs, and within its composites."""
    nodes = (node for node in Graph(program, has_numpy_function).nodes if not node.spec.is_number)
    return all(_has_exact_results(n.call) if n.op else _is_exact(n.spec) for n in nodes)


def _is_for_the_host(call: Call) -> bool:
    return _has_exact_results(call) and all(spec.nbytes <= _MOST_BYTES for spec in call.outputs)


def _on_host(value: Value) -> Array | None:
    array: DeviceArray | DeviceView = value.data
    owner, shift = (array.owner, array.shift) if isinstance(array, DeviceView) else (array, 0)
    if owner.uploaded is None or not value.spec.numel:
        return None
    dtype = value.spec.dtype.dtype
    strides = [stride * dtype.itemsize for stride in array.layout.strides]
    start = shift + array.layout.offset * dtype.itemsize
    return np.ndarray(value.spec.shape, dtype, owner.uploaded, start, strides)


@functools.lru_cache(maxsize=256)
def _plan(program: Program) -> InterpretedPlan | None:
    """None if one of its composites holds a call that is not for the host."""
    graph = Graph(program, has_numpy_function)
    calls = (node.call for node in graph.nodes if node.op and not node.spec.is_number)
    return InterpretedPlan(graph) if all(map(_is_for_the_host, calls)) else None
