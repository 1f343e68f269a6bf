import copy
import pickle

import numpy as np
import pytest
import torch

import singe
from support.cases import DTYPES, each
from support.oracle import check, normal, to_torch


@each(
    lambda t, x: [t.tensor(data) for data in (1, 1.5, True, [], [[1, 2.5]], [True, 2], range(3))],
    lambda t, x: (t.tensor(np.ones(2)), t.tensor([np.float64(1)]), t.tensor([1.7], dtype=t.long)),
    lambda t, x: (t.tensor([x[0, 0], x[1, 1]]), t.as_tensor(x), t.from_numpy(np.int8([1]))),
    lambda t, x: t.frombuffer(bytearray(range(8)), dtype=t.int16, count=2, offset=2),
    lambda t, x: (t.zeros(2, 3), t.ones((2,), dtype=t.bool), t.zeros(()), t.ones(size=(0, 2))),
    lambda t, x: (t.full((2,), 3), t.full((2,), 3.0), t.full([], True), t.full_like(x, 2)),
    lambda t, x: (
        t.zeros_like(x, dtype=t.int),
        x.new_ones(2),
        x.new_full((2,), 3),
        x.new_tensor([1]),
    ),
    lambda t, x: (t.zeros(2, dtype=float), t.zeros(2, dtype=int), x.to(bool), x.to(t.double)),
    lambda t, x: (t.arange(4), t.arange(1, 2, 0.3), t.arange(5, 0, -2), t.arange(0), t.arange(3.0)),
    lambda t, x: (t.arange(end=3), t.arange(0, 6, step=2, dtype=t.half)),
    lambda t, x: [t.linspace(-1, 2, steps) for steps in (0, 1, 2, 7)],
    lambda t, x: (t.linspace(0, 10, 4, dtype=t.long), t.logspace(-1, 2, 4), t.logspace(0, 3, 3, 2)),
    lambda t, x: (t.eye(3), t.eye(2, 4, dtype=t.bool), t.eye(0)),
    lambda t, x: (t.tril_indices(3, 4), t.triu_indices(4, 3, 1), x.clone().fill_diagonal_(2)),
    lambda t, x: (t.Tensor([1, 2]), t.LongTensor([[1]]), t.FloatTensor(2, 3).zero_(), t.Tensor()),
    lambda t, x: (x.type(t.int), x.type(t.LongTensor), x.type("torch.HalfTensor"), x.new([1, 2])),
    lambda t, x: (x.type(x.double().type()), x.new(2, 1).fill_(1), x.long().type_as(x)),
)
def test_like_pytorch(function):
    check(function, normal(2, 3), order=0)


@pytest.mark.parametrize("dtype", DTYPES[1:], ids=str)
def test_limits(dtype):
    theirs = to_torch(np.zeros((), dtype)).dtype
    floating = ["eps", "tiny", "smallest_normal", "resolution"] * theirs.is_floating_point
    info = "finfo" if floating else "iinfo"
    for name in ["bits", "min", "max", "dtype", *floating]:
        assert getattr(getattr(singe, info)(dtype), name) == getattr(
            getattr(torch, info)(theirs), name
        )


def test_small_questions():
    x = singe.zeros(2, 3)
    assert singe.is_tensor(x)
    assert not singe.is_tensor(x.numpy())
    assert isinstance(x.dtype, singe.dtype)
    assert isinstance(x, singe.FloatTensor)
    assert not isinstance(x, singe.LongTensor)
    assert (singe.numel(x), x.nelement(), x.ndimension(), x.get_device()) == (6, 6, 2, -1)
    assert singe.result_type(x.int(), 1.5) == singe.get_default_dtype() == singe.float32
    assert singe.can_cast(singe.int64, singe.half)
    assert not singe.can_cast(singe.half, singe.int64)
    assert singe.broadcast_shapes((2, 1), 3) == (2, 3)


def test_copies_and_python_numbers(device):
    x = singe.tensor([1.5, 2], device=device, requires_grad=True)
    for twin in (copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        assert (twin.tolist(), twin.requires_grad, twin.device) == ([1.5, 2], True, x.device)
    assert (float(x[0]), int(x[0]), f"{x[0]:.2f}", "abc"[x.long()[1]]) == (1.5, 1, "1.50", "c")
    assert reversed(x).tolist() == [2, 1.5]


@pytest.mark.parametrize(
    "data",
    [[1.5, -0.25], [1.0, 20.0], [1.5, 0.001], 1e-7, [[True], [False]], [3, 400], [0.5] * 2000],
    ids=lambda data: str(data)[:20],
)
def test_printing_like_pytorch(data):
    assert repr(singe.tensor(data)).split() == repr(torch.tensor(data)).split()


def test_printing_shows_what_the_values_dont():
    assert repr(singe.ones(2, dtype=singe.bfloat16)) == "tensor([1., 1.], dtype=singe.bfloat16)"
    assert repr(singe.ones(2, requires_grad=True)) == "tensor([1., 1.], requires_grad=True)"
    assert repr(singe.zeros(0, 2)) == "tensor([], size=(0, 2))"
    singe.set_printoptions(precision=1, sci_mode=False)
    try:
        assert repr(singe.tensor([1e-6, singe.nan, 2.26])) == "tensor([0.0, nan, 2.3])"
    finally:
        singe.set_printoptions(profile="default")
