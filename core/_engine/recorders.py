"""What becomes of a call: it runs at once, goes on a tape, or is traced."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from singe._engine.backend import backend_of
from singe._engine.handle import Handle
from singe._engine.op import Call, Op
from singe._engine.tape import Tape
from singe._engine.value import Value
from singe._types.device import CPU, Device


def execute(call: Call, values: Sequence[Value]) -> Sequence[Value]:
    """Run a call now."""
    if call.execute is None:
        call.execute = backend_of(call.device or CPU).executor(call)
    return call.execute(values)


class Recorder:
    """Each thread has one, which every call passes through. This one runs them all at once."""

    is_jitted = False
    hides_values = False  # so that a check of an argument's values has to be left out
    is_tracing = False
    is_batching = False  # inside `vmap`
    stand_ins: Mapping[Any, Any] | None = None  # an exporter's, for `replaceable` functions
    untracked_tape: Tape | None = None  # the latest, unless autodiff follows its ops

    def __init__(self) -> None:
        self.tapes: dict[Device, Tape] = {}

    def record(self, call: Call, values: Sequence[Value], is_tracked: bool) -> Sequence[Value]:
        """The values of the call's results. It `is_tracked` if autodiff will follow it."""
        return execute(call, values)

    def run_opaque(self, op: Op, values: Sequence[Value]) -> list[Value]:
        return backend_of(values[0].spec.device).run_opaque(op, values)

    def keeps(self, device: Device) -> bool:
        """Whether it holds on to the operands of ops on `device`, to use them later."""
        return False

    def open_tape(self, device: Device) -> Tape | None:
        """The tape that the next op on `device` will go on, if there will be one."""
        return None

    def maps(self, value: Value) -> bool:
        """Whether a `vmap` has one of this value for each example."""
        return False

    def mapped_throughout(self, value: Value) -> Value:
        """The value, as one that each `vmap` maps. By that, it knows a step for its own."""
        return value

    def draw_for(self, count: int) -> Any:
        """The operand that tells a random op which of its generator's draws it is."""
        return count

    def watching(self, differentiate: Any) -> Any:
        """What a backward pass calls in place of `differentiate`, for each step's gradients."""
        return differentiate

    def check_tracked_write(self, target: Handle) -> None:
        """Raise if the tensor can't take a write that autodiff follows."""

    def check_shared_write(self) -> None:
        """Raise if memory that NumPy shares can't be written now."""

    def end_backward(self) -> None:
        """Autodiff is done with all that was tracked so far."""

    def end_step(self) -> None:
        """An optimizer has stepped."""

    def flush(self) -> None:
        """Run all that has been recorded."""
        self.untracked_tape = None
        if tapes := self.tapes:
            self.tapes = {}
            _flush_all(list(tapes.values()))


def _flush_all(tapes: list[Tape]) -> None:
    """One device's failure doesn't hold up the others."""
    try:
        tapes[0].flush()
    finally:
        if others := tapes[1:]:
            _flush_all(others)


class Jitted(Recorder):
    """Records on every device, until a value is read or the jitted function returns."""

    is_jitted = True

    def __init__(self, recompute: bool = False) -> None:
        self.tapes = {}
        self._recompute = recompute

    def record(self, call: Call, values: Sequence[Value], is_tracked: bool) -> Sequence[Value]:
        if not call.is_recordable:
            return execute(call, values)
        tape = self.tapes.get(call.device)
        while not (results := tape and tape.record(call, values)):
            tape = self.open_tape(call.device)
        return results

    def keeps(self, device: Device) -> bool:
        return device.has_values

    def open_tape(self, device: Device) -> Tape | None:
        tape = self.tapes.get(device)
        if device.has_values and (tape is None or tape.is_closed):
            tape = self.tapes[device] = Tape(device, recompute=self._recompute)
        return tape


class Tracer(Recorder):
    """Computes nothing: each result has its spec, and no data."""

    is_tracing = hides_values = True

    def record(self, call: Call, values: Sequence[Value], is_tracked: bool) -> Sequence[Value]:
        return [Value(spec, None) for spec in call.outputs]

    def run_opaque(self, op: Op, values: Sequence[Value]) -> list[Value]:
        raise RuntimeError(
            f"{op.name} needs its operands' values at once, so it can't be part of a composite; "
            "call it before or after"
        )


class Expander(Tracer):
    """A tracer that goes through a program's entries in order, and remembers each."""

    def entry_at(self, slot: int) -> tuple[Call, Sequence[Value], Sequence[Value]]:
        """The call whose first result has this slot, with its operands and results."""
        raise NotImplementedError

    def start_backward(self) -> None:
        """The calls from here on belong to a backward pass."""
