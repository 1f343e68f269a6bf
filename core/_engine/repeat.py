"""Runs a pure step many times from one recording. Only loops that singe owns use it."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from singe._engine.modes import modes, switched
from singe._engine.recorders import Jitted
from singe._engine.value import Value


def repeating(step: Callable[[], None]) -> Iterator[None]:
    """Each iteration has the effect of `step()`, whose Python runs only once.

    So `step` must record the same ops on one device each time, read no value, and leave nothing but
    writes to tensors. No other tensor or array may share the values of those, or keep them.
    """
    modes.recorder.flush()
    with switched(recorder=(recorder := Jitted())):
        step()
    (tape,) = recorder.tapes.values()
    assert not tape.is_closed
    run = tape.close()
    while True:
        run.execute()
        yield
        for value, slot in zip(run.held, run.program.writes):
            if slot is not None:  # the run is then its only holder, so it is written in place
                run.inputs[~slot] = Value(value.spec, value.data)
                value.data = value.buffer = None
        layouts = run.backend.layouts([value and value.data for value in run.inputs])
        run.program = run.program._replace(layouts=layouts)
