"""Strides, offsets and pointers: what PyTorch programs ask to learn which tensors are tied."""

import copy

import torch

import singe
from support.cases import each


@each(
    lambda x: x,
    lambda x: x.mT,
    lambda x: x[:, 1:],
    lambda x: x[1:],
    lambda x: x.unsqueeze(1),
    lambda x: x[:, :1].expand(2, 5, 4),
    lambda x: x.permute(2, 0, 1).contiguous(),
)
def test_strides_and_contiguity(function):
    ours, theirs = function(singe.zeros(2, 3, 4)), function(torch.zeros(2, 3, 4))
    assert (ours.stride(), ours.is_contiguous()) == (theirs.stride(), theirs.is_contiguous())


@each(
    lambda t, x: (x, x.detach(), x.data, x.view(-1), x.mT, x.clone(), x + 0, copy.deepcopy(x)),
    lambda t, x: (x[1], x[1, 0], x.view(-1)[12:], x[:, 1], x.mT[0, 3, 1:], x.mT.contiguous()),
    lambda t, x: (x[0, 1:, ::2][1, 1], x[1].diagonal(1), x[1].expand(5, 3, 4)[3], x.flip(0)),
    lambda t, x: (*x.unbind(2), *x.chunk(2, 1), x.unfold(2, 2, 2)[0, 0, 1], x.mT.reshape(-1)),
    lambda t, x: (x, x.view(t.int32), x[1].view(t.uint8)[0, 5:], x[1, 0, 2:].view(t.int64)),
    lambda t, x: (x, (z := t.view_as_complex(x.view(6, 2, 2)))[1], z[2].real, z.imag, z.conj()),
    lambda t, x: (x, t.nn.Parameter(x), t.nn.Parameter(x[1]).data, x.requires_grad_().split(1)[1]),
)
def test_tensors_lie_as_in_pytorch(function, device):
    def places(tensors):
        storages = [x.untyped_storage().data_ptr() for x in tensors]
        pointers = [x.data_ptr() for x in tensors]
        return [
            (storages.index(start), pointers.index(pointer), pointer - start, x.storage_offset())
            for x, start, pointer in zip(tensors, storages, pointers)
        ]

    expected = places(function(torch, torch.zeros(2, 3, 4)))
    for run in (function, singe.jit(function)):
        assert places(run(singe, singe.zeros(2, 3, 4, device=device))) == expected


def test_a_storage_has_the_size_of_the_whole_and_an_empty_tensor_no_pointer():
    for lib in (singe, torch):
        x = lib.zeros(2, 3)
        assert (x[1].untyped_storage().nbytes(), x[:0].data_ptr()) == (24, 0)


def test_a_tied_weight_keeps_its_pointer_through_training_and_loading(device):
    model = singe.nn.Sequential(*(singe.nn.Linear(2, 2, device=device) for _ in range(2)))
    model[1].weight = model[0].weight
    optimizer = singe.optim.SGD(model.parameters(), lr=0.1)

    def pointers():
        return [value.data_ptr() for value in model.state_dict().values()]

    def step():
        model(singe.ones(2, device=device)).sum().backward()
        optimizer.step()

    before = pointers()
    step()
    singe.jit(step)()
    model.load_state_dict({key: value + 1 for key, value in model.state_dict().items()})
    assert pointers() == before
    assert [before.index(each) for each in before] == [0, 1, 0, 3]
    assert before[0] == model[0].weight.data_ptr()
