"""Finds a trace that is right at every size of the dynamic axes.

Each comparison of sizes that a trace met may come out the other way at another size. So the model
is traced there too. It may refuse that size, or do the same; otherwise the first trace is wrong.
"""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator

import numpy as np

from singe.record.onnx._export.capture import Capture, Capturer
from singe.record.onnx._export.comparing import are_close, have_same_ops
from singe.record.onnx._export.errors import ExportError, line_of, model_line, refusal
from singe.record.onnx._export.replay import replay
from singe.record.onnx._export.sizes import Dim, Guard

_MOST_CANDIDATES = 4
_MOST_PROBES = 256
_TOO_MANY = 2**31 - 1  # elements to compute. There, ops only change to wider indices.
_FIX = "leave the axis out of dynamic_axes"


def general_trace(capturer: Capturer) -> Capture:
    """The first may have taken a shortcut, such as no padding. Then the next is where it fails."""
    candidate, refusals = _first_trace(capturer), dict[int, ExportError]()
    while candidate.at not in refusals and len(refusals) < _MOST_CANDIDATES:
        rival = next(
            (x for x in _probes(capturer, candidate) if not _serves(capturer, candidate, x)), None
        )
        if rival is None:
            return candidate
        guards = sorted(_broken(candidate, rival.at), key=lambda guard: not guard.is_models)
        refusals[candidate.at] = refusal(
            f"{guards[0].subject} can't stay dynamic: the model branches on it here, and does "
            f"otherwise at {_text(capturer, rival.at)} than at {_text(capturer, candidate.at)}; "
            f"treat all sizes alike, or {_FIX}",
            guards[0].line,
        )
        candidate = rival
    raise refusals[0]


def _first_trace(capturer: Capturer) -> Capture:
    first = capturer.capture(0)
    if first.error is None:
        return first
    example = np.array([*capturer.signature.sizes.values()], int)
    for at in np.flatnonzero((example == capturer.samples.T).all(1)):
        if error := (capturer.capture(at) if at else first).error:
            raise error
    raise _too_rigid(capturer, [*np.array([*capturer.signature.sizes])[example < 2]], first)


def _probes(capturer: Capturer, candidate: Capture) -> Iterator[Capture]:
    """Traces at the nearest sizes that break each guard, but for those that the model refuses."""
    guards = dict(candidate.sizes.guards)
    unseen = np.ones(capturer.samples.shape[1], bool) & ~candidate.region
    accepted, refused = ~unseen, list[Capture]()
    for _ in range(_MOST_PROBES):
        untried = [each.holds for each in guards.values() if each.holds[accepted].all()]
        if not (
            wanted := np.flatnonzero(
                unseen & ~np.logical_and.reduce(untried, initial=True).astype(bool)
            )
        ).size:
            return _check_free(capturer, accepted, refused)
        probe = capturer.capture(wanted[0])
        region = unseen & probe.region
        unseen &= ~region
        unseen[probe.at] = False
        if probe.error is not None:
            refused.append(probe)
            continue
        accepted |= region
        guards |= probe.sizes.guards
        yield probe
    raise refusal(f"the model branches on sizes in too many ways to check; {_FIX}", model_line())


def _check_free(capturer: Capturer, accepted: np.ndarray, refused: list[Capture]) -> None:
    """Refuse an axis that can have only one size, or else 1, which anything broadcasts with."""
    for name, sizes in zip(capturer.signature.sizes, capturer.samples):
        if np.unique(sizes[accepted & (sizes > 1)]).size < 2:
            witness = next(each for each in refused if sizes[each.at] not in sizes[accepted])
            raise _too_rigid(capturer, [name], witness)


def _too_rigid(capturer: Capturer, names: list[str], witness: Capture) -> ExportError:
    assert witness.error is not None
    error = refusal(
        f"the size of {' and '.join(repr(str(each)) for each in names)} can't stay dynamic, since "
        f"the model takes only the example's. At {_text(capturer, witness.at)}: {witness.error}. "
        f"Name each axis that has this size in dynamic_axes, or {_FIX}",
        line_of(witness.error),
    )
    error.__cause__ = witness.error
    return error


def _serves(capturer: Capturer, candidate: Capture, probe: Capture) -> bool:
    """Whether the candidate does what the model does, wherever that takes the probe's path."""
    if candidate.output_names != probe.output_names:
        return False
    samples = np.flatnonzero(probe.region & ~candidate.region)
    nearest = dict.fromkeys([probe.at, *samples[:2]])
    blocks = [candidate.block, probe.block]
    if all(have_same_ops(blocks, at) for at in {*nearest, *samples[-1:]}):
        return True
    # One input can't show that two of the model's own branches agree. But models take shortcuts
    # at a size of 1, as singe's ops do at any, and those are meant to give the same.
    has_no_one = (capturer.samples > 1).all(0)
    own = [each for each in _broken(candidate, probe.at) if each.is_models]
    if not all(each.holds[has_no_one].all() for each in own):
        return False
    return all(_give_the_same(capturer, candidate, probe, at) for at in nearest)


def _give_the_same(capturer: Capturer, candidate: Capture, probe: Capture, at: int) -> bool:
    counts = (node.call.output.numel for node in probe.block.nodes)
    if any(isinstance(n, Dim) and not n.is_counted and n.column[at] >= _TOO_MANY for n in counts):
        return True
    inputs, axes = capturer.inputs_at(at), capturer.axes_at(at)
    try:
        expected = replay(probe.block, inputs, axes)
    except IndexError:  # the example's indices don't suit these sizes
        return True
    with contextlib.suppress(RuntimeError, IndexError, AssertionError):
        pairs = list(zip(replay(candidate.block, inputs, axes), expected))
        if not all(are_close(found.squeeze(), wanted.squeeze()) for found, wanted in pairs):
            return False
        if any(found.shape != wanted.shape for found, wanted in pairs):
            warnings.warn(
                f"at {_text(capturer, at)} the model drops an axis of size 1 from its output, "
                "which the file keeps; tell squeeze() which axis to drop",
                stacklevel=2,
            )
        return True
    return False


def _broken(candidate: Capture, at: int) -> list[Guard]:
    return [guard for guard in candidate.sizes.guards.values() if not guard.holds[at]]


def _text(capturer: Capturer, at: int) -> str:
    return ", ".join(f"{name}={size}" for name, size in capturer.axes_at(at).items())
