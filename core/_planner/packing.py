"""Lets attention write its three gradients straight into the `cat` that would join them.

That is the gradient of one product for queries, keys and values, however the model cut it up.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from singe._planner.demands import BY_POSITION
from singe._planner.node import Node
from singe._primitives.assembly import Cat
from singe._primitives.attention import AttentionGradient
from singe._primitives.masked_attention import MaskedAttentionGradient
from singe._primitives.views import Permute, Reshape, restrided
from singe._types.layout import Layout, dense, is_dense
from singe._types.symbols import always

Readers = Mapping[Node, Sequence[Node]]


class Packed(NamedTuple):
    """A `cat` that needs no kernel, with its layout, and those of the results that lie in it."""

    cat: Node
    layout: Layout
    parts: dict[Node, Layout]


def packed(call: Node, readers: Readers) -> Packed | None:
    """How a library call's results can be packed, with all heads of a position side by side."""
    if not isinstance(call.op, AttentionGradient | MaskedAttentionGradient) or not call.siblings:
        return None
    paths = {result: _only_path(result, readers) for result in call.siblings[:3]}
    cat, *others = {path[-1] for path in paths.values()}
    if others or not isinstance(cat.op, Cat) or len(cat.inputs) != len(paths):
        return None
    results = sorted(paths, key=lambda result: cat.inputs.index(paths[result][-2]))
    batch, _, length, width = results[0].spec.shape
    if not all(always(operator.eq, each.spec.shape[2], length) for each in results):
        return None
    if any(each.spec.shape[3] != width for each in results):
        return None
    *firsts, heads = itertools.accumulate((each.spec.shape[1] for each in results), initial=0)
    strides = dense((batch, heads, length, width), BY_POSITION).strides
    parts = {
        each: Layout(_for_sizes(strides, each), first * width)
        for each, first in zip(results, firsts)
    }
    seen = [_along(paths[each][1:-1], layout) for each, layout in parts.items()]
    layout = _joined(cat, cat.op.axis, seen)
    return layout and Packed(cat, layout, parts)


def _only_path(node: Node, readers: Readers) -> list[Node]:
    """`node`, its views, and the first other reader, as long as each has just one."""
    path = [node]
    while len(readers[path[-1]]) == 1:
        path += readers[path[-1]]
        if not isinstance(path[-1].op, Reshape | Permute):
            break
    return path


def _along(views: Sequence[Node], layout: Layout | None) -> Layout | None:
    for view in views:
        layout = layout and restrided(view.call, layout)
    return layout


def _for_sizes(strides: Sequence[int], node: Node) -> tuple[int, ...]:
    return tuple(0 if size == 1 else stride for size, stride in zip(node.spec.shape, strides))


def _joined(cat: Node, axis: int, parts: Sequence[Layout | None]) -> Layout | None:
    """The layout of which `parts` are the slices, in turn, if there is one."""
    first, second = parts[:2]
    if first is None or second is None:
        return None
    sizes = [part.spec.shape[axis] for part in cat.inputs]
    step = second.offset // sizes[0]
    whole = Layout((*first.strides[:axis], step, *first.strides[axis + 1 :]))
    starts = itertools.accumulate(sizes, initial=0)
    slices = [Layout(_for_sizes(whole.strides, n), at * step) for n, at in zip(cat.inputs, starts)]
    return whole if slices == parts and is_dense(cat.spec.shape, whole) else None
