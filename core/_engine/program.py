"""The structure of a tape, without its data: the key to a plan."""

from __future__ import annotations

from typing import Any, NamedTuple

from singe._types.layout import Layout

# A call, then where each operand comes from: result n is n, input n is ~n, the next number is None.
Entry = tuple[Any, ...]


class Settings(NamedTuple):
    """Choices that change what a plan computes."""

    deterministic: bool = False
    matmul_tf32: bool = False
    conv_tf32: bool = True


class Program(NamedTuple):
    entries: tuple[Entry, ...]
    layouts: tuple[Layout, ...]  # of the inputs
    held: tuple[int, ...]  # the results that someone still holds
    writes: tuple[int | None, ...]  # for each of those, the slot of the input that it replaces
    settings: Settings
    recompute: bool


settings = Settings()  # of the process; a tape takes those that hold as it opens
