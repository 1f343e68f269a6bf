"""Repeats a function's ops without its Python, for as long as what it depends on stays the same."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from singe._engine import program
from singe._engine.dispatch import apply_all, value_of
from singe._engine.handle import Handle, wrap
from singe._engine.modes import modes
from singe._engine.turns import Number, Turn, write_to
from singe._engine.value import Value
from singe._types import dtypes
from singe._types.spec import Spec


class Recall:
    """For a function of singe's own that only writes to tensors, with no gradients and no draws."""

    def __init__(self) -> None:
        self._last: _Recording | None = None

    def __call__(self, function: Callable[[], object], state: Sequence[object]) -> None:
        """Do what `function` does. `state` has all that it reads, in Python or as a tensor.

        Its Python runs again if any of that is another object. A tensor may have a new value.
        """
        state = [*state, program.settings, dtypes.default_float, *(modes.autocast or {}).values()]
        last = self._last
        recording = last if last and last.fits(state) else _Recording(function, state)
        self._last = recording if recording.reads_only_state else None
        recording.run()


class _Recording:
    """It holds tensors and not their values, which it would keep from being freed or written."""

    def __init__(self, function: Callable[[], object], state: Sequence[object]) -> None:
        self._state = state
        self._tensors = [each for each in state if isinstance(each, Handle)]
        self._outline = _outline(self._tensors)
        holders = {value_of(each): each for each in self._tensors}

        def body() -> list[Any]:
            function()
            return []

        turn = Turn()
        turn.run(body)
        tape = turn.tape
        self._writes = {owner: tape.slot_of(new) for owner, (_, new) in turn.written.items()}
        self._reads = {~n: holders.get(value, wrap(value)) for n, value in enumerate(tape.inputs)}
        self._entries = {slot: e for slot, e in tape.entries_by_slot().items() if e.position == 0}
        self.reads_only_state = all(value in holders for value in tape.inputs)
        tape.discard()

    def fits(self, state: Sequence[object]) -> bool:
        is_same = len(state) == len(self._state) and all(map(operator.is_, state, self._state))
        return is_same and _outline(self._tensors) == self._outline

    def run(self) -> None:
        known = dict(self._reads)
        for slot, (call, _, operands) in self._entries.items():
            given = [each.data if isinstance(each, Number) else known[each] for each in operands]
            known.update(enumerate(apply_all(call.op, given), slot))
        for owner, slot in self._writes.items():
            write_to(owner, known[slot]._value)


def _outline(tensors: Sequence[Handle]) -> list[tuple[Spec, int]]:
    """Each one's spec, and the first that has its value: a recording can't tell those apart."""
    firsts: dict[Value, int] = {}
    values = enumerate(map(value_of, tensors))
    return [(value.spec, firsts.setdefault(value, position)) for position, value in values]
