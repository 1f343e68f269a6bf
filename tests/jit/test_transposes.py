"""Kernels whose operands lie across each other, with a warp's threads spread over both."""

import pytest

import singe
from singe._backends.cuda import tiling
from singe.nn import functional as F
from support.oracle import assert_close, normal


def added(x, across):
    return [(x + across.mT).relu(), x.double() * across.mT.half(), x.clone().copy_(across.mT)]


def summed(x, across):
    return [(x * across.mT).sum(axes) for axes in (1, 2, (0, 1), (0, 2))]


def normalized(x, across):
    weight = x[0, 0].clone().requires_grad_()
    operands = [weight, x.requires_grad_(), across.requires_grad_()]
    y = F.layer_norm(x + across.mT, weight.shape, weight)
    return [y, *singe.autograd.grad(y, operands, across.detach().mT)]


@pytest.fixture(autouse=True)
def small_tensors_are_tiled(monkeypatch):
    monkeypatch.setattr(tiling, "_FEW_ELEMENTS", 0)


@pytest.mark.parametrize(("shape", "choice"), [((6, 196, 72), 1), ((5, 211, 45), 2)])
@pytest.mark.parametrize("program", [added, summed, normalized])
def test_crosswise_tilings_give_the_same_answer(program, shape, choice, gpu, choose_tiling):
    taken, (batch, rows, columns) = choose_tiling(choice), shape
    arrays = normal(*shape), normal(batch, columns, rows)
    found = singe.jit(program)(*(singe.tensor(each, device=gpu) for each in arrays))
    assert any(each.is_crosswise or each.patch for each in taken)
    for actual, expected in zip(found, program(*map(singe.tensor, arrays)), strict=True):
        assert_close(actual, expected, 1e-3)


def test_operands_that_lie_alike_are_not_met_crosswise(gpu, choose_tiling):
    taken, x = choose_tiling(1), singe.tensor(normal(6, 196, 72), device=gpu)
    singe.jit(lambda: [(x.mT * x.mT.sum(2, keepdim=True)).softmax(1), x + x[..., :1]])()
    assert taken
    assert not any(each.is_crosswise or each.patch for each in taken)
