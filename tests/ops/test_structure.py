"""Ops that only move elements: in every dtype, and sharing writes just where PyTorch's do."""

import numpy as np
import pytest
import torch

import singe
from support.cases import each, typed
from support.oracle import assert_close, check, normal

structural = each(
    lambda t, x: (x.view(-1, 4), x.view_as(x.flatten(1)), x.unflatten(-1, (2, -1)), x.ravel()),
    lambda t, x: (x.mT.reshape(6, 4), x.mT.flatten(), x.mT.contiguous(), x.contiguous()),
    lambda t, x: (x[:, :2].reshape(2, 8), x[..., ::2].reshape(-1), x[:, 1:].reshape(-1)),
    lambda t, x: (x.permute(2, 0, 1), x.transpose(-1, 0), x.swapaxes(0, 1), x[0].T, x[0].t()),
    lambda t, x: (x.movedim(0, -1), t.moveaxis(x, (0, -1), (1, 0))),
    lambda t, x: (x.unsqueeze(-1), x[:1].squeeze(), x[:1, :1].squeeze((0, 2)), x.squeeze(0)),
    lambda t, x: (x.narrow(-1, -3, 2), x.select(1, -1), x.narrow(0, 2, 0)),
    lambda t, x: (x[:, :1].expand(2, -1, 3, -1).clone(), x[0].expand_as(x).clone()),
    lambda t, x: [y.clone() for y in t.broadcast_tensors(x[0], x[:, :1])],
    lambda t, x: (t.atleast_1d(x[0, 0, 0]), t.atleast_2d(x[0, 0]), t.atleast_3d(x[0], x[0, 0])),
    lambda t, x: (x.diagonal(), x.diagonal(1, 1, 2), x.diagonal(-1, -1, 0), x.diagonal(9)),
    lambda t, x: [x.unfold(*how).clone() for how in ((-1, 2, 2), (1, 1, 2), (2, 3, 1))],
    lambda t, x: (x.split(3, -1), x.split([1, 0, 2], dim=1), t.split(x, 5)),
    lambda t, x: (x.chunk(2, 1), x.chunk(3, -1), x[:0].chunk(2), x.unbind(), x.unbind(-1)),
    lambda t, x: (x.tensor_split(3, 2), x.tensor_split([1, 9], 1), x.tensor_split(3)),
    lambda t, x: (x.hsplit(3), x[0, 0].hsplit([1]), t.vsplit(x, 2)),
    lambda t, x: (
        t.cat([x, x[:, :1]], 1),
        t.cat([x]),
        t.concat([x, x[:0]]),
        t.cat([x, x], axis=-1),
    ),
    lambda t, x: (t.stack([x, x], -1), t.stack([x]), t.stack([x[0, 0, 0], x[1, 1, 1]])),
    lambda t, x: [join([x[0, 0], x[1, 1]]) for join in (t.hstack, t.vstack, t.dstack)],
    lambda t, x: (t.hstack([x, x]), t.column_stack([x[0], x[1, :, 0]])),
    lambda t, x: (
        x.repeat(2, 1, 3),
        x.repeat(1, 1, 1),
        x.repeat((2, 1, 0, 1)),
        x[0, 0, 0].repeat(3),
    ),
    lambda t, x: (x.tile(2), t.tile(x, (2, 1)), x.tile((1, 1, 1, 1))),
    lambda t, x: (x.repeat_interleave(2), x.repeat_interleave(3, 1), x.repeat_interleave(1, -1)),
    lambda t, x: x.repeat_interleave(t.tensor([2, 0, 1], device=x.device), 1, output_size=3),
    lambda t, x: (x.flip(0), t.flip(x, [-1, 1]), x.fliplr(), x.flipud(), x[:0].flip(0), x.flip(())),
    lambda t, x: (
        x.roll(5),
        x.roll(-1, 1),
        x.roll((1, 9), (0, -1)),
        x.roll(0, 0),
        x[:0].roll(1, 0),
    ),
    lambda t, x: [x.rot90(k, (1, 2)) for k in range(-1, 4)],
    lambda t, x: (x.tril(), x.triu(1), x.mT.tril(-1), x.triu(-9), x[:, :0].tril()),
    lambda t, x: (x[0].diag(), x[0].diag(-1), x[0, 0].diag(), x[0, 0].diag(2), x[0, :1].diagflat()),
    lambda t, x: (x.diag_embed(), x.diag_embed(-1, 0, 2), x.diag_embed(1, -1, 1)),
    lambda t, x: t.block_diag(x[0], x[1, 0], x[0, 0, 0]),
    lambda t, x: [y.clone() for y in t.meshgrid(x[0, 0], x[1, :, 0], x[:, 0, 0], indexing="xy")],
    lambda t, x: t.cartesian_prod(x[0, 0], x[1, :, 0]),
    lambda t, x: (x.clone(), x.detach(), x.to(x.dtype), x.to(x, copy=True), x.type_as(x), *x),
    lambda t, x: (x.clone().unsqueeze_(1), x[:1].clone().squeeze_(), x.clone().transpose_(0, 2)),
)


@structural
@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.bool_])
def test_values_and_gradients(function, dtype):
    check(function, typed(normal(2, 3, 4), dtype))


def leaves(results):
    if isinstance(results, tuple | list):
        return [tensor for each in results for tensor in leaves(each)]
    return [results]


@structural
def test_a_write_to_a_result_reaches_the_input_as_in_pytorch(function):
    def written(lib, position):
        x = lib.tensor(normal(2, 3, 4))
        leaves(function(lib, x))[position].fill_(7)
        return x

    for position in range(len(leaves(function(torch, torch.zeros(2, 3, 4))))):
        assert_close(written(singe, position), written(torch, position), what=str(position))


def test_joining_promotes():
    check(lambda t, a, b: (t.cat([a, b]), t.stack([b, a > 0])), normal(3), np.int8([1, 2, 3]))


def test_integers_pass_through_autodiff(device):
    x = singe.tensor([1.5, 2.5], device=device, requires_grad=True)
    counts = x.long().flip(0).repeat(2)[:2]
    assert not counts.requires_grad
    (x * counts).sum().backward()
    assert x.grad.tolist() == [2, 1]


def test_the_parts_of_a_split_take_writes_and_gradients():
    def function(t, x):
        y = x * 1
        first, _, last = y.split(1) if t is singe else (y[:1], y[1:2], y[2:])
        before = first * 2 + last
        last.mul_(3)
        y.add_(1)
        return before, first, last, y

    check(function, normal(3, 2))
    check(lambda t, x: sum(row.sin() for row in x), normal(4, 2), order=2)
