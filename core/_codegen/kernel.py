"""A generated kernel, and how its loops are spread over a device."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from singe._codegen.signature import Argument
from singe._planner.schedule import Buffer


class Tiling(NamedTuple):
    """How a nest is spread over a device."""

    lanes: int = 1  # adjacent iterations of the innermost loop that a thread does at once
    kept_threads: int = 1
    reduced_threads: int = 1
    splits: int = 1  # blocks that share a total: of the reduced loops, or else of a column
    has_vectors: bool = False  # lanes are loaded and stored by single instructions
    has_spare_threads: bool = True  # if not, a block is one thread, and each has an item
    is_interleaved: bool = False  # splits take turns, from the end, where the cache is still warm
    resident_blocks: int = 0  # on a multiprocessor, if so few that each thread should load more
    is_crosswise: bool = False  # a warp of a reduction spans `Nest.crossing` too
    patch: int = 0  # in a map, a warp goes on along `Nest.crossing` after so many threads


@dataclass
class Kernel:
    """A function with no name yet, and how to launch it."""

    source: str
    types: list[str]
    arguments: list[Argument]
    blocks: int
    threads: int
    resident_blocks: int
    writes: set[Buffer]
    repeats_loads: bool  # many times, and counts on the compiler to merge them
    runs_backward: bool  # through memory, whatever the order of its blocks

    @property
    def buffers(self) -> list[Buffer]:
        return [argument for argument in self.arguments if isinstance(argument, Buffer)]
