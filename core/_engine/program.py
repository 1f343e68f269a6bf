"""The structure of a tape, without its data: the key to a plan."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from singe._types.layout import Layout

# A call, then where each operand comes from: result n is n, input n is ~n, the next number is None.
Entry = tuple[Any, ...]


class Settings(NamedTuple):
    """Choices that change what a plan computes."""

    deterministic: bool = False
    matmul_tf32: bool = False
    conv_tf32: bool = True
    cpu_int8: bool = True


class Program(NamedTuple):
    entries: tuple[Entry, ...]
    layouts: tuple[Layout, ...]  # of the inputs
    held: tuple[int, ...]  # the results that someone still holds
    writes: tuple[int | None, ...]  # for each of those, the slot of the input that it replaces
    settings: Settings
    recompute: bool
    update_ends: tuple[int, ...] = ()  # the first slot after each optimizer's step
    is_turn: bool = False  # of a loop, which needs each result row-major and in memory of its own


settings = Settings()  # of the process; a tape takes those that hold as it opens


class Excerpt(NamedTuple):
    """Some entries of a tape, numbered afresh, and where their operands were on that tape."""

    entries: tuple[Entry, ...]
    slot: int  # of the result that was asked for
    inputs: list[int]
    numbers: list[int]


def excerpt(
    entries: Sequence[Entry], results: int, numbers: int, slot: int, may_run: Callable[[Any], bool]
) -> Excerpt | None:
    """The entries that `slot` needs, of a tape that has so many `results` and `numbers`."""
    wanted, taken = {slot}, []
    for call, *operands in reversed(entries):
        own = range(results - len(call.outputs), results)
        own_numbers = range(numbers - operands.count(None), numbers)
        results, numbers = own.start, own_numbers.start
        if not wanted.isdisjoint(own):
            if not may_run(call):
                return None
            taken.append((call, operands, own, own_numbers))
            wanted.difference_update(own)
            wanted.update(each for each in operands if each is not None and each >= 0)
        if not wanted:
            break
    taken.reverse()
    used = (each for _, operands, *_ in taken for each in operands)
    inputs = list(dict.fromkeys(each for each in used if each is not None and each < 0))
    slots = {old: new for new, old in enumerate(each for *_, own, _ in taken for each in own)}
    slots |= {old: ~new for new, old in enumerate(inputs)}
    renumbered = tuple((call, *map(slots.get, operands)) for call, operands, *_ in taken)
    return Excerpt(renumbered, slots[slot], inputs, [n for *_, own in taken for n in own])
