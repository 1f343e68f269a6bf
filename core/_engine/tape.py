"""The flat record of ops that have been called and not yet computed."""

from __future__ import annotations

import itertools
import os
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from singe._engine import program
from singe._engine.backend import Recurrence, backend_of
from singe._engine.faults import Undo
from singe._engine.handle import Handle
from singe._engine.op import Call
from singe._engine.program import Entry, Program
from singe._engine.run import Notes, Run, Update
from singe._engine.value import Value
from singe._engine.weak import alive, are_held_elsewhere
from singe._types.device import Device

_new = object.__new__

# Any thread may read a pending value, and so flush a tape that another is adding to. With a lock
# for each tape, two threads that read each other's values could wait for ever.
tapes_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child must not start with another thread's flush half done
    os.register_at_fork(
        before=tapes_lock.acquire,
        after_in_parent=tapes_lock.release,
        after_in_child=tapes_lock.release,
    )


class Tape:
    """Ops on one device, in order. It is flushed once, and a new tape follows it."""

    awaits_backward = False  # whether autodiff is known to follow its ops
    excerpt_count = 0

    def __init__(
        self,
        device: Device,
        recurrence: Recurrence = Recurrence.SURE,
        recompute: bool = False,
        saves_prefix: bool = False,
    ) -> None:
        self.device, self.backend = device, backend_of(device)
        self.recurrence = recurrence
        self.is_closed = False
        self.entries: list[Entry] = []
        self.limit = sys.maxsize  # of entries, past which its recorder may end it
        self._views: list[weakref.ref[Handle]] = []
        self._settings, self._recompute = program.settings, recompute
        self._saves_prefix = saves_prefix
        self._inputs: dict[Value, int] = {}  # with their slots
        self._numbers: list[Any] = []
        self._results: list[Value] = []
        self._replaces: dict[int, int | None] = {}  # the input that each written result replaces
        self._update_ends: tuple[int, ...] = ()
        self._notes = Notes()
        self._run: Run | None = None

    def record(self, call: Call, values: Sequence[Value]) -> list[Value] | None:
        """The call's pending results, or None if a read on any thread has closed the tape."""
        with tapes_lock:
            if self.is_closed:
                return None
            try:
                entry: list[Any] = [call]
                inputs = self._inputs
                for value in values:
                    if value.tape is self:
                        entry.append(value.slot)
                    elif value.spec.is_number:
                        entry.append(None)
                        self._numbers.append(value.data)
                    else:
                        if value.data is None:
                            self._wait_for(value)
                        entry.append(inputs.setdefault(value, ~len(inputs)))
                results = self._results
                first = len(results)
                for spec in call.outputs:
                    value = _new(Value)  # a call of __init__ would double the time
                    value.spec, value.tape, value.slot = spec, self, len(results)
                    value.data = value.buffer = None
                    results.append(value)
                if (call.needs_line or (not first and self._saves_prefix)) and (
                    line := self._line(call)
                ):
                    call.line = self._notes.lines[len(self.entries)] = line
                self.entries.append(tuple(entry))
                return results[first:]
            except BaseException:
                self._drop_unfinished_entry()
                raise

    def record_routine(self, entry: Entry) -> Value | None:
        """A quicker `record`, for a call with one result whose operands are results of this tape.

        None unless the call has run on a tape before and can't fail, and this one has room.
        """
        call = entry[0]
        with tapes_lock:
            if call.needs_line or self.is_closed or len(self.entries) >= self.limit:
                return None
            value = _new(Value)
            value.spec, value.tape, value.slot = call.output, self, len(self._results)
            value.data = value.buffer = None
            try:
                self._results.append(value)
                self.entries.append(entry)
            except BaseException:
                self._drop_unfinished_entry()
                raise
            return value

    @staticmethod
    def _line(call: Call) -> str | None:
        return call.line_finder.find()

    def _wait_for(self, value: Value) -> None:
        value.realize()

    def _drop_unfinished_entry(self) -> None:
        """After Ctrl-C or an operand that can't be had, so that the earlier entries still run."""
        slots = [slot for _, *operands in self.entries for slot in operands]
        read = set(slots)
        self._inputs = {value: slot for value, slot in self._inputs.items() if slot in read}
        del self._numbers[slots.count(None) :]
        del self._results[sum(len(call.outputs) for call, *_ in self.entries) :]
        self._notes.lines.pop(len(self.entries), None)

    def note_writes(
        self, olds: Sequence[Value], news: Sequence[Value], owners: Sequence[Any]
    ) -> None:
        """`owners` moved from `olds` to `news`, which may thus take over the memory of inputs."""
        replaces, inputs = self._replaces, self._inputs
        for old, new in zip(olds, news):
            if old.tape is not self:
                replaces[new.slot] = inputs.get(old)
            elif old.slot != new.slot:
                replaces[new.slot] = replaces.pop(old.slot, None)
                if old.slot < new.slot:
                    self._notes.overwritten[new.slot] = old.slot

    def takes_backward(self) -> bool:
        """Whether the next call is sure to go on this tape, if it is a backward pass."""
        return not self.is_closed

    def note_view(self, view: Handle) -> None:
        """A view whose value is pending here. It can be cut again, so it need not be computed."""
        self._views.append(weakref.ref(view))

    def release_views(self) -> None:
        for view in alive(self._views):
            if view._value.tape is self and view._alias and view._alias.cuts:
                view._go_stale()

    def note_update(self, serial: int, undo: Undo) -> None:
        """An optimizer's step starts at the next entry."""
        self._notes.updates.append(Update(len(self.entries), serial, undo))

    def end_update(self) -> None:
        self._update_ends += (len(self._results),)

    def excerpt(
        self, value: Value, may_run: Callable[[Call], bool]
    ) -> tuple[Program, list[Value], list[Any]] | None:
        """The program of one pending value alone, with its inputs and numbers. The tape goes on.

        None if it needs a call that fails `may_run`.
        """
        with tapes_lock:
            if self.is_closed:
                return None
            self.excerpt_count += 1
            ends = len(self._results), len(self._numbers)
            found = program.excerpt(self.entries, *ends, value.slot, may_run)
            if found is None:
                return None
            values = list(self._inputs)
            inputs = [values[~slot] for slot in found.inputs]
            layouts = self.backend.layouts(inputs)
            alone = Program(found.entries, layouts, (found.slot,), (None,), self._settings, False)
            return alone, inputs, [self._numbers[position] for position in found.numbers]

    def close(self) -> Run:
        """End the recording."""
        self.is_closed = True
        self.release_views()
        held = list(itertools.compress(self._results, are_held_elsewhere(self._results)))
        inputs = list(self._inputs)
        slots = tuple([value.slot for value in held])
        structure = Program(
            tuple(self.entries),
            self.backend.layouts(inputs),
            slots,
            tuple(map(self._replaces.get, slots)),
            self._settings,
            self._recompute,
            self._update_ends,
        )
        self.entries, self._views, self._results, self._inputs = [], [], [], {}
        return Run(
            self.backend, structure, inputs, self._numbers, held, self._notes, self.recurrence,
            self._saves_prefix,
        )  # fmt: skip

    def flush(self) -> None:
        """Compute every result that is still held, unless that has been done."""
        with tapes_lock:
            if self.entries:
                self._run = self.close()
            self.is_closed = True
            if self._run is not None:
                run, self._run = self._run, None
                try:
                    run.execute()
                finally:
                    self._run = None if run.is_over else run
