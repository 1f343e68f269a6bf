"""A CUDA graph that repeats by itself, with a "while" node. It needs a driver for CUDA 12.4."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from cuda.bindings import driver

from singe._backends.cuda.bindings import newest, results_of
from singe._backends.cuda.graphs import RELAXED, Graph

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


def add_do_while(graph: Graph, enqueue: Callable[[int], None], stream: Any) -> Any:
    """`enqueue(condition)` puts a turn on `stream`, and ends it with `go_on`. Returns the body."""
    condition, node = _add_while_node(graph.handle)
    body = node.conditional.phGraph_out[0]
    results_of(driver.cuStreamBeginCaptureToGraph(stream.ptr, body, None, None, 0, RELAXED))
    try:
        enqueue(int(condition))
    finally:
        results_of(driver.cuStreamEndCapture(stream.ptr))
    return body


def _add_while_node(graph: Any) -> tuple[Any, Any]:
    """The handle of its condition, and its parameters, which now have its empty body."""
    (context,) = results_of(driver.cuCtxGetCurrent())
    starts_true = 1, 1  # the default value, and the flag by which each launch assigns it
    (condition,) = results_of(driver.cuGraphConditionalHandleCreate(graph, context, *starts_true))
    node = driver.CUgraphNodeParams()
    node.type = driver.CUgraphNodeType.CU_GRAPH_NODE_TYPE_CONDITIONAL
    node.conditional.type = driver.CUgraphConditionalNodeType.CU_GRAPH_COND_TYPE_WHILE
    node.conditional.handle, node.conditional.size, node.conditional.ctx = condition, 1, context
    results_of(newest("cuGraphAddNode")(graph, None, None, 0, node))
    return condition, node
