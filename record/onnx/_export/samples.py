"""The sizes at which a model's arithmetic and branches on its dynamic axes are examined."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

# docs/onnx.md states these limits.
_DENSE = 4096
_LARGEST = 1 << 20

_MOST_BITS = 36  # of a product of sizes, so that a count of elements stays within int64
_MIXTURES = 2048


def samples_around(example: Sequence[int]) -> np.ndarray:
    """(axes, samples), ever farther from the first.

    That is the example, but with 2 for 1, which broadcasts and so would hide an axis. Each axis
    varies alone, with those that may have to equal it, and with all others. Only an axis that is
    empty in the example is ever 0.
    """
    start = [max(size, 2) for size in example]
    first, axes = np.array(start, np.int64), range(len(start))
    groups = {(axis,) for axis in axes} | {tuple(np.flatnonzero(first == size)) for size in start}
    rows = [np.outer([1, 2, 3, 4], each) for each in (first, np.array(example, np.int64))]
    for group in groups:
        sizes = _sizes_for(start[group[0]], most=2 ** (_MOST_BITS / len(group)))
        varied = np.tile(first, (len(sizes), 1))
        varied[:, group] = sizes[:, None]
        rows.append(varied)
    if len(start) > 1:
        random = np.random.default_rng(0)
        rows += [random.integers(1, most, (_MIXTURES, len(start))) for most in (9, 2 * first + 64)]
    samples = np.unique(np.vstack(rows), axis=0) if start else first[None]
    distances = abs(np.log(np.maximum(samples, 0.5) / first)).sum(1)
    return np.ascontiguousarray(samples[np.argsort(distances, kind="stable")].T)


def _sizes_for(size: int, most: float) -> np.ndarray:
    spaced = np.geomspace(_DENSE, _LARGEST, 129).round().astype(np.int64)
    sizes = np.r_[1 : _DENSE + 1, spaced, size - 64 : size + 65, size * np.arange(2, 9)]
    return sizes[(sizes >= 1) & (sizes <= most)]
