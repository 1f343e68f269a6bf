"""The unit that a plan puts on a stream."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from singe._backends.cuda.batching import Work
from singe._backends.cuda.kernels import Addresses
from singe._planner.schedule import Buffer


class Operation(NamedTuple):
    """A launch or a library call, ready for the addresses of its buffers and a stream."""

    works: Sequence[Work]
    buffers: Sequence[Buffer]
    enqueue: Callable[[Addresses, Any], None]
