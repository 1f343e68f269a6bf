"""Whether a trace from one sample does the same as one from another."""

from __future__ import annotations

import contextlib
import warnings

import numpy as np

import singe
from singe import Tensor
from singe.record.onnx._export.capture import Capture, Capturer
from singe.record.onnx._export.errors import model_line
from singe.record.onnx._export.nodes import Block, largest
from singe.record.onnx._export.numbering import Numbering
from singe.record.onnx._export.replay import replay
from singe.record.onnx._export.tables import differ_only_in_equal_tables

_TOO_MANY = 2**31 - 1  # elements to compute. There, ops only change to wider indices.
_MOST_WASTE = 64  # a way that suits small sizes may need far more memory at large ones


def serves(capturer: Capturer, candidate: Capture, probe: Capture) -> bool:
    """Whether the candidate does what the model does, wherever that takes the probe's path."""
    if candidate.output_names != probe.output_names:
        return False
    samples = np.flatnonzero(probe.region & ~candidate.region)
    nearest = dict.fromkeys([probe.at, *samples[:2]])
    blocks = candidate.block, probe.block
    if all(_have_same_ops(capturer, *blocks, at) for at in {*nearest, *samples[-1:]}):
        return True
    if differ_only_in_equal_tables(capturer, blocks, np.union1d(samples, [probe.at])):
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
        _have_same_ops(capturer, candidate.block, other.block, other.at)
        or _give_the_same(capturer, candidate, other, other.at, is_noisy=True)
    )


def first_difference(capturer: Capturer, candidate: Capture, other: Capture) -> str:
    """The line of the first call that `other` makes and the candidate doesn't, or the reverse."""
    caller = model_line()  # which has the calls that the export itself made
    numbering, blocks = Numbering(capturer.state.names, other.at), [other.block, candidate.block]
    numbers = [numbering.of_values(each) for each in blocks]
    shared = {*numbers[0].values()} & {*numbers[1].values()}
    for block, known in zip(blocks, numbers):
        for node in block.nodes:
            is_own = node.results[0] in known and known[node.results[0]] not in shared
            if is_own and node.line != caller:
                return node.line
    return caller


def _have_same_ops(capturer: Capturer, first: Block, second: Block, at: int) -> bool:
    numbering = Numbering(capturer.state.names, at)
    return numbering.of_outputs(first) == numbering.of_outputs(second)


def _give_the_same(
    capturer: Capturer, candidate: Capture, probe: Capture, at: int, is_noisy: bool
) -> bool:
    """On the example, to which noise may be added, since zeros would hide most differences."""
    most, usual = (largest(each.block, at) for each in (candidate, probe))
    if usual >= _TOO_MANY:
        return True
    if most > _MOST_WASTE * max(usual, 1 << 20):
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


def _are_close(first: Tensor, second: Tensor) -> bool:
    """Whether they differ by no more than another order of rounding would explain."""
    if (first.shape, first.dtype) != (second.shape, second.dtype):
        return False
    if not (first.is_floating_point() and first.numel()):
        return singe.equal(first, second)
    tolerance = singe.finfo(first.dtype).eps ** (2 / 3)
    scale = second.nan_to_num(0, 0, 0).abs().clamp(max=1e4).float().mean().item()
    return singe.allclose(first, second, tolerance, 4 * tolerance * scale, equal_nan=True)
