"""Whether a trace from one sample does the same as one from another."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

import singe
from singe import Tensor
from singe._engine.reading import read_value
from singe._engine.value import Value
from singe._planner.sizes import parts_of, substituted
from singe._primitives.loop import Loop
from singe._primitives.moves import Clone
from singe._primitives.slices import Slice
from singe._primitives.sources import Uniform
from singe._primitives.views import Expand, Reshape
from singe._types.shape import Shape
from singe.nn._functions.padding import _pad_constant
from singe.record.onnx._export.capture import Capture, Capturer
from singe.record.onnx._export.errors import model_line
from singe.record.onnx._export.nodes import Block, Node, needed
from singe.record.onnx._export.replay import replay
from singe.record.onnx._export.rules.resize import Resize
from singe.record.onnx._export.sizes import Dim

_TOO_MANY = 2**31 - 1  # elements to compute. There, ops only change to wider indices.
_MOST_WASTE = 64  # a way that suits small sizes may need far more memory at large ones


def serves(capturer: Capturer, candidate: Capture, probe: Capture) -> bool:
    """Whether the candidate does what the model does, wherever that takes the probe's path."""
    if candidate.output_names != probe.output_names:
        return False
    samples = np.flatnonzero(probe.region & ~candidate.region)
    nearest = dict.fromkeys([probe.at, *samples[:2]])
    blocks = [candidate.block, probe.block]
    if all(_have_same_ops(blocks, at, capturer.state.names) for at in {*nearest, *samples[-1:]}):
        return True
    # One input can't show that two of the model's own branches agree. But models take shortcuts
    # at a size of 1, as singe's ops do at any, and those are meant to give the same.
    has_no_one = (capturer.samples > 1).all(0)
    own = [each for each in candidate.broken_at(probe.at) if each.is_models]
    if not all(each.holds[has_no_one].all() for each in own):
        return False
    trials = [(probe.at, True), *((at, False) for at in nearest)]
    return all(_give_the_same(capturer, candidate, probe, *trial) for trial in trials)


def agree_at(capturer: Capturer, candidate: Capture, other: Capture) -> bool:
    """Whether they do the same at the sample where `other` was traced."""
    return candidate.output_names == other.output_names and (
        _have_same_ops([candidate.block, other.block], other.at, capturer.state.names)
        or _give_the_same(capturer, candidate, other, other.at, is_noisy=True)
    )


def first_difference(capturer: Capturer, candidate: Capture, other: Capture) -> str:
    """The line of the first call that `other` makes and the candidate doesn't, or the reverse."""
    caller = model_line()  # which has the calls that the export itself made
    for blocks in ((candidate.block, other.block), (other.block, candidate.block)):
        numbers, known = _numbers_for(capturer.state.names)
        _numbered(blocks[0], other.at, numbers, dict(known))
        count = len(numbers)
        _numbered(blocks[1], other.at, numbers, known)
        for node in blocks[1].nodes:
            if known.get(node.results[0], 0) >= count and node.line != caller:
                return node.line
    return caller


def _give_the_same(
    capturer: Capturer, candidate: Capture, probe: Capture, at: int, is_noisy: bool
) -> bool:
    """On the example, to which noise may be added, since zeros would hide most differences."""
    largest, usual = (_largest(each.block, at) for each in (candidate, probe))
    if usual >= _TOO_MANY:
        return True
    if largest > _MOST_WASTE * max(usual, 1 << 20):
        return False
    inputs, axes = capturer.inputs_at(at), capturer.axes_at(at)
    if is_noisy:
        random = np.random.default_rng(0)
        inputs = [
            x + singe.tensor(random.normal(size=x.shape)).to(x) if x.is_floating_point() else x
            for x in inputs
        ]
    try:
        expected = replay(probe.block, inputs, axes)
    except IndexError:  # the example's indices don't suit these sizes
        return True
    with contextlib.suppress(RuntimeError, ValueError, IndexError, AssertionError):
        pairs = list(zip(replay(candidate.block, inputs, axes), expected))
        if not all(_are_close(found.squeeze(), wanted.squeeze()) for found, wanted in pairs):
            return False
        if not is_noisy and any(found.shape != wanted.shape for found, wanted in pairs):
            warnings.warn(
                f"at {capturer.describe(at)} the model drops an axis of size 1 from its output, "
                "which the file keeps; tell squeeze() which axis to drop",
                stacklevel=2,
            )
        return True
    return False


def _largest(block: Block, at: int) -> int:
    """The elements of its largest result, at a sample."""
    counts: list[Any] = [node.call.output.numel for node in block.nodes]
    return max((n.column[at] for n in counts if isinstance(n, Dim) and not n.is_counted), default=0)


def _have_same_ops(blocks: Sequence[Block], at: int, state: Iterable[Value]) -> bool:
    """Whether, at this sample, they are the same calls, but for those that change nothing."""
    numbers, known = _numbers_for(state)
    first, *others = (_numbered(each, at, numbers, dict(known)) for each in blocks)
    return all(each == first for each in others)


def _numbers_for(state: Iterable[Value]) -> tuple[dict[Hashable, int], dict[Value, int]]:
    known = {value: number for number, value in enumerate(state)}
    return dict(known.items()), known


def _numbered(block: Block, at: int, numbers: dict[Hashable, int], known: dict[Value, int]) -> Any:
    """A number for each output. Values that are computed alike have the same one."""

    def number(value: Value) -> int:
        if value not in known:
            known[value] = numbers.setdefault(_constant(value, size), len(numbers))
        return known[value]

    def size(symbol: Any) -> Any:
        return symbol.column[at].item() if isinstance(symbol, Dim) else symbol

    reshaped: dict[int, tuple[int, Shape]] = {}  # what each was reshaped from
    depth = sum(getattr(each, "node", 0) is None for each in known)
    for position, value in enumerate(block.inputs, depth):
        known[value] = numbers.setdefault(("input", position), len(numbers))
    for node in needed(block.nodes, block.outputs):
        operands = tuple(map(number, node.operands))
        if _changes_nothing(node, size):
            known[node.results[0]] = operands[0]
            continue
        op: Any = node.call.op
        if isinstance(op, Reshape):  # several in a row are one, or none
            before = (operands[0], substituted(node.call.inputs[0].shape, size))
            first, shape = reshaped.get(operands[0], before)
            if shape == substituted(op.shape, size):
                known[node.results[0]] = first
                continue
            operands = (first,)
        if isinstance(op, Uniform):  # the file has neither the seed nor the draw
            operands = ()
        if isinstance(op, Loop) and node.body:
            turn = _numbered(node.body, at, numbers, dict(known))
            op = (turn, op.carries, op.length, op.is_reversed)
        call = (_hashable(substituted(op, size)), operands)
        for position, value in enumerate(node.results):
            known[value] = numbers.setdefault((call, position), len(numbers))
            if isinstance(op, Reshape):
                reshaped[known[value]] = first, shape
    return tuple(map(number, block.outputs))


def _constant(value: Value, size: Callable[[Any], Any]) -> Hashable:
    if value.spec.is_number:
        return repr(size(value.data))
    return value.spec, hash(np.asarray(read_value(value)).tobytes())


def _changes_nothing(node: Node, size: Callable[[Any], Any]) -> bool:
    op = node.call.op
    if isinstance(op, Slice):
        may_keep_all = all(size(span.step) == 1 or size(span.size) == 1 for span in op.spans)
    elif getattr(op, "function", None) is _pad_constant:
        may_keep_all = not np.any(substituted(vars(op)["statics"]["sides"], size))
    elif isinstance(op, Resize):
        may_keep_all = op.factors is None
    else:
        may_keep_all = isinstance(op, Expand | Clone)
    shapes = (substituted(each.shape, size) for each in (*node.call.inputs[:1], node.call.output))
    return may_keep_all and len(set(shapes)) == 1


def _hashable(thing: Any) -> Hashable:
    """Equal for ops that have equal arguments, as composites are not."""
    parts = parts_of(thing)
    return thing if parts is None else (type(thing), *map(_hashable, parts))


def _are_close(first: Tensor, second: Tensor) -> bool:
    """Whether they differ by no more than another order of rounding would explain."""
    if (first.shape, first.dtype) != (second.shape, second.dtype):
        return False
    if not (first.is_floating_point() and first.numel()):
        return singe.equal(first, second)
    tolerance = singe.finfo(first.dtype).eps ** (2 / 3)
    scale = second.nan_to_num(0, 0, 0).abs().clamp(max=1e4).float().mean().item()
    return singe.allclose(first, second, tolerance, 4 * tolerance * scale, equal_nan=True)
