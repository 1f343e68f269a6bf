"""Bad indices that an accelerator meets while Python has already gone on.

A kernel that meets one reads position 0 instead and raises a flag, and from then on optimizers'
updates change nothing. When Python sees the flag, it takes back its own part of those steps.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Mapping, Sequence

from singe._engine.backend import Backend, Plan
from singe._types.errors import out_of_range

Undo = Callable[[], None]

_MOST_PLANS, _MOST_LINES = 8, 3


class InFlight:
    """What is needed to report a fault in the work that one device may not have finished."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._serials = itertools.count(1)
        self._updates: collections.deque[tuple[int, Undo]] = collections.deque()
        self._lines: dict[Plan, Mapping[int, str]] = {}  # of each plan's entries; the latest last

    def next_serial(self) -> int:
        return next(self._serials)

    def note_update(self, serial: int, undo: Undo) -> None:
        self._forget_good_updates()
        self._updates.append((serial, undo))

    def note_run(self, plan: Plan, lines: Mapping[int, str]) -> None:
        self._lines.pop(plan, None)
        self._lines[plan] = lines
        self.forget_runs(but=_MOST_PLANS)

    def forget_runs(self, but: int) -> None:
        while len(self._lines) > but:
            del self._lines[next(iter(self._lines))]

    def take_fault(self) -> IndexError:
        """Wait for the device, undo the updates that it skipped, and describe its fault."""
        backend = self._backend
        backend.synchronize()
        fault = backend.fault()
        assert fault is not None
        self._forget_good_updates()
        skipped = len(self._updates)
        while self._updates:
            self._updates.pop()[1]()
        backend.clear_fault()

        error = out_of_range(*fault)
        if lines := self._lines_that_check(fault.axis_size):
            error = IndexError(f"{error}, in the op recorded at {' or '.join(lines)}")
        error.add_note(
            f"A kernel on {backend.device} met it since the last read, and used position 0 instead."
            + (f" Optimizer steps that were skipped since: {skipped}." if skipped else "")
        )
        self._lines.clear()
        return error

    def _forget_good_updates(self) -> None:
        while self._updates and self._updates[0][0] <= self._backend.last_good_update():
            self._updates.popleft()

    def _lines_that_check(self, axis_size: int) -> Sequence[str]:
        found = (
            lines.get(entry)
            for plan, lines in reversed(self._lines.items())
            for entry, size in plan.index_checks
            if size == axis_size
        )
        return [line for line in dict.fromkeys(found) if line][:_MOST_LINES]


_by_backend: dict[Backend, InFlight] = {}


def in_flight(backend: Backend) -> InFlight:
    return _by_backend.get(backend) or _by_backend.setdefault(backend, InFlight(backend))
