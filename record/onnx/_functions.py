"""A model's own functions, and the limits on inlining them."""

from __future__ import annotations

from collections.abc import Iterable

import onnx

from singe.record._errors import RecordError

# docs/onnx.md states these limits.
MAX_NODES = 1_000_000
MAX_NESTING = 64


def opsets_of(proto: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    return {("" if x.domain == "ai.onnx" else x.domain): x.version for x in proto.opset_import}


class LocalFunctions:
    """The functions that a model defines."""

    def __init__(self, functions: Iterable[onnx.FunctionProto]) -> None:
        self._by_key = {(each.domain, each.name, each.overload): each for each in functions}
        self._sizes: dict[int, int] = {}

    def called_by(self, node: onnx.NodeProto) -> onnx.FunctionProto | None:
        return self._by_key.get((node.domain, node.op_type, node.overload))

    def check_size(self, nodes: Iterable[onnx.NodeProto]) -> None:
        """Refuse, before any is inlined, calls that would never end or would fill the memory."""
        if self._size(nodes, 0) > MAX_NODES:
            raise RecordError(f"with its functions inlined, it has over {MAX_NODES:,} nodes")

    def _size(self, nodes: Iterable[onnx.NodeProto], depth: int) -> int:
        if depth > MAX_NESTING:
            raise RecordError(
                f"its functions call each other in a cycle, or nest over {MAX_NESTING} deep"
            )
        size = 0
        for node in nodes:
            graphs = (each.g for each in node.attribute if each.HasField("g"))
            size += 1 + sum(self._size(graph.node, depth + 1) for graph in graphs)
            if function := self.called_by(node):
                if id(function) not in self._sizes:
                    self._sizes[id(function)] = self._size(function.node, depth + 1)
                size += self._sizes[id(function)]
        return size
