"""An optimizer's step, as the engine sees it: it ends the tape, and happens whole or not at all."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from singe._engine.faults import Undo, in_flight
from singe._engine.modes import modes
from singe._engine.op import Op, checked
from singe._engine.reading import raise_any_fault
from singe._engine.tape import Tape
from singe._engine.value import Value
from singe._types import dtypes
from singe._types.device import Device
from singe._types.spec import NUMBER_SPECS, Spec

_SERIAL = NUMBER_SPECS[int]


@dataclass(frozen=True)
class Gate(Op):
    """From an update's serial number: whether the device has met no bad index so far.

    In a plan, each write that is recorded after it takes effect only if it is true. That costs a
    pass over the tensor, so past the one that `ends` the update, writes to a part go ahead.
    """

    device: Device
    ends: bool = False

    def infer(self, serial: Spec) -> Spec:
        return Spec((), dtypes.bool_, self.device)


@contextlib.contextmanager
def updating(devices: Iterable[Device], prepare_undo: Callable[[], Undo]) -> Iterator[None]:
    """A block that updates weights. If its plan fails or is skipped, the undo is called."""
    recorder = modes.recorder
    tapes = [tape for device in devices if (tape := recorder.open_tape(device))]
    for tape in tapes:
        raise_any_fault(tape.backend)
        serial = in_flight(tape.backend).next_serial() if tape.device.is_accelerator else None
        tape.note_update(serial, prepare_undo())
        _record(Gate(tape.device), tape, serial or 0)
    try:
        yield
    finally:
        for tape in tapes:
            _record(Gate(tape.device, ends=True), tape, 0)
        recorder.end_step()


def _record(gate: Gate, tape: Tape, serial: int) -> None:
    if tape.device.is_accelerator:  # on the host, a bad index stops the plan
        tape.record(checked(gate, _SERIAL), [Value(_SERIAL, serial)])
