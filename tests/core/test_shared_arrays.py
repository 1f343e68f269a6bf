"""Tensors and NumPy arrays in one memory, against PyTorch."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest
import torch

import singe
from singe import nn, optim

WRAPS = pytest.mark.parametrize(
    "wrap", [lambda function: function, singe.jit], ids=["eager", "jit"]
)


def grid():
    return np.arange(12, dtype=np.float32).reshape(3, 4)


PAIRS = {
    "from_numpy": lambda lib: (a := grid(), lib.from_numpy(a)),
    "from a transposed array": lambda lib: (a := grid(), lib.from_numpy(a.T)),
    "from a strided array": lambda lib: (a := grid(), lib.from_numpy(a[:, ::2])),
    "as_tensor": lambda lib: (a := grid(), lib.as_tensor(a)),
    "as_tensor of another dtype": lambda lib: (a := grid(), lib.as_tensor(a, dtype=lib.float64)),
    "tensor": lambda lib: (a := grid(), lib.tensor(a)),
    "frombuffer": lambda lib: (a := grid(), lib.frombuffer(a, dtype=lib.float32).view(3, 4)),
    "a view of one": lambda lib: (a := grid(), lib.from_numpy(a).T[1:]),
    "made contiguous": lambda lib: (a := grid(), lib.from_numpy(a.T).contiguous()),
    "reshaped by a copy": lambda lib: (a := grid(), lib.from_numpy(a[:, :3]).reshape(9).view(3, 3)),
    "a clone of one": lambda lib: (a := grid(), lib.from_numpy(a).clone()),
    "a deep copy of one": lambda lib: (a := grid(), copy.deepcopy(lib.from_numpy(a))),
    "a pickle of one": lambda lib: (a := grid(), pickle.loads(pickle.dumps(lib.from_numpy(a)))),
    "written from one": lambda lib: (a := grid(), lib.zeros(3, 4).copy_(lib.from_numpy(a))),
    "numpy": lambda lib: ((x := lib.tensor(grid()) * 2).numpy(), x),
    "numpy of a view": lambda lib: ((x := lib.tensor(grid())).T[1:].numpy(), x),
    "numpy of a clone": lambda lib: ((x := lib.tensor(grid())).clone().numpy(), x),
    "numpy after a clone": lambda lib: (x := lib.tensor(grid()), y := x.clone()) and (x.numpy(), y),
    "numpy of a detached weight": lambda lib: (
        (x := lib.tensor(grid(), requires_grad=True)).detach().numpy(), x.data,
    ),
    "numpy by force": lambda lib: (
        (x := lib.tensor(grid(), requires_grad=True)).numpy(force=True), x.data,
    ),
    "asarray": lambda lib: (np.asarray(x := lib.tensor(grid())), x),
}  # fmt: skip


@WRAPS
@pytest.mark.parametrize("pair", PAIRS)
def test_writes_cross_over_as_in_pytorch(pair, wrap):
    def program(lib):
        array, tensor = PAIRS[pair](lib)
        before = tensor * 1
        array[1] += 100
        tensor.mul_(2)
        between = tensor + 0
        tensor[0] = -1
        array[-1, -1] = 7
        tensor[lib.tensor([1, 0]), 1] = 5.0
        return array, before, between, tensor

    for ours, theirs in zip(wrap(program)(singe), program(torch)):
        assert ours.tolist() == theirs.tolist()


@WRAPS
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_write_to_an_array_cannot_spoil_a_gradient(when, wrap):
    def program():
        x, weight = singe.tensor([1.0, 2]), singe.ones(2, requires_grad=True)
        array = x.numpy() if when == "before" else None
        loss = (weight * x).sum() + (weight * x[:1]).sum()
        (x.numpy() if array is None else array)[:] = 100
        loss.backward()
        return x, weight.grad

    assert [each.tolist() for each in wrap(program)()] == [[100, 100], [2, 3]]


@WRAPS
def test_an_array_follows_a_weight_through_training(wrap):
    array = np.ones(3, np.float32)
    weight = nn.Parameter(singe.from_numpy(array))
    optimizer = optim.SGD([weight], lr=0.25)

    @wrap
    def step():
        optimizer.zero_grad()
        weight.square().sum().backward()
        optimizer.step()

    step()
    array[0] = 8
    step()
    assert array.tolist() == weight.tolist() == [4, 0.25, 0.25]


def test_a_jitted_lookup_does_not_copy_a_large_table():
    array, rows = np.ones((8192, 256), np.float32), singe.tensor([5, 6])
    table = singe.from_numpy(array)

    @singe.jit
    def looked_up():
        found = table[rows] + nn.functional.embedding(rows, table)
        array[5] = 0
        return found.sum(1)

    tracemalloc.start()
    totals = looked_up().tolist()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert totals == [512, 512] and peak < array.nbytes / 4


def test_numpy_copies_where_pytorch_refuses(device):
    for x in (singe.zeros(2, requires_grad=True), singe.zeros(2, device=device)):
        x.numpy()[0] = 1
        assert x.tolist() == [int(x.is_cpu and not x.requires_grad), 0]


def test_a_read_only_array_is_left_as_it_is():
    array = np.frombuffer(bytes(8), np.float32)
    x = singe.from_numpy(array)
    x[0] = 1
    x += 1
    assert (x.tolist(), array.tolist()) == ([2, 1], [0, 0])


def test_from_numpy_takes_only_arrays():
    with pytest.raises(TypeError, match=r"not list; use singe\.tensor"):
        singe.from_numpy([1.0])
