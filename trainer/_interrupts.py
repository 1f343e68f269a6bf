"""Putting off Ctrl-C and SIGTERM until the run is saved."""

from __future__ import annotations

import os
import signal
import threading
from typing import Any, Self


class Interrupts:
    """In this block a signal is only noted, and raised at its end. A second Ctrl-C acts at once."""

    def __init__(self) -> None:
        self.pending: int | None = None
        self.relayed: int | None = None  # by another rank; it doesn't count as a first Ctrl-C
        self._handlers: dict[int, Any] = {}
        self._process = os.getpid()

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) is not None:  # else it could not be put back
                    self._handlers[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, kind: Any, *exception: object) -> None:
        self._restore()
        if kind is None and (number := self.relayed or self.pending):
            if callable(handler := self._handlers.get(number)):
                handler(number, None)
            raise _exception(number)

    def _restore(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _note(self, number: int, frame: Any) -> None:
        if os.getpid() != self._process:  # a forked child inherited this handler
            self._restore()
            signal.raise_signal(number)
        elif self.pending == number == signal.SIGINT:
            raise KeyboardInterrupt
        else:
            self.pending = number


def _exception(number: int) -> BaseException:
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
