"""What is switched on for the current thread, and changes to the settings of the process."""

from __future__ import annotations

import contextlib
import threading
from typing import Any, Self

from singe._engine import program
from singe._engine.deferral import Deferring
from singe._engine.recorders import Recorder, Tracer
from singe._types.dtypes import Dtype


class _Modes(threading.local):
    grad: bool = True
    autocast: dict[str, Dtype] | None = None  # by device type

    def __init__(self) -> None:
        self.recorder: Recorder = Deferring()


modes = _Modes()


class switched(contextlib.ContextDecorator):
    """Sets some of `modes` for a block or a function, and puts them back after it."""

    def __init__(self, **changes: Any) -> None:
        self._changes = changes
        self._before: list[dict[str, Any]] = []

    def _recreate_cm(self) -> switched:
        return switched(**self._changes)  # a decorated function may run on several threads

    def __enter__(self) -> Self:
        self._before.append({name: getattr(modes, name) for name in self._changes})
        modes.__dict__.update(self._changes)
        return self

    def __exit__(self, *exception: object) -> None:
        modes.__dict__.update(self._before.pop())


def at_once() -> switched:
    """A block whose ops run as they are called, even under jit."""
    return switched(recorder=Recorder())


def traced_by(tracer: Tracer) -> switched:
    return switched(recorder=tracer, grad=False, autocast=None)


def configure(**changes: bool) -> None:
    """Change settings. Ops that are already recorded run first, under the old ones."""
    changed = program.settings._replace(**changes)
    if changed != program.settings:
        modes.recorder.flush()
        program.settings = changed
