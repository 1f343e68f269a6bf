"""Makes a `Loop` of a Python function on flat lists of tensors."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from singe._engine.dispatch import apply, fresh_handle, value_of
from singe._engine.handle import wrap
from singe._engine.history import Edge, Step
from singe._engine.modes import modes
from singe._engine.subprogram import Instruction, Literal, Subprogram, Use
from singe._engine.turns import (
    Draw,
    Entrance,
    Number,
    Owner,
    Turn,
    are_alike,
    give,
    unknown,
    write_to,
)
from singe._engine.value import Value
from singe._primitives import loop
from singe._primitives.elementwise import ADD
from singe._primitives.sources import Full
from singe._types import dtypes
from singe._types.spec import Spec

if TYPE_CHECKING:
    from singe._tensor import Tensor

# From the carries and then the slices: the next carries, and then the results to stack. It is told
# whether this is its last run.
Body = Callable[[list["Tensor"], bool], Sequence["Tensor"]]

_SPREAD = 0x1E3779B97F4A7C15  # sets different draws far apart, so that each can count up
_ONE = Literal("1", 1)
_untracked = functools.lru_cache(maxsize=4096)(Use)  # a body is recorded at each call of its loop


def looped(
    body: Body,
    carries: Sequence[Tensor],
    stacks: Sequence[Tensor],
    length: int | None,
    is_reversed: bool,
    is_trusted: bool,
) -> list[Tensor]:
    """The last carries, and then the stacked results. It makes the body's writes too."""
    given = [*map(fresh_handle, (*carries, *stacks))]
    specs = [
        *(each._spec for each in carries),
        *(each._spec.like(each.shape[1:]) for each in stacks),
    ]
    unknowns = [*map(unknown, specs)]
    if is_trusted:
        turn = _turn(body, unknowns, [True] * len(given), is_last=True)
        olds = stand_ins = {
            owner: old for owner, (old, _) in turn.written.items() if old not in unknowns
        }
    else:
        turn, olds, stand_ins = _checked_turn(body, unknowns, given, skips_first=length is None)

    parts = _Parts(turn)
    for value, tensor, result in zip(unknowns, given, turn.results[: len(carries)]):
        parts.carry(value, tensor, result)
    for owner, old in olds.items():
        parts.carry(stand_ins[owner], wrap(old), (turn.written[owner][1], None))
    parts.stacks = dict(zip(unknowns[len(carries) :], given[len(carries) :]))
    lasts, stacked = parts.run(turn.results[len(carries) :], length, is_reversed)
    turn.tape.discard()
    for owner, last in zip(olds, lasts[len(carries) :]):
        write_to(owner, last._value)
    return [*lasts[: len(carries)], *stacked]


def _checked_turn(
    body: Body, unknowns: Sequence[Value], given: Sequence[Tensor], skips_first: bool
) -> tuple[Turn, dict[Owner, Value], dict[Owner, Value]]:
    """The second of two runs; the values of what it writes to, and what stood in for those."""
    first = _turn(body, unknowns, [bool(each._edge) for each in given], is_last=False)
    is_tracked = any(each._edge for each in given) or bool(first.exits())
    written = _still_alive(first, unknowns)
    # Two tensors may hold one value, so each that is written gets a stand-in of its own.
    stand_ins = {owner: unknown(old.spec) for owner, (old, _) in written.items()}
    for owner, stand_in in stand_ins.items():
        give(owner, stand_in)
    try:
        second = _turn(body, unknowns, [is_tracked] * len(given), is_last=True)
    finally:
        for owner, (old, _) in written.items():
            give(owner, old)
    _check_alike(first, second, written, stand_ins, skips_first)
    first.tape.discard()
    return second, {owner: old for owner, (old, _) in written.items()}, stand_ins


def _turn(
    body: Body, unknowns: Sequence[Value], are_tracked: Sequence[bool], is_last: bool
) -> Turn:
    def run() -> Sequence[Tensor]:
        has_edges = (
            is_tracked and modes.grad and dtypes.is_differentiable(value.spec.dtype)
            for value, is_tracked in zip(unknowns, are_tracked)
        )
        return body(
            [wrap(v, (Entrance(v), 0) if has else None) for v, has in zip(unknowns, has_edges)],
            is_last,
        )

    turn = Turn()
    turn.run(run)
    return turn


def _still_alive(turn: Turn, unknowns: Sequence[Value]) -> dict[Owner, tuple[Value, Value]]:
    """The turn's writes, but for those to tensors that it made itself."""
    writes = [(weakref.ref(owner), pair) for owner, pair in turn.written.items()]
    turn.written = {}
    alive = ((reference(), pair) for reference, pair in writes if pair[0] not in unknowns)
    return {owner: pair for owner, pair in alive if owner is not None}


def _check_alike(
    first: Turn,
    second: Turn,
    written: dict[Owner, tuple[Value, Value]],
    stand_ins: dict[Owner, Value],
    skips_first: bool,
) -> None:
    pairs = [(a, b) for (a, _), (b, _) in zip(first.results, second.results)][skips_first:]
    is_whole = len(first.results) == len(second.results) and written.keys() <= second.written.keys()
    pairs += [(new, second.written[owner][1]) for owner, (_, new) in written.items() if is_whole]
    originals = {stand_ins[owner]: old for owner, (old, _) in written.items()}
    if not (is_whole and are_alike(first, second, pairs, originals)):
        raise RuntimeError(
            "a loop's body recorded other ops or numbers when it ran a second time, so it depends "
            "on Python's state, such as a counter or an attribute that it sets; make that a tensor "
            "in the carry, or write to it in place"
        )


Result = tuple[Value, Edge | None]


class _Parts:
    """Gathers the operands of a `Loop`, and numbers a turn's values to match."""

    def __init__(self, turn: Turn) -> None:
        self._turn, self._tape = turn, turn.tape
        self._carries: dict[Value, Tensor] = {}  # the first values, by what stands for them
        self._nexts: list[Result] = []
        self.stacks: dict[Value, Tensor] = {}

    def carry(self, stand_in: Value, first: Tensor, next: Result) -> None:
        self._carries[stand_in] = first
        self._nexts.append(next)

    def run(
        self, stacked: Sequence[Result], length: int | None, is_reversed: bool
    ) -> tuple[list[Tensor], list[Tensor]]:
        """The last carries, and the stacks."""
        if not (self._nexts or stacked):
            return [], []
        for value, _ in (*self._nexts, *stacked):
            self._tape.slot_of(value)  # one that comes straight from outside becomes an input
        self._inputs, self._entries = self._tape.inputs, self._tape.entries_by_slot()
        counters, numbers = self._numbers()
        operands: dict[Any, Tensor] = {**self._carries, **counters, **self.stacks, **numbers}
        operands |= {value: wrap(value) for value in self._inputs if value not in operands}
        operands |= {edge: _bearing(edge) for edge in self._turn.exits()}
        self._positions = {key: position for position, key in enumerate(operands)}

        counting = [Instruction(ADD, (Use(self._positions[each]), _ONE)) for each in counters]
        counts = [Use(len(operands) + len(self._entries) + n) for n in range(len(counters))]
        body = Subprogram(
            (*self._instructions(), *counting),
            (*map(self._result, self._nexts), *counts, *map(self._result, stacked)),
            (
                *(each._spec for each in (*self._carries.values(), *counters.values())),
                *(value.spec for value, _ in stacked),
            ),
        )
        op = loop.Loop(body, len(self._nexts) + len(counts), len(self.stacks), length, is_reversed)
        found = loop.run(op, [*operands.values()])
        return found[: len(self._nexts)], found[op.carries :]

    def _numbers(self) -> tuple[dict[Number, Tensor], dict[Number, Tensor]]:
        """The draws, each as a counter that the loop carries, and the other numbers."""
        counters, numbers, counter = {}, {}, Spec((), dtypes.int64, self._tape.device)
        for entry in self._entries.values():
            for number in entry.operands:
                if isinstance(number, Number) and isinstance(number.data, Draw):
                    counters[number] = apply(Full(counter), number.data.first) * _SPREAD
                elif isinstance(number, Number):
                    numbers[number] = wrap(Value(number.spec, number.data))
        return counters, numbers

    def _instructions(self) -> Iterator[Instruction]:
        edges = {step.slot: step.edges for step in self._turn.steps()}
        for slot, (call, position, operands) in self._entries.items():
            if position == 0:
                own = edges.get(slot) or [None] * len(operands)
                yield Instruction(call.op, tuple(map(self._use, operands, own)))

    def _result(self, result: Result) -> Use:
        return self._use(self._tape.slot_of(result[0]), result[1])

    def _use(self, operand: int | Number, edge: Edge | None) -> Use:
        if isinstance(operand, Number):
            return Use(self._positions[operand])
        first = len(self._positions)  # of the results
        value = self._positions[self._inputs[~operand]] if operand < 0 else first + operand
        if edge is None:
            return _untracked(value)
        origin, position = edge
        if isinstance(origin, Entrance) and origin.time > self._turn.start:
            return Use(value, self._positions[origin.value])
        if isinstance(origin, Step) and origin.tape is self._tape:
            return Use(value, first + origin.slot + position)
        return Use(value, self._positions.get(edge))


def _bearing(edge: Edge) -> Tensor:
    """An operand that nothing reads, which is there to take a gradient out of the loop."""
    spec = edge[0].spec(edge[1])
    return wrap(value_of(apply(Full(spec.like(())), 0).expand(spec.shape)), edge)
