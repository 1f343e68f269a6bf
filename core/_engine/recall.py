"""Repeats a function's ops without its Python, for as long as what it depends on stays the same."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from singe._engine import program
from singe._engine.dispatch import apply_all, value_of
from singe._engine.handle import Handle, wrap
from singe._engine.modes import modes
from singe._engine.turns import Number, Turn, write_to
from singe._engine.value import Value
from singe._types import dtypes


class Recall:
    """For a function of singe's own that only writes to tensors, with no gradients and no draws."""

    def __init__(self) -> None:
        self._last: tuple[_Conditions, _Recording] | None = None

    def __call__(self, function: Callable[[], object], state: Sequence[object]) -> None:
        """Do what `function` does. `state` has all that it reads, in Python or as a tensor.

        Its Python runs again if any of that is another object. A tensor may have a new value.
        """
        tensors = [each for each in state if isinstance(each, Handle)]
        conditions = _Conditions(state, tensors)
        if self._last and self._last[0].match(conditions):
            recording = self._last[1]
        else:
            recording = _Recording(function, tensors)
            self._last = None if recording.unlisted else (conditions, recording)
        recording.run(tensors)


class _Conditions:
    """All that a recording depends on. It keeps no tensor or value alive."""

    def __init__(self, state: Sequence[object], tensors: Sequence[Handle]) -> None:
        self._objects = [weakref.ref(x) if isinstance(x, Handle) else x for x in state]
        # A recording can't tell apart tensors that have one value, so each names the first such.
        firsts: dict[Value, int] = {}
        values = enumerate(map(value_of, tensors))
        outline = [(value.spec, firsts.setdefault(value, n)) for n, value in values]
        self._rest = len(state), outline, program.settings, dtypes.default_float, modes.autocast

    def match(self, other: _Conditions) -> bool:
        return self._rest == other._rest and all(map(operator.is_, self._objects, other._objects))


class _Recording:
    """`unlisted` has the inputs that none of the tensors held, by slot."""

    def __init__(self, function: Callable[[], object], tensors: Sequence[Handle]) -> None:
        def body() -> list[Any]:
            function()
            return []

        positions = {value_of(each): position for position, each in enumerate(tensors)}
        turn = Turn()
        turn.run(body)
        tape = turn.tape
        self._writes = {owner: tape.slot_of(new) for owner, (_, new) in turn.written.items()}
        self._entries = {slot: e for slot, e in tape.entries_by_slot().items() if e.position == 0}
        inputs = {~number: value for number, value in enumerate(tape.inputs)}
        self._reads = {slot: positions[x] for slot, x in inputs.items() if x in positions}
        self.unlisted = {slot: wrap(x) for slot, x in inputs.items() if x not in positions}
        tape.discard()

    def run(self, tensors: Sequence[Handle]) -> None:
        known = {slot: tensors[position] for slot, position in self._reads.items()} | self.unlisted
        for slot, (call, _, operands) in self._entries.items():
            given = [each.data if isinstance(each, Number) else known[each] for each in operands]
            known.update(enumerate(apply_all(call.op, given), slot))
        for owner, slot in self._writes.items():
            write_to(owner, known[slot]._value)
