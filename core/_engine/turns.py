"""Records one turn of a loop's body, without running it, and checks that a second is the same."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from singe._engine import aliasing
from singe._engine.dispatch import value_of
from singe._engine.handle import Handle, Storage, wrap
from singe._engine.history import Edge, Leaf, Origin, Step, now
from singe._engine.modes import modes, switched
from singe._engine.op import Call, Op
from singe._engine.opaque import Planned
from singe._engine.reading import read_value
from singe._engine.recorders import Recorder
from singe._engine.tape import Tape
from singe._engine.value import Value
from singe._types.device import CPU, Device
from singe._types.errors import DeviceError
from singe._types.spec import NUMBER_SPECS, Spec

if TYPE_CHECKING:
    from singe._tensor import Tensor

Owner = Handle | Storage  # what a write gives a new value

_NO_VALUE = (
    "a tensor from a loop's body has no value, since the body is only recorded; use singe.where "
    "in place of a branch, and return what you want to read after the loop"
)


class Draw(NamedTuple):
    """In place of the number of a random draw, which has to change at each turn."""

    first: Any


@dataclass(eq=False)
class Number:
    """A Python number among the operands of a body's entries."""

    spec: Spec
    data: Any

    def is_like(self, other: Number) -> bool:
        are_draws = isinstance(self.data, Draw) and isinstance(other.data, Draw)
        return are_draws or repr(self.data) == repr(other.data)


class Entry(NamedTuple):
    """Where a result comes from."""

    call: Call
    position: int  # among the call's results
    operands: list[int | Number]  # slots, or numbers


class Entrance(Origin):
    """Where the gradient of a carry or a slice leaves the body."""

    __slots__ = ("value",)

    def __init__(self, value: Value) -> None:
        self.value, self.edges, self.hooks, self.time = value, (), None, now()

    def spec(self, position: int) -> Spec:
        return self.value.spec


class BodyTape(Tape):
    """It is never run: what it holds becomes a subprogram."""

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self.owners: list[weakref.ref[Owner]] = []

    @property
    def inputs(self) -> list[Value]:
        return list(self._inputs)

    def entries_by_slot(self) -> dict[int, Entry]:
        found, numbers = dict[int, Entry](), iter(self._numbers)
        for call, *slots in self.entries:
            pairs = zip(call.inputs, slots)
            operands = [Number(spec, next(numbers)) if at is None else at for spec, at in pairs]
            for position in range(len(call.outputs)):
                found[len(found)] = Entry(call, position, operands)
        return found

    def slot_of(self, value: Value) -> int:
        return (
            value.slot if value.tape is self else self._inputs.setdefault(value, ~len(self._inputs))
        )

    def replaced_by(self, value: Value) -> Value | None:
        """The value from outside that writes have turned into this one."""
        slot = self._replaces.get(value.slot) if value.tape is self else None
        return None if slot is None else self.inputs[~slot]

    def note_writes(
        self, olds: Sequence[Value], news: Sequence[Value], owners: Sequence[Any]
    ) -> None:
        for old in olds:
            self.slot_of(old)
        super().note_writes(olds, news, owners)
        self.owners += map(weakref.ref, owners)

    def discard(self) -> None:
        """Its results refer to it, so it would keep its inputs until the collector came."""
        self._inputs, self._results = {}, []

    @staticmethod
    def _line(call: Call) -> None:
        """An error names the line of the loop."""

    def _wait_for(self, value: Value) -> None:
        """The loop will take it as an operand, computed or not."""

    def excerpt(self, value: Value, may_run: Callable[[Call], bool]) -> None:
        """No part of it can run ahead either."""

    def flush(self) -> None:
        raise RuntimeError(_NO_VALUE)


class _Nowhere:
    """In place of a tape, for the values that stand for a body's operands."""

    def flush(self) -> None:
        raise RuntimeError(_NO_VALUE)

    def note_view(self, view: Any) -> None: ...

    def note_writes(
        self, olds: Sequence[Value], news: Sequence[Value], owners: Sequence[Any]
    ) -> None: ...


def unknown(spec: Spec) -> Value:
    """A value that differs from turn to turn."""
    value = Value(spec, None)
    value.tape = _Nowhere()
    return value


def is_from_a_body(value: Value) -> bool:
    return isinstance(value.tape, BodyTape | _Nowhere)


class Turn(Recorder):
    """One run of a body's Python. `written` has the old and new values of what it wrote to."""

    is_jitted = hides_values = True

    def __init__(self) -> None:
        super().__init__()
        self._outer, self.start = modes.recorder, now()
        self.is_tracing, self.is_batching = self._outer.is_tracing, self._outer.is_batching
        self.stand_ins = self._outer.stand_ins
        self.tape = BodyTape(CPU)
        self.results: list[tuple[Value, Edge | None]] = []
        self.written: dict[Owner, tuple[Value, Value]] = {}

    def run(self, body: Callable[[], Sequence[Tensor]]) -> None:
        """Whatever happens, the tensors from outside are left as they were."""
        try:
            with switched(recorder=self):
                self.results = [(value_of(each), each._edge) for each in body()]
        finally:
            self.tape.release_views()
            for reference in self.tape.owners:
                owner: Any = reference()
                owner = owner._alias.storage if getattr(owner, "_alias", None) else owner
                if owner is not None and (old := self.tape.replaced_by(new := held_by(owner))):
                    self.written[owner] = old, new
                    give(owner, old)

    def record(self, call: Call, values: Sequence[Value], is_tracked: bool) -> Sequence[Value]:
        if not self.tape.entries and call.device is not None:
            self.tape.device = call.device
        if call.device is self.tape.device and (call.is_recordable or not call.device.has_values):
            return self.tape.record(call, values) or []
        if any(map(is_from_a_body, values)):
            raise DeviceError(
                f"a loop's body can't hold {call}; keep all of it on {self.tape.device}"
            )
        return self._outer.record(call, values, is_tracked)

    def run_opaque(self, op: Op, values: Sequence[Value]) -> list[Value]:
        if any(map(is_from_a_body, values)):
            return list(self.record(Planned.call(op, values), values, False))
        return self._outer.run_opaque(op, values)

    def keeps(self, device: Device) -> bool:
        return True

    def maps(self, value: Value) -> bool:
        return is_from_a_body(value)

    def draw_for(self, draw: int) -> Any:
        if self.is_batching:
            raise NotImplementedError(
                "vmap can't map a loop that draws random numbers; draw them first, as its xs"
            )
        return wrap(Value(NUMBER_SPECS[int], Draw(self._outer.draw_for(draw))))

    def check_tracked_write(self, target: Handle) -> None:
        value = held_by(target._alias.storage if target._alias else target)
        if not is_from_a_body(self.tape.replaced_by(value) or value):
            raise RuntimeError(
                "a loop's body can write to a tensor from outside only without gradients; "
                "make that tensor part of the carry, or write inside `with singe.no_grad():`"
            )

    def check_shared_write(self) -> None:
        raise RuntimeError(
            "a loop's body can't write to memory that NumPy shares; write to a clone of the "
            "tensor, and copy that back after the loop"
        )

    def steps(self) -> Iterator[Step]:
        """Those through which the results' gradients pass."""
        origins = list(dict.fromkeys(edge[0] for _, edge in self.results if edge))
        seen = set(origins)
        for origin in origins:
            if origin.time < self.start or isinstance(origin, Entrance | Leaf):
                continue
            if type(origin) is not Step or origin.tape is not self.tape or origin.hooks:
                raise NotImplementedError(
                    "a gradient can't pass through a hook, a checkpoint, vmap or an "
                    "autograd.Function in a loop's body; use singe.composite, or loop in Python"
                )
            yield origin
            onward = dict.fromkeys(edge[0] for edge in origin.edges if edge and edge[0] not in seen)
            seen.update(onward)
            origins += onward

    def exits(self) -> list[Edge]:
        """Where gradients leave for tensors from outside."""
        edges = [edge for _, edge in self.results] + [e for s in self.steps() for e in s.edges]
        return list(dict.fromkeys(edge for edge in edges if edge and edge[0].time < self.start))


def held_by(owner: Owner) -> Value:
    return owner.value if isinstance(owner, Storage) else owner._value


def give(owner: Owner, value: Value) -> None:
    if isinstance(owner, Storage):
        owner.replace(value)
    elif owner._alias:
        owner._alias.storage.replace(value)
    else:
        owner._value = value


def write_to(owner: Owner, value: Value) -> None:
    """Unlike `give`, it is a write that the value's tape learns of."""
    if isinstance(owner, Storage):
        aliasing.store(owner, value)
    else:
        aliasing.overwrite(owner, wrap(value))  # type: ignore[arg-type]


def are_alike(
    first: Turn, second: Turn, pairs: Sequence[tuple[Value, Value]], stand_ins: dict[Value, Value]
) -> bool:
    """Whether the two values of each pair are computed alike. The order of the ops may differ."""
    waiting = [(first.tape.slot_of(a), second.tape.slot_of(b)) for a, b in pairs]
    calls = [turn.tape.entries_by_slot() for turn in (first, second)]
    inputs, seen = [first.tape.inputs, second.tape.inputs], set(waiting)
    while waiting:
        a, b = waiting.pop()
        if a < 0 or b < 0:
            if max(a, b) >= 0 or not _are_equal(
                inputs[0][~a], stand_ins.get(x := inputs[1][~b], x)
            ):
                return False
            continue
        (call, position, operands), (other, other_position, others) = calls[0][a], calls[1][b]
        if (call.op, call.inputs, position) != (other.op, other.inputs, other_position):
            return False
        for pair in cast(Any, zip(operands, others)):
            if isinstance(pair[0], Number):
                if not pair[0].is_like(pair[1]):
                    return False
            elif pair not in seen:
                seen.add(pair)
                waiting.append(pair)
    return True


def _are_equal(first: Value, second: Value) -> bool:
    """A constant that the body makes from Python data is a new value each time."""
    if first is second:
        return True
    if first.spec is not second.spec or is_from_a_body(first) or is_from_a_body(second):
        return False
    if modes.recorder.is_tracing or not first.spec.device.has_values:
        return first.data is second.data
    return np.asarray(read_value(first)).tobytes() == np.asarray(read_value(second)).tobytes()
