"""The less common ways in which two tensors come to share their writes, against PyTorch."""

import copy

import pytest
import torch

import singe
from support.oracle import assert_close

WAYS = {
    "einsum transpose": lambda lib, x: (x, lib.einsum("ij->ji", x)),
    "einsum diagonal": lambda lib, x: (x, lib.einsum("ii->i", x)),
    "einsum sum": lambda lib, x: (x, lib.einsum("ij->i", x)),
    "Tensor": lambda lib, x: (x, lib.Tensor(x)),
    "FloatTensor": lambda lib, x: (x, lib.FloatTensor(x)),
    "copy": lambda lib, x: (x, copy.copy(x)),
    "deep copy of one": lambda lib, x: (x, copy.deepcopy(x[0])),
    "deep copy of views": lambda lib, x: copy.deepcopy((x, x.T[1])),
    "deep copy of detached": lambda lib, x: copy.deepcopy((x.detach(), x.detach())),
    "deep copy of Parameters": lambda lib, x: copy.deepcopy(
        (lib.nn.Parameter(x, False), lib.nn.Parameter(x, False))
    ),
}


@pytest.mark.parametrize("wrap", [lambda function: function, singe.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("way", WAYS)
def test_writes_are_shared_as_in_pytorch(way, wrap):
    def program(lib):
        x = lib.tensor([[1.0, 2], [3, 4]])
        first, second = WAYS[way](lib, x)
        second.mul_(3)
        first.add_(1)
        return x, first, second

    for got, wanted in zip(wrap(program)(singe), program(torch)):
        assert_close(got, wanted)


def test_gradients_pass_through_the_legacy_constructor():
    x = singe.ones(2, requires_grad=True)
    (singe.Tensor(x * 2) + x).sum().backward()
    assert x.grad.tolist() == [3, 3]
