"""Runs a pure step many times from one recording. Only loops that singe owns use it."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from singe._engine.modes import switched
from singe._jit.tape import Tape


def repeating(step: Callable[[], None]) -> Iterator[None]:
    """Each iteration has the effect of `step()`, whose Python runs only once.

    So `step` must record the same ops on one device each time, read no value, and leave nothing but
    writes to tensors. No other tensor may share the values of those, or keep them for later.
    """
    tapes: dict[object, Tape] = {}
    with switched(tapes=tapes, recompute=False):
        step()
    (tape,) = tapes.values()
    assert not tape.is_flushed
    program, state = tape.close()
    while True:
        tape.run(program, state)
        yield
        for value, slot in zip(state, program.writes):
            if slot is not None:  # the tape is then its only holder, so it is written in place
                tape.inputs[~slot], value.data = value.data, None
        program = program._replace(layouts=tape.device._backend.layouts(tape.inputs))
