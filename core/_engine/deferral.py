"""The default recorder: an accelerator's ops wait on a tape until a value is needed.

A plan is only worth its cost if its program comes again. So the tape is also cut at points that
fall alike in each turn of a loop: where autodiff starts afresh, after an optimizer's step, and in a
loop that has neither, at a call that comes once in each turn.
"""

from __future__ import annotations

import collections
from collections.abc import Sequence

from singe._engine.backend import Recurrence, backend_of
from singe._engine.collector import postpone_collection, resume_collection
from singe._engine.faults import Undo, in_flight
from singe._engine.op import Call, Op
from singe._engine.recorders import Recorder, execute
from singe._engine.tape import Tape
from singe._engine.value import Value
from singe._types.device import Device

# A tape is long past either limit. They are higher while a backward pass may yet come, since that
# is far cheaper to record on the tape of its forward pass.
_ENTRIES, _ENTRIES_BEFORE_BACKWARD = 2048, 8192
_BYTES, _BYTES_BEFORE_BACKWARD = 64 << 20, 1 << 30  # that the device has allocated since it opened

is_enabled = True  # as `singe.defer` chose


class DeferredTape(Tape):
    """A tape that knows where it should end."""

    _postpones_collection = False

    def __init__(self, device: Device, awaits_backward: bool) -> None:
        super().__init__(device, Recurrence.UNKNOWN, saves_prefix=True)
        self.awaits_backward = awaits_backward
        self.limit = _ENTRIES_BEFORE_BACKWARD if awaits_backward else _ENTRIES
        self.is_updating = False
        self._bytes_at_start = self.backend.bytes_in_use()
        self._landmark: Call | None = None
        self._last_chance = 0  # the length at which it ends without the landmark
        self._postpones_collection = postpone_collection()

    def note_allocation(self) -> None:
        """Uploads and opaque ops allocate at once, and the tape keeps their results alive."""
        most = _BYTES_BEFORE_BACKWARD if self.awaits_backward else _BYTES
        grown = self.backend.bytes_in_use() - self._bytes_at_start
        if grown > most:
            self.limit = min(self.limit, len(self.entries))
        if grown > 4 * most:
            self.end()

    def note_update(self, serial: int, undo: Undo) -> None:
        super().note_update(serial, undo)
        self.is_updating, self.recurrence = True, Recurrence.SURE

    def end(self) -> None:
        """Take no more calls. The flush waits for the next, so that dead results can still go."""
        self.limit = self._last_chance = -1

    def takes_backward(self) -> bool:
        return not self.is_closed and len(self.entries) < self.limit

    def ends_before(self, call: Call, is_tracked: bool) -> bool:
        if self.is_closed or self.limit < 0:
            return True
        if self.is_updating:
            return False
        if is_tracked and not self.awaits_backward:
            return True
        if len(self.entries) < self.limit:
            return False
        if not self._last_chance:
            self._landmark = _once_a_turn([entry[0] for entry in self.entries])
            self._last_chance = 2 * len(self.entries)
        return self._landmark in (None, call) or len(self.entries) >= self._last_chance

    def flush(self) -> None:
        try:
            super().flush()
        finally:
            self._resume_collection()

    def _resume_collection(self) -> None:
        if self._postpones_collection:
            self._postpones_collection = False
            resume_collection()

    __del__ = _resume_collection  # a thread may end with a tape that nobody reads


def _once_a_turn(calls: Sequence[Call]) -> Call | None:
    """The earliest of the rarest calls that repeat. In a loop, that likely starts each turn."""
    repeats = {call: count for call, count in collections.Counter(calls).items() if count > 1}
    fewest = min(repeats.values(), default=0)
    return next((call for call, count in repeats.items() if count <= fewest + 1), None)


def _finished(call: Call, values: Sequence[Value]) -> Sequence[Value]:
    results, backend = execute(call, values), backend_of(call.device)
    backend.synchronize()
    if backend.fault() is not None:
        raise in_flight(backend).take_fault()
    return results


class Deferring(Recorder):
    tapes: dict[Device, DeferredTape]  # type: ignore[assignment]

    def record(self, call: Call, values: Sequence[Value], is_tracked: bool) -> Sequence[Value]:
        tape = self.tapes.get(call.device)
        if not call.is_deferrable:
            if tape is not None:
                return self._allocating(call.device, execute(call, values))
            return call.execute(values) if call.execute else execute(call, values)
        if tape and len(tape.entries) < tape.limit and (not is_tracked or tape.awaits_backward):
            return tape.record(call, values) or self._record_at_limit(call, values, is_tracked)
        return self._record_at_limit(call, values, is_tracked)

    def _record_at_limit(
        self, call: Call, values: Sequence[Value], is_tracked: bool
    ) -> Sequence[Value]:
        """The tape is missing or may have to end, so the call may go on a new one."""
        while is_enabled:
            if results := self._tape_for(call, is_tracked).record(call, values):
                return results
        return _finished(call, values)

    def _tape_for(self, call: Call, is_tracked: bool) -> DeferredTape:
        tape = self.tapes.get(call.device)
        if tape is None or tape.ends_before(call, is_tracked):
            return self._next_tape(call.device, awaits_backward=is_tracked)
        return tape

    def _next_tape(self, device: Device, awaits_backward: bool) -> DeferredTape:
        if device in self.tapes:
            self.tapes.pop(device).flush()
        tape = self.tapes[device] = DeferredTape(device, awaits_backward)
        self.untracked_tape = None if awaits_backward else tape
        return tape

    def run_opaque(self, op: Op, values: Sequence[Value]) -> list[Value]:
        return self._allocating(values[0].spec.device, super().run_opaque(op, values))

    def _allocating(self, device: Device, results: Sequence[Value]) -> list[Value]:
        if tape := self.tapes.get(device):
            tape.note_allocation()
        return list(results)

    def keeps(self, device: Device) -> bool:
        return device.is_accelerator and is_enabled

    def open_tape(self, device: Device) -> Tape | None:
        if not self.keeps(device):
            return None
        tape = self.tapes.get(device)
        if tape is None or tape.is_closed or tape.limit < 0:
            return self._next_tape(device, awaits_backward=False)
        return tape

    def end_backward(self) -> None:
        for tape in self.tapes.values():
            tape.awaits_backward = False

    def end_step(self) -> None:
        for tape in self.tapes.values():
            if tape.is_updating:
                tape.end()
