"""What singe asks of a library such as cuBLASLt or cuDNN."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from singe._engine.op import Call
from singe._engine.program import Settings
from singe._planner.schedule import Place


class Algorithm(NamedTuple):
    """`enqueue(addresses, workspace, stream)` takes the addresses of the operands, then results."""

    number: int
    workspace_bytes: int
    enqueue: Callable[[Sequence[int], int, Any], None]


class Library(Protocol):
    version: int

    def algorithms(
        self, call: Call, places: Sequence[Place], settings: Settings, first: int
    ) -> Iterator[Algorithm]:
        """Those that can do the call, from number `first` on, the likeliest to be fastest first."""
