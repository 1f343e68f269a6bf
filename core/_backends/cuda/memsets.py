"""Turns a graph's small memsets into kernels.

cuBLASLt and cuDNN zero a counter before many of their kernels. In a graph, a kernel follows a
kernel at once, but the GPU idles for about 2 µs on each side of a memset.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from cuda.bindings import driver

from singe._backends.cuda.bindings import newest, results_of
from singe._backends.cuda.function import Function

ZERO = """extern "C" __global__ void zero(char* start, long long nbytes) {
  const unsigned byte = blockIdx.x * blockDim.x + threadIdx.x;
  if (byte < nbytes) start[byte] = 0;
}"""

_MOST_BYTES = 256 << 10  # past this, a thread for each byte would be slower than the memset
_THREADS = 256


def replace_memsets(graph: Any, zero: Callable[[], Function]) -> None:
    """`zero` gives the kernel of `ZERO`, which most graphs never need."""
    for memset, start, nbytes in list(_small_zeroings(graph)):
        earlier = _listed(newest("cuGraphNodeGetDependencies"), memset)
        later = _listed(newest("cuGraphNodeGetDependentNodes"), memset)
        kernel = zero().add_to(graph, earlier, -(-nbytes // _THREADS), _THREADS, [start, nbytes])
        for node in later:
            results_of(newest("cuGraphAddDependencies")(graph, [kernel], [node], None, 1))
        results_of(driver.cuGraphDestroyNode(memset))


def _small_zeroings(graph: Any) -> Iterator[tuple[Any, int, int]]:
    """Each one's node, address and size."""
    for node in _listed(driver.cuGraphGetNodes, graph):
        (kind,) = results_of(driver.cuGraphNodeGetType(node))
        if kind == driver.CUgraphNodeType.CU_GRAPH_NODE_TYPE_MEMSET:
            (memset,) = results_of(driver.cuGraphMemsetNodeGetParams(node))
            nbytes = memset.width * memset.elementSize
            if memset.value == 0 and memset.height == 1 and 0 < nbytes <= _MOST_BYTES:
                yield node, int(memset.dst), nbytes


def _listed(query: Callable[..., Any], subject: Any) -> list[Any]:
    """CUDA lists nodes once it has been asked how many there are."""
    *_, count = results_of(query(subject))
    return results_of(query(subject, count))[0] if count else []
