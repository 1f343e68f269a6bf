"""A Python number that doesn't fit a dtype raises, wherever PyTorch's would."""

import math

import numpy as np
import pytest
import torch

import singe
from support.cases import each
from support.oracle import assert_close, check

TOO_LARGE = [("uint8", 300), ("uint8", np.int64(256)), ("int8", -129), ("int64", 2**63)]
NUMBERS = [
    *TOO_LARGE, ("uint8", 255), ("uint8", -1), ("uint8", -1.0), ("int32", math.inf),
    ("float16", -1e9), ("float16", 65504), ("float16", -math.inf), ("bfloat16", 3.4e38),
    ("float32", 1e39), ("float32", math.nan), ("float64", 1e39),
]  # fmt: skip


def assigned(x, key, value):
    x[key] = value
    return x


def outcome(function, lib, dtype, number, device="cpu"):
    """The result, or None if the number is refused."""
    x = lib.tensor([1, 2], dtype=getattr(lib, dtype), device=device)
    refusals = OverflowError if lib is singe else (OverflowError, RuntimeError, ValueError)
    try:
        return function(lib, x, number)
    except refusals:
        assert x.tolist() == [1, 2]
        return None


@each(
    lambda t, x, n: t.where(x > 1, n, x),
    lambda t, x, n: x.where(x > 1, n),
    lambda t, x, n: x.masked_fill_(x > 1, n),
    lambda t, x, n: t.full((2,), n, dtype=x.dtype),
    lambda t, x, n: x.fill_(n),
    lambda t, x, n: x.diag().fill_diagonal_(n),
    lambda t, x, n: assigned(x, 0, n),
    lambda t, x, n: assigned(x, x > 1, n),
    lambda t, x, n: x.scatter(0, x[:1].long(), n),
    lambda t, x, n: x.index_fill(0, x[:1].long(), n),
)
def test_fills_refuse_just_what_pytorch_does(function, device):
    for case in NUMBERS:
        ours, theirs = outcome(function, singe, *case, device), outcome(function, torch, *case)
        assert (ours is None) == (theirs is None), case
        if theirs is not None:
            assert_close(ours, theirs, what=str(case))


@each(
    lambda t, x, n: x.clamp(min=n),
    lambda t, x, n: x.clamp(max=n),
    lambda t, x, n: t.nn.functional.pad(x, (1, 0), value=n),
    lambda t, x, n: x.add(x, alpha=n),
    lambda t, x, n: x.addcmul(x, x, value=n),
    lambda t, x, n: x.index_add(0, x.long() - 1, x, alpha=n),
    lambda t, x, n: x[None, :1].addmm(x[None], x[:, None], alpha=n),
    lambda t, x, n: x ** abs(n),
    lambda t, x, n: t.linspace(0, n, 2, dtype=x.dtype),
    lambda t, x, n: t.randint(min(n, 0), max(n + 1, 1), (2,), dtype=x.dtype),
)
def test_bounds_and_factors_do_not_wrap(function):
    for case in TOO_LARGE[:3]:
        assert outcome(function, singe, *case) is outcome(function, torch, *case) is None


@each(
    lambda t, x: t.nn.functional.pad(x, (1, 0), value=-1e9),
    lambda t, x: x.uniform_(0, 1e5),
    lambda t, x: x.fill_(1j),
    lambda t, x: t.randint(-1, 1, (2,), dtype=t.uint8),
)
def test_other_numbers_that_would_change(function):
    with pytest.raises(OverflowError, match="doesn't fit in"):
        function(singe, singe.ones(2, dtype=singe.float16))


@each(
    lambda t, x, n: (x.add(n, alpha=3), x.sub(n.byte(), alpha=-1), x.add(n.half(), alpha=1000)),
    lambda t, x, n: (x.addcmul(n, n), x.addcdiv(n, x, value=3)),
    lambda t, x, n: x.half().addcmul(n.half(), x.half() / 100, value=1000),
    lambda t, x, n: x.half().addcdiv(n.half(), n.half(), value=1000),
    lambda t, x, n: (x.half() / 1000).ldexp(n // 5),
)
def test_a_result_that_fits_survives_the_steps_to_it(function):
    check(function, np.float32([1, 2]), np.int8([100, 90]), order=0)


@each(
    lambda f, x, n: f.hardtanh(x, min(n, 0), max(n, 5)),
    lambda f, x, n: f.threshold(x, n, 1),
    lambda f, x, n: f.hardshrink(x, n),
    lambda f, x, n: f.softshrink(x, abs(n) + 255),
)
@pytest.mark.parametrize("number", [-1, 300])
def test_the_bounds_of_activations_do_not_wrap(function, number):
    with pytest.raises(OverflowError, match="doesn't fit in uint8"):
        function(singe.nn.functional, singe.ones(2, dtype=singe.uint8), number)
