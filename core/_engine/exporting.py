"""How an exporter steps in for a function that would fix a size, or that it writes as one op."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from singe._engine.modes import modes

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def is_exporting() -> bool:
    """Whether this thread is tracing a model, to export it."""
    return modes.recorder.stand_ins is not None


def replaceable(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """During an export, its stand-in runs first, and may decline with NotImplemented."""

    @functools.wraps(function)
    def chosen(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        stand_ins = modes.recorder.stand_ins
        if stand_ins and (result := stand_ins[chosen](*args, **kwargs)) is not NotImplemented:
            return result
        return function(*args, **kwargs)

    return chosen
