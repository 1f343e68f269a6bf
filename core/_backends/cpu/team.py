"""Loads the kernels that are written by hand, and the threads that compiled code runs on.

Python's threads take as long to wake as a decoder's product takes to run, so these are C's.
"""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Callable
from pathlib import Path

from singe._backends.cpu import compiler
from singe._threads import thread_count


def source(*headers: str) -> str:
    return "".join(Path(__file__).with_name(name).read_text() for name in headers)


@functools.cache
def function(name: str, words: int, headers: tuple[str, ...] = ()) -> Callable[..., int]:
    """A function of team.h or of the `headers`, which takes so many addresses and integers."""
    found = library(headers)[name]
    found.argtypes, found.restype = [ctypes.c_void_p] * words, ctypes.c_void_p
    return found


@functools.cache
def library(headers: tuple[str, ...]) -> ctypes.CDLL:
    return compiler.load(source("team.h", *headers))


def current() -> int:
    """The address of the team to use now."""
    return _team(os.getpid(), thread_count())


@functools.cache
def _team(process: int, threads: int) -> int:
    """One for each process, since threads don't survive a fork."""
    return function("new_team", 1)(threads)
