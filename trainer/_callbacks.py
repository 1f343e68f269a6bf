"""Calling the user's callbacks, so that each sees each event once, across a resume too."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from singe.trainer._snapshots import Snapshot, attributes_of

Callback: TypeAlias = Any  # an object with some of `EVENTS`
EVENTS = ("on_step_end", "on_epoch_end")


def check_callbacks(callbacks: Iterable[Callback]) -> None:
    for callback in callbacks:
        if isinstance(callback, type):
            raise TypeError(f"a callback is an instance: write {callback.__name__}()")
        if not any(hasattr(callback, event) for event in EVENTS):
            raise TypeError(f"{callback!r} has neither {' nor '.join(EVENTS)}")
        if hasattr(callback, "state_dict") and not hasattr(callback, "load_state_dict"):
            raise TypeError(f"{callback!r} has state_dict, so it needs load_state_dict to resume")


def by_name(callbacks: Iterable[Callback]) -> dict[str, Callback]:
    """Under the names that a checkpoint knows them by: a class, and a number within it."""
    seen: collections.Counter[str] = collections.Counter()
    named = {}
    for callback in callbacks:
        seen[kind := type(callback).__name__] += 1
        named[f"callback {kind} {seen[kind]}"] = callback
    return named


class Calls:
    """The calls that are still due. If one raises, the checkpoint keeps it and those after it."""

    def __init__(self) -> None:
        self.due: list[tuple[str, str]] = []  # a callback's name, and the event

    def announce(self, event: str, callbacks: Sequence[Callback]) -> None:
        named = by_name(callbacks).items()
        self.due = [(name, event) for name, callback in named if hasattr(callback, event)]

    def make(self, callbacks: Sequence[Callback], learner: object) -> None:
        named = by_name(callbacks)
        while self.due:
            name, event = self.due[0]
            if hasattr(callback := named.get(name), event):  # a resumed script may have dropped it
                before = Snapshot(
                    attributes_of(callback) if hasattr(callback, "state_dict") else ()
                )
                try:
                    getattr(callback, event)(learner)
                except BaseException:
                    before.restore()  # since it will be called again
                    raise
            del self.due[0]
