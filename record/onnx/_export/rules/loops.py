"""`scan` and `while_loop`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from onnx import helper

from singe import Tensor
from singe._primitives.loop import Loop
from singe._types import dtypes
from singe._types.spec import Spec
from singe.record.onnx._export.rules.registry import writes
from singe.record.onnx._export.sizes import Dim, is_static

if TYPE_CHECKING:
    from singe.record.onnx._export.graph import Graph


@writes(Loop)
def _loop(graph: Graph, op: Loop, *operands: Tensor) -> list[str]:
    body, (carries, stacks, _) = graph.body, op.split(operands)
    assert body is not None
    inner = graph.subgraph()
    turn, goes_on, *carried = (
        graph.fresh(stem) for stem in ("turn", "goes_on", *["carry"] * op.carries)
    )
    place = inner.add("Sub", inner.scalar(-1), turn) if op.is_reversed else turn
    slices = [inner.add("Gather", each, place) for each in stacks]
    inner.names.update(zip(body.inputs, [*carried, *slices]))
    results = inner.write(body)
    results.insert(0, results[0] if op.length is None else goes_on)
    outputs = [graph.fresh("next") for _ in results]  # each needs a node of its own
    inner.nodes += [helper.make_node("Identity", [x], [y], y) for x, y in zip(results, outputs)]

    flag, count = Spec((), dtypes.bool_, None), Spec((), dtypes.int64, None)
    taken = zip([turn, goes_on, *carried], [count, flag, *(each.spec for each in body.inputs)])
    given = zip(outputs, [flag, *(each.spec for each in body.outputs)])
    takes, gives = ([_declared(*each) for each in side] for side in (taken, given))
    proto = helper.make_graph(inner.nodes, graph.fresh("body"), takes, gives)
    limits = (None, carries[0]) if op.length is None else (graph.scalar(op.length), None)
    lasts = graph.add_several("Loop", len(body.outputs), *limits, *carries, body=proto)
    stacked = zip(lasts[op.carries :], graph.call.outputs[op.carries :])
    return lasts[: op.carries] + [_stack(graph, op, *each) for each in stacked]


def _stack(graph: Graph, op: Loop, rows: str, spec: Spec) -> str:
    if not is_static(spec.shape[1:]):  # which a runtime can't know after no turn
        rows = graph.add("Reshape", rows, graph.sizes(spec.shape), allowzero=1)
    if op.is_reversed:
        return graph.add("Slice", rows, *(graph.sizes([each]) for each in (-1, -(2**63), 0, -1)))
    return rows


def _declared(name: str, spec: Spec) -> Any:
    shape = [None if isinstance(size, Dim) else size for size in spec.shape]
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(spec.dtype.dtype), shape
    )
