"""What is switched on for the current thread, and the settings of the whole process."""

from __future__ import annotations

import contextlib
import threading
from typing import TYPE_CHECKING, Any, NamedTuple, Self

if TYPE_CHECKING:
    from singe._engine.device import Device
    from singe._engine.dtypes import Dtype
    from singe._jit.graph import Graph
    from singe._jit.tape import Tape


class _Modes(threading.local):
    grad: bool = True
    autocast: dict[str, Dtype] | None = None  # by device type
    tapes: dict[Device, Tape] | None = None  # inside jit, where ops are recorded
    recompute: bool = False  # the option of the jit that is running
    graph: Graph | None = None  # while a plan is built, where ops become nodes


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


class Settings(NamedTuple):
    """Choices that change what a plan computes, and so are part of its key."""

    deterministic: bool = False
    matmul_tf32: bool = False
    conv_tf32: bool = True


settings = Settings()


def configure(**changes: bool) -> None:
    """Change settings. Ops that are already recorded run first, under the old ones."""
    global settings
    changed = settings._replace(**changes)
    if changed != settings:
        for tape in (modes.tapes or {}).values():
            tape.flush()
    settings = changed
