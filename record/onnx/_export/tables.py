"""Tables: what a model computes from sizes and weights alone, such as positions or a mask.

A model may keep one, and make it anew at a size that it doesn't fit. The two paths then differ in
their calls. But no input's value enters a table, so computing both shows whether they are equal.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

import singe
from singe import Tensor
from singe._engine.value import Value
from singe.record.onnx._export.capture import Capturer
from singe.record.onnx._export.nodes import Block, Source, Traced, largest, needed
from singe.record.onnx._export.numbering import Numbering
from singe.record.onnx._export.replay import replay

_SPACED = 16  # samples, besides the least and the greatest of each axis; docs/onnx.md has it
_MOST_ELEMENTS = 1 << 24


def differ_only_in_equal_tables(
    capturer: Capturer, blocks: Sequence[Block], samples: np.ndarray
) -> bool:
    sizes = capturer.samples[:, samples]
    spaced = np.linspace(0, len(samples) - 1, _SPACED).astype(int)
    chosen = samples[np.unique([*spaced, *sizes.argmin(1), *sizes.argmax(1)])]
    try:
        return all(_are_alike(capturer, blocks, at) for at in chosen)
    except (RuntimeError, ValueError, LookupError, AssertionError):  # a path doesn't fit a size
        return False


def _are_alike(capturer: Capturer, blocks: Sequence[Block], at: int) -> bool:
    numbering = Numbering(capturer.state.names, at)
    numbers = [numbering.of_values(each) for each in blocks]
    tables = [{x: known[x] for x in _tables_of(each)} for each, known in zip(blocks, numbers)]
    shared = set.intersection(*({*each.values()} for each in tables))
    seen, outputs = list[Tensor](), []
    for block, numbered in zip(blocks, tables):
        own = [table for table, number in numbered.items() if number not in shared]
        nodes = needed([node for node in block.nodes if not _has_data(node.results[0])], own)
        making = Block([], nodes, own)
        if largest(making, at) > _MOST_ELEMENTS:
            return False
        computed = replay(making, [], capturer.axes_at(at))
        seen += computed
        labels = [[_are_equal(table, each) for each in seen].index(True) for table in computed]
        outputs.append(numbering.of_outputs(block, dict(zip(own, labels))))
    return outputs[0] == outputs[1]


def _tables_of(block: Block) -> list[Value]:
    """Those that meet the inputs' values, or are outputs."""
    nodes = (node for node in needed(block.nodes, block.outputs) if _has_data(node.results[0]))
    used = [*block.outputs, *(each for node in nodes for each in node.operands)]
    return [each for each in used if not (_has_data(each) or each.spec.is_number)]


def _has_data(value: Value) -> bool:
    return isinstance(value, Traced) and Source.DATA in value.source


def _are_equal(first: Tensor, second: Tensor) -> bool:
    """But for the last digits, in which two kernels for one function may differ."""
    if (first.shape, first.dtype) != (second.shape, second.dtype):
        return False
    if not first.is_floating_point():
        return singe.equal(first, second)
    return singe.allclose(first, second, 8 * singe.finfo(singe.float32).eps, 0, equal_nan=True)
