"""Seeded complex numbers and matrices."""

import numpy as np

from support.oracle import normal


def complex_normal(*shape, seed=0):
    return np.asarray(normal(*shape, seed=seed) + 1j * normal(*shape, seed=seed + 50), np.complex64)
