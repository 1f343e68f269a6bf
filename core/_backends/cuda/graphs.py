"""CUDA graphs: the work of a stream, captured once and replayed with one call."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from cuda.bindings import driver

from singe._backends.cuda.bindings import results_of

RELAXED = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED


class Graph:
    """An empty graph, or the one of a `handle`, which it then owns."""

    def __init__(self, handle: Any = None) -> None:
        self.handle = results_of(driver.cuGraphCreate(0))[0] if handle is None else handle
        weakref.finalize(self, driver.cuGraphDestroy, self.handle).atexit = False

    @staticmethod
    def captured(enqueue: Callable[[Any], None], stream: Any) -> Graph:
        """What `enqueue(stream)` launches."""
        results_of(driver.cuStreamBeginCapture(stream.ptr, RELAXED))
        try:
            enqueue(stream)
        finally:
            graph = Graph(*results_of(driver.cuStreamEndCapture(stream.ptr)))
        return graph


class Executable:
    """A call replays `graph` on `stream`. CUDA does not keep the `events` that it records alive."""

    def __init__(self, graph: Graph, stream: Any, events: list[Any]) -> None:
        (self._handle,) = results_of(driver.cuGraphInstantiate(graph.handle, 0))
        weakref.finalize(self, driver.cuGraphExecDestroy, self._handle).atexit = False
        self._stream, self._kept = driver.CUstream(stream.ptr), (graph, events)

    def __call__(self) -> None:
        results_of(driver.cuGraphLaunch(self._handle, self._stream))
