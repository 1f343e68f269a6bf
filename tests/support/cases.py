"""Tables of cases for the tests of ops."""

import linecache

import numpy as np
import pytest

import singe

DTYPES = [
    singe.bool, singe.uint8, singe.int8, singe.int16, singe.int32, singe.int64,
    singe.float16, singe.bfloat16, singe.float32, singe.float64,
]  # fmt: skip
SPECIAL = np.float32([-np.inf, -2.5, -1, -0.5, -0.0, 0, 0.5, 1, 1.5, 2.5, np.inf, np.nan])


def each(*functions):
    """Run a test for each lambda, which it takes as `function`. Its source line names the case."""
    return pytest.mark.parametrize("function", functions, ids=source)


def source(function):
    line = linecache.getline(function.__code__.co_filename, function.__code__.co_firstlineno)
    return line.partition(": ")[2].strip().rstrip(",")


def typed(array, dtype):
    """Normal numbers as any dtype. Integers and bools come with many ties."""
    if dtype == singe.bool:
        return np.asarray(array > 0)
    if np.dtype(dtype).kind in "iu":
        return np.asarray(np.round(abs(array) * 2 if dtype == singe.uint8 else array * 2), dtype)
    return array.astype(dtype)
