"""A closed tape: running its plan, and saving what can be saved if that fails."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from singe._engine import memory
from singe._engine.backend import Backend, Plan, Recurrence, blamed_entry
from singe._engine.faults import Undo, in_flight
from singe._engine.program import Program
from singe._engine.value import Data, Value
from singe._types.spec import Number


class Update(NamedTuple):
    """An optimizer's step on a tape."""

    entry: int  # its first
    serial: int  # by which an accelerator reports it
    undo: Undo  # puts back what the optimizer keeps in Python, such as its counts


class Notes:
    """What a tape remembers beside its program, in case the plan fails."""

    def __init__(self) -> None:
        self.lines: dict[int, str] = {}  # the user's, by entry
        self.overwritten: dict[int, int] = {}  # the result that each replaced
        self.updates: list[Update] = []


@dataclass
class Run:
    """With `saves_prefix`, a failure loses only the failing op and those after it."""

    backend: Backend
    program: Program
    inputs: list[Value]
    numbers: Sequence[Number]
    held: Sequence[Value]
    notes: Notes
    recurrence: Recurrence
    saves_prefix: bool

    def execute(self) -> None:
        """Give the held values their data. After Ctrl-C while it plans, it can be called again."""
        try:
            plan = self.backend.plan(self.program, self.recurrence)
        except Exception as error:
            self._recover(error)
            raise
        try:
            while memory.claim(self.inputs, plan.overwrites, self.backend):
                if (layouts := self.backend.layouts(self.inputs)) == self.program.layouts:
                    break
                self.program = self.program._replace(layouts=layouts)  # a view moved to a copy
                plan = self.backend.plan(self.program, self.recurrence)
            results = plan.run([value.data for value in self.inputs], self.numbers)
        except BaseException as error:
            self._recover(error)
            raise
        _deliver(plan, results, self.held)
        self._note_success(plan)

    @property
    def is_over(self) -> bool:
        return not self.held or self.held[0].tape is None

    def _note_success(self, plan: Plan) -> None:
        lines = self.notes.lines
        for entry in [*lines]:
            call = self.program.entries[entry][0]
            if call.takes_integers and not call.may_fail:
                call.may_fail = any(check.entry == entry for check in plan.index_checks)
            call.needs_line = call.may_fail
            if not call.may_fail:
                del lines[entry]
        if self.backend.device.is_accelerator:
            flight = in_flight(self.backend)
            if plan.index_checks:
                flight.note_run(plan, lines)
            for _, serial, undo in self.notes.updates:
                flight.note_update(serial, undo)

    # Failure

    def _recover(self, error: BaseException) -> None:
        """Leave things as if the blamed op had raised where it was recorded."""
        blamed = blamed_entry(error)
        self._name_the_line(error, blamed)
        for update in reversed(self.notes.updates):
            update.undo()
        stop = min([blamed or 0, *(update.entry for update in self.notes.updates)])
        self._keep_prefix(stop if self.saves_prefix else 0)

    def _name_the_line(self, error: BaseException, blamed: int | None) -> None:
        lines, entries = self.notes.lines, self.program.entries
        if blamed is not None and blamed in lines:
            name = entries[blamed][0].op.name
            _extend_message(error, f"It failed at {name}, recorded at {lines[blamed]}")
        elif blamed is not None and (call := entries[blamed][0]).line:
            _extend_message(error, f"It failed at {call.op.name}, first recorded at {call.line}")
        elif self.saves_prefix and 0 in lines:
            _extend_message(error, f"It failed in the ops recorded since {lines[0]}")

    def _keep_prefix(self, stop: int) -> None:
        """Run the entries before `stop`. A tensor that a later one wrote gets its value back."""
        program = self.program
        computed = sum(len(call.outputs) for call, *_ in program.entries[:stop])
        sources = [self._source(*pair, computed) for pair in zip(program.held, program.writes)]
        wanted = sorted({slot for slot in sources if slot is not None and slot >= 0})
        try:
            found = dict(zip(wanted, self._results_of_prefix(stop, wanted)))
        except Exception as error:
            return self._keep_prefix(min(blamed_entry(error) or 0, stop - 1))
        for value, slot in zip(self.held, sources):
            value.tape = None
            if slot is not None:
                source = found[slot] if slot >= 0 else self.inputs[~slot]
                value.data = source.data
                source.share_memory_with(value)

    def _source(self, slot: int, replaced_input: int | None, computed: int) -> int | None:
        """The latest result among the first `computed`, or else the input, that a tensor held."""
        while slot >= computed:
            if slot not in self.notes.overwritten:
                return replaced_input
            slot = self.notes.overwritten[slot]
        return slot

    def _results_of_prefix(self, stop: int, wanted: list[int]) -> list[Value]:
        if not wanted:
            return []
        entries = self.program.entries[:stop]
        specs = [spec for call, *_ in entries for spec in call.outputs]
        operands = [slot for _, *slots in entries for slot in slots]
        read = len({slot for slot in operands if slot is not None and slot < 0})
        prefix = self.program._replace(
            entries=entries,
            layouts=self.program.layouts[:read],
            held=tuple(wanted),
            writes=(None,) * len(wanted),
        )
        plan = self.backend.plan(prefix, Recurrence.UNKNOWN)
        values = [Value(specs[slot], None) for slot in wanted]
        arrays = [value.data for value in self.inputs[:read]]
        _deliver(plan, plan.run(arrays, self.numbers[: operands.count(None)]), values)
        return values


def _deliver(plan: Plan, results: Sequence[Data], values: Sequence[Value]) -> None:
    for value, data in zip(values, results):
        value.data, value.tape = data, None
    for first, second in plan.shared_results:
        values[first].share_memory_with(values[second])


def _extend_message(error: BaseException, sentence: str) -> None:
    """A note would do, but programs that log `str(error)` would lose it."""
    if len(error.args) == 1 and isinstance(error.args[0], str):
        error.args = (f"{error.args[0]}\n{sentence}",)
    else:
        error.add_note(sentence)
