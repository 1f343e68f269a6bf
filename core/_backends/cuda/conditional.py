"""A CUDA graph that repeats by itself, with a "while" node. It needs a driver for CUDA 12.4."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from cuda.bindings import driver

from singe._backends.cuda.bindings import results_of

OLDEST_DRIVER = 12040

GO_ON = """
extern "C" __device__ __cudart_builtin__ void cudaGraphSetConditional(unsigned long long, unsigned);
extern "C" __global__ void go_on(
    unsigned long long condition, const bool* flag, const volatile long long* fault) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");  // it starts early
#endif
  cudaGraphSetConditional(condition, *flag && !(fault && *fault));
}"""


class DoWhile:
    """`enqueue(condition)` puts a turn on the `capturing` stream, and ends it with `go_on`."""

    def __init__(self, enqueue: Callable[[int], None], capturing: Any, stream: Any) -> None:
        self._stream = stream
        (graph,) = results_of(driver.cuGraphCreate(0))
        weakref.finalize(self, driver.cuGraphDestroy, graph).atexit = False
        condition, node = _add_while_node(graph)
        body = node.conditional.phGraph_out[0]
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        results_of(driver.cuStreamBeginCaptureToGraph(capturing.ptr, body, None, None, 0, mode))
        try:
            enqueue(int(condition))
        finally:
            results_of(driver.cuStreamEndCapture(capturing.ptr))
        (self._executable,) = results_of(driver.cuGraphInstantiate(graph, 0))
        weakref.finalize(self, driver.cuGraphExecDestroy, self._executable).atexit = False

    def __call__(self) -> None:
        results_of(driver.cuGraphLaunch(self._executable, self._stream.ptr))


def _add_while_node(graph: Any) -> tuple[Any, Any]:
    """The handle of its condition, and its parameters, which now have its empty body."""
    (context,) = results_of(driver.cuCtxGetCurrent())
    starts_true = 1, 1  # the default value, and the flag by which each launch assigns it
    (condition,) = results_of(driver.cuGraphConditionalHandleCreate(graph, context, *starts_true))
    node = driver.CUgraphNodeParams()
    node.type = driver.CUgraphNodeType.CU_GRAPH_NODE_TYPE_CONDITIONAL
    node.conditional.type = driver.CUgraphConditionalNodeType.CU_GRAPH_COND_TYPE_WHILE
    node.conditional.handle, node.conditional.size, node.conditional.ctx = condition, 1, context
    # The first is CUDA 12's name for it.
    add_node = getattr(driver, "cuGraphAddNode_v2", driver.cuGraphAddNode)
    results_of(add_node(graph, None, None, 0, node))
    return condition, node
