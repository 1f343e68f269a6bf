"""Seeded complex numbers and matrices."""

import numpy as np

from support.oracle import normal


def complex_normal(*shape, seed=0):
    return np.asarray(normal(*shape, seed=seed) + 1j * normal(*shape, seed=seed + 50), np.complex64)


def matrices(kind, *shape, seed=0):
    """Real ones are float64, so that comparisons can be tight."""
    if kind == "complex":
        return complex_normal(*shape, seed=seed)
    return normal(*shape, dtype=np.float64, seed=seed)


def well_conditioned(kind, *shape):
    x = matrices(kind, *shape)
    return x + (2 * shape[-1] * np.eye(shape[-1])).astype(x.dtype)
