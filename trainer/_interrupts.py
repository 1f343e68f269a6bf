"""Putting off Ctrl-C, and other signals that would end the process, until the run is saved."""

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
        self.is_forced = False  # by a second Ctrl-C, at any point of a step
        self._handlers: dict[int, Any] = {}
        self._process = os.getpid()

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in _stopping_signals():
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
            self.is_forced = True
            raise KeyboardInterrupt
        else:
            self.pending = number


def _stopping_signals() -> list[int]:
    """SIGHUP comes when a terminal closes. SIGUSR1 is one that Open MPI follows with no kill.

    A script or `nohup` may have its own use for those two, and keeps it.
    """
    others = [getattr(signal, name) for name in ("SIGHUP", "SIGUSR1") if hasattr(signal, name)]
    free = [number for number in others if signal.getsignal(number) is signal.SIG_DFL]
    return [signal.SIGINT, signal.SIGTERM, *free]


def _exception(number: int) -> BaseException:
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
