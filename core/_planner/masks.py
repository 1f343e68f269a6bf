"""Keeps a ReLU's mask as bits, so that its gradient need not read the whole result again.

The kernel that stores the result packs the bits on its way, as a sum over eight adjacent elements.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable

from singe._engine.op import checked
from singe._planner.demands import is_library_call
from singe._planner.node import Node, reachable
from singe._planner.simplify import Builder
from singe._planner.storage import segments
from singe._primitives.base import Fusible
from singe._primitives.conv import Convolution
from singe._primitives.elementwise import AND, LE, LEFT_SHIFT, NE, RELU, WHERE, Cast
from singe._primitives.matmul import Affine, Matmul
from singe._primitives.reduce import SUM, Reduce
from singe._primitives.sources import Arange
from singe._primitives.views import Reshape
from singe._types import dtypes
from singe._types.spec import Spec

_FEWEST_ELEMENTS = 1 << 21


def with_packed_masks(graph: Builder, nodes: list[Node]) -> list[Node]:
    """The nodes in order, with those that pack and unpack each mask for which that pays."""
    masks = [node for node in nodes if _is_mask(node)]
    if not masks:
        return nodes
    segment_of = segments(nodes)
    last_loads = _last_loads(nodes, segment_of)
    stored = {_origin(each) for node in nodes if is_library_call(node) for each in node.inputs}
    bits = {}
    for mask in masks:
        relu, segment = mask.inputs[0], segment_of[mask]
        sources = [each for each in _sources([relu]) if each.rough_numel >= relu.rough_numel]
        # A batch norm's gradient loads its input anyway, and works out the mask from that.
        at_hand = {each for each in (relu, *sources) if last_loads.get(each, -1) >= segment}
        pays = relu in stored and relu not in at_hand and not at_hand.issuperset(sources)
        if pays and (axis := _adjacent_axis(relu, sources)) is not None:
            bits[relu] = _pack(graph, mask, axis)
    return _in_order(each for node in nodes for each in (node, bits.get(node, node)))


def _in_order(nodes: Iterable[Node]) -> list[Node]:
    """Each after any operands that have not come yet."""
    ordered: dict[Node, None] = {}
    for node in nodes:
        ordered.update(dict.fromkeys([*reachable(node.inputs, lambda n: n not in ordered), node]))
    return list(ordered)


def _is_mask(node: Node) -> bool:
    if node.op is not LE or node.rough_numel < _FEWEST_ELEMENTS:
        return False
    return node.inputs[0].op is RELU and node.inputs[1].literal == 0


def _origin(node: Node) -> Node:
    """What it is a reshape or a cast of."""
    while isinstance(node.op, Reshape | Cast):
        node = node.inputs[0]
    return node


def _last_loads(nodes: list[Node], segment_of: dict[Node, int]) -> dict[Node, int]:
    """The last segment in which a generated kernel loads each node."""
    computed = (
        n for n in nodes if n.op and not (n.op.is_view or is_library_call(n) or _is_mask(n))
    )
    runs = itertools.groupby(computed, segment_of.__getitem__)
    return {source: segment for segment, run in runs for source in _sources(run)}


def _sources(nodes: Iterable[Node]) -> list[Node]:
    """What kernels would load to compute the nodes, but for masks."""

    def is_inlined(node: Node) -> bool:
        return isinstance(node.op, Fusible) and node.op is not RELU and not _is_mask(node)

    operands = [each for node in nodes for each in node.inputs]
    operands += [x for node in reachable(operands, is_inlined) for x in node.inputs]
    return [each for each in operands if not is_inlined(each)]


def _adjacent_axis(relu: Node, sources: Iterable[Node]) -> int | None:
    """The axis that libraries put innermost in memory, if it divides into bytes."""
    shape = relu.spec.shape
    for source in sources:
        if isinstance(source.op, Convolution | Matmul | Affine):
            axis = 1 if isinstance(source.op, Convolution) else -1
            size = source.spec.shape[axis]
            if type(size) is int and size % 8 == 0 and len(shape) > 1 and size == shape[axis]:
                return axis % len(shape)
    return None


def _pack(graph: Builder, mask: Node, axis: int) -> Node:
    """Returns the bytes, and makes `mask` read those."""
    (relu, zero), shape = mask.inputs, mask.spec.shape
    eights = graph.add(Reshape((*shape[:axis], shape[axis] // 8, 8, *shape[axis + 1 :])), relu)
    places = graph.add(Arange(Spec((8,), dtypes.uint8, mask.spec.device)))
    places = graph.add(Reshape((8, *[1] * len(shape[axis + 1 :]))), places)
    weights = graph.add(LEFT_SHIFT, graph.constant(1), places)
    terms = graph.add(WHERE, graph.add(LE, eights, zero), weights, graph.constant(0))
    packed = graph.add(Reduce(SUM, (axis + 1,)), terms)
    unpacked = graph.add(NE, graph.add(AND, packed, weights), graph.constant(0))
    mask.call = checked(Reshape(shape), unpacked.spec)
    mask.op, mask.inputs = mask.call.op, (unpacked,)
    return packed
