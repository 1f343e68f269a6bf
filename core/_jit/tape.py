"""The flat record of ops that jit keeps instead of computing them."""

from __future__ import annotations

import operator
import sys
import threading
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

from singe._engine import modes
from singe._engine.value import Value

if TYPE_CHECKING:
    from singe._engine.device import Device
    from singe._engine.op import Call
    from singe._engine.strides import Layout

# A call, then where each operand comes from: result n is n, input n is ~n, the next number is None.
Entry = tuple[Any, ...]

_slot_of = operator.attrgetter("slot")
_new = object.__new__
_is_held = (2).__lt__  # of a result's references, one is the tape's and one is getrefcount's

# Any thread may read a pending value, and so flush a tape that another is adding to. With a lock
# for each tape, two threads that read each other's values could wait for ever.
tapes_lock = threading.RLock()


class Program(NamedTuple):
    """The structure of a tape, without its data: the key to a plan."""

    entries: tuple[Entry, ...]
    layouts: tuple[Layout, ...]  # of the inputs
    held: tuple[int, ...]  # the results that someone still holds
    writes: tuple[int | None, ...]  # for each of those, the slot of the input that it replaces
    settings: modes.Settings
    recompute: bool


class Tape:
    """Ops on one device that have not run yet. It is flushed once; a new tape follows it."""

    __slots__ = (
        "_replaces", "_results", "_slots", "device", "entries", "inputs", "is_flushed", "numbers",
        "recompute",
    )  # fmt: skip

    def __init__(self, device: Device, recompute: bool = False) -> None:
        self.device = device
        self.recompute = recompute
        self.is_flushed = False
        self.entries: list[Entry] = []
        self.inputs: list[Any] = []
        self.numbers: list[Any] = []
        self._slots: dict[int, int] = {}  # of the inputs, by id
        self._results: list[Value] = []
        self._replaces: dict[int, int | None] = {}

    def record(self, call: Call, values: Sequence[Value]) -> list[Value]:
        with tapes_lock:
            if self.is_flushed:  # by a read of one of its results, on any thread
                assert modes.modes.tapes is not None
                tape = modes.modes.tapes[self.device] = Tape(self.device, self.recompute)
                return tape.record(call, values)
            try:
                entry: list[Any] = [call]
                for value in values:
                    if value.tape is self:
                        entry.append(value.slot)
                    elif value.spec.device is None:
                        entry.append(None)
                        self.numbers.append(value.data)
                    else:
                        data = value.realize() if value.data is None else value.data
                        slot = self._slots.get(key := id(data))
                        if slot is None:
                            slot = self._slots[key] = ~len(self.inputs)
                            self.inputs.append(data)
                        entry.append(slot)
                results = self._results
                first = slot = len(results)
                for spec in call.outputs:
                    results.append(value := _new(Value))  # a call of __init__ would double the time
                    value.spec, value.data, value.tape = spec, None, self
                    value.slot = slot
                    slot += 1
                self.entries.append(tuple(entry))
                return results[first:]
            except BaseException:
                self._drop_unfinished_entry()
                raise

    def _drop_unfinished_entry(self) -> None:
        """After Ctrl-C or an operand that can't be had, so that the earlier entries still run."""
        slots = [slot for _, *operands in self.entries for slot in operands]
        del self.inputs[len({slot for slot in slots if slot is not None and slot < 0}) :]
        del self.numbers[slots.count(None) :]
        del self._results[sum(len(call.outputs) for call, *_ in self.entries) :]
        self._slots = {id(data): ~position for position, data in enumerate(self.inputs)}

    def note_writes(self, olds: Iterable[Value], news: Iterable[Value]) -> None:
        """Handles moved from `olds` to `news`, which may thus take over the memory of inputs."""
        replaces, slots = self._replaces, self._slots
        for old, new in zip(olds, news):
            replaces[new.slot] = (
                replaces.pop(old.slot, None) if old.tape is self else slots.get(id(old.data))
            )

    def close(self) -> tuple[Program, list[Value]]:
        """End the recording. Returns its program, and the results that are still held."""
        counts = list(map(sys.getrefcount, self._results))
        held = list(compress(self._results, map(_is_held, counts)))
        slots = tuple(map(_slot_of, held))
        layouts, writes = self.device._backend.layouts(self.inputs), map(self._replaces.get, slots)
        program = Program(
            tuple(self.entries), layouts, slots, tuple(writes), modes.settings, self.recompute
        )
        self.is_flushed, self.entries, self._results = True, [], []
        return program, held

    def run(self, program: Program, held: Sequence[Value], is_eager: bool = False) -> None:
        """Give the held values their data. If that fails, writes are undone."""
        results: Sequence[Any] = ()
        try:
            results = self.device._backend.run(program, self.inputs, self.numbers, is_eager)
        except BaseException:
            results = [None if old is None else self.inputs[~old] for old in program.writes]
            raise
        finally:
            for value, data in zip(held, results):
                value.data, value.tape = data, None

    def flush(self, is_eager: bool = False) -> None:
        """Compute every result that is still held, unless that has been done."""
        with tapes_lock:
            if self.is_flushed:
                return
            try:
                self.run(*self.close(), is_eager)
            finally:
                self.inputs = []
