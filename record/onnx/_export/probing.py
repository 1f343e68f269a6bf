"""Finds a trace that is right at every size of the dynamic axes.

Each comparison of sizes that a trace met may come out the other way at another size. So the model
is traced there too. It may refuse that size, or do the same; otherwise the first trace is wrong.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from singe.record.onnx._export.capture import Capture, Capturer
from singe.record.onnx._export.comparing import serves
from singe.record.onnx._export.errors import ExportError, line_of, model_line, refusal
from singe.record.onnx._export.sizes import Guard

_MOST_CANDIDATES = 4
_MOST_PROBES = 256
_MOST_COMBINATIONS = 64  # once each guard has been broken, probes go on up to this number
_FIX = "leave the axis out of dynamic_axes"


def general_trace(capturer: Capturer) -> Capture:
    """The first may have taken a shortcut, such as no padding. Then the next is where it fails."""
    candidate, refusals = _first_trace(capturer), dict[int, ExportError]()
    while candidate.at not in refusals and len(refusals) < _MOST_CANDIDATES:
        rivals = (x for x in _probes(capturer, candidate) if not serves(capturer, candidate, x))
        if (rival := next(rivals, None)) is None:
            return candidate
        guards = sorted(candidate.broken_at(rival.at), key=lambda guard: not guard.is_models)
        refusals[candidate.at] = refusal(
            f"{guards[0].subject} can't stay dynamic: the model branches on it here, and does "
            f"otherwise at {capturer.describe(rival.at)} than at "
            f"{capturer.describe(candidate.at)}; treat all sizes alike, or {_FIX}",
            guards[0].line,
        )
        candidate = rival
    raise refusals[0]


def _first_trace(capturer: Capturer) -> Capture:
    first = capturer.capture(0)
    if first.error is None:
        return first
    if error := capturer.capture(capturer.example_at).error:
        raise error
    ones = [name for name, size in capturer.signature.sizes.items() if size < 2]
    raise _too_rigid(capturer, ones, first)


def _probes(capturer: Capturer, candidate: Capture) -> Iterator[Capture]:
    """Traces at the nearest sizes that take other paths, but for those that the model refuses."""
    guards, refused = dict(candidate.sizes.guards), list[Capture]()
    accepted = candidate.region
    unseen = ~accepted
    for count in itertools.count():
        wanted = unseen & _break_an_untried([*guards.values()], accepted)
        if wanted.any() and count >= _MOST_PROBES:
            reason = f"the model branches on sizes in too many ways to check; {_FIX}"
            raise refusal(reason, model_line())
        if not wanted.any() and count < _MOST_COMBINATIONS:
            wanted = unseen & _combine_anew([*guards.values()], accepted)
        if not wanted.any():
            break
        probe = capturer.capture(int(wanted.argmax()))
        region = unseen & probe.region
        unseen &= ~region
        if probe.error is not None:
            refused.append(probe)
            continue
        accepted |= region
        guards |= {
            key: x for key, x in probe.sizes.guards.items() if x.is_models or key not in guards
        }
        yield probe
    _check_free(capturer, accepted & candidate.sizes.is_defined, refused)


def _break_an_untried(guards: Sequence[Guard], accepted: np.ndarray) -> np.ndarray:
    """The samples that break a guard which none of the accepted ones does."""
    broken = np.zeros_like(accepted)
    for guard in guards:
        if guard.holds[accepted].all():
            broken |= ~guard.holds
    return broken


def _combine_anew(guards: Sequence[Guard], accepted: np.ndarray) -> np.ndarray:
    """The samples at which the model's own branches go as at none of the accepted ones."""
    paths = np.zeros(accepted.shape, int)
    for guard in guards:
        if guard.is_models:
            paths = np.unique(2 * paths + guard.holds, return_inverse=True)[1]
    return ~np.isin(paths, paths[accepted])


def _check_free(capturer: Capturer, accepted: np.ndarray, refused: list[Capture]) -> None:
    """Refuse an axis that can change only at another's cost, or to 1, which always broadcasts."""
    if not refused:
        return
    changes = np.sign(capturer.samples - capturer.samples[:, :1])
    is_one_way = (changes >= 0).all(0) | (changes <= 0).all(0)
    for name, sizes, change in zip(capturer.signature.sizes, capturer.samples, changes):
        shows_freedom = is_one_way & (change != 0) & (sizes > 1)
        if not shows_freedom[accepted].any():
            witnesses = (each for each in refused if each.region[shows_freedom].any())
            raise _too_rigid(capturer, [name], next(witnesses, refused[0]))


def _too_rigid(capturer: Capturer, names: list[str], witness: Capture) -> ExportError:
    assert witness.error is not None
    error = refusal(
        f"the size of {' and '.join(map(repr, names))} can't stay dynamic, since "
        f"the model takes only the example's. At {capturer.describe(witness.at)}: {witness.error}. "
        f"Name each axis that has this size in dynamic_axes, or {_FIX}",
        line_of(witness.error),
    )
    error.__cause__ = witness.error
    return error
