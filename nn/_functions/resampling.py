"""Linear maps along one axis, in which each result is a weighted sum of a few inputs.

The tables are small, so NumPy makes them, once. The gradient is the same op with the transposed
table, so it needs no scatter and is the same on every run.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import singe
from singe import Tensor
from singe._engine.composite import composite
from singe._types.dtypes import Dtype, wide


class Taps(NamedTuple):
    """Which inputs each result reads, and their weights. Both are (taps, results)."""

    sources: np.ndarray
    weights: np.ndarray

    def transposed(self, size: int) -> "Taps":
        """Which results each of `size` inputs feeds."""
        tap, result = np.nonzero(self.weights)
        order = np.argsort(self.sources[tap, result], kind="stable")
        tap, result = tap[order], result[order]
        source = self.sources[tap, result]
        slot = np.arange(len(source)) - np.searchsorted(source, source)
        shape = (slot.max(initial=0) + 1, size)
        fed, weights = np.zeros(shape, np.int64), np.zeros(shape)
        fed[slot, source], weights[slot, source] = result, self.weights[tap, result]
        return Taps(fed, weights)


def resample(x: Tensor, axis: int, taps: Callable[..., Taps], *options: Any) -> Tensor:
    """Apply `taps(size of the axis, *options)`."""
    tables = _tables(taps, x.shape[axis], options, wide(x.dtype), x.device)
    return _resample(x, *tables, axis=axis)


@functools.lru_cache(maxsize=256)
def _tables(
    taps: Callable[..., Taps], size: int, options: tuple[Any, ...], dtype: Dtype, device: str
) -> list[Tensor]:
    forward = taps(size, *options)
    return [
        singe.tensor(array, kind, device)
        for table in (forward, forward.transposed(size))
        for array, kind in zip(table, (singe.int32, dtype))
    ]


@composite
def _resample(x: Tensor, sources: Tensor, weights: Tensor, *_: Tensor, axis: int) -> Tensor:
    """The last two operands are the transposed table, which only the gradient reads."""
    taken = x.index_select(axis, sources.flatten()).unflatten(axis, sources.shape)
    weights = weights.view(*weights.shape, *[1] * (x.ndim - axis - 1))
    return singe.where(weights == 0, 0, taken * weights).sum(axis).to(x.dtype)


@_resample.gradient
def _(grad: Tensor, x: Tensor, *tables: Tensor, axis: int) -> tuple[Tensor]:
    return (_resample(grad, *tables[2:], *tables[:2], axis=axis),)
