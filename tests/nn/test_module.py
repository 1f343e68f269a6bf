"""Module: its tree, its state, its modes and its copies."""

import copy
import pickle
from collections import OrderedDict

import numpy as np
import pytest
import torch

import singe
from singe import nn


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.norm = nn.Embedding(5, 3), nn.BatchNorm1d(3)
        self.head = nn.Linear(3, 5)
        self.head.weight = self.table.weight
        self.activation = nn.LeakyReLU(0.2)
        self.scale = nn.Buffer(singe.ones(3), persistent=False)

    def forward(self, ids):
        return self.head(self.activation(self.norm(self.table(ids))) * self.scale)


def snapshot(module):
    return {key: value.tolist() for key, value in module.state_dict().items()}


def identities(module):
    return [id(each) for each in (*module.parameters(), *module.buffers())]


def test_a_tied_parameter_is_listed_once_and_saved_twice():
    model = Tied()
    names = [name for name, _ in model.named_parameters()]
    assert names == ["table.weight", "norm.weight", "norm.bias", "head.bias"]
    assert {"table.weight", "head.weight"} <= set(model.state_dict())
    assert "scale" not in model.state_dict() and "scale" in dict(model.named_buffers())


def test_a_parameter_is_saved_though_it_replaced_a_buffer_that_was_not():
    model = Tied()
    model.scale = singe.zeros(3)
    assert "scale" not in model.state_dict()
    model.scale = nn.Parameter(singe.ones(3))
    assert "scale" in model.state_dict()


def test_modules_in_the_memo_are_skipped():
    model = Tied()
    names = [name for name, _ in model.named_modules({model.norm, model.head})]
    assert names == ["", "table", "activation"]


def test_to_keeps_identity_ties_and_gradients(device):
    model = Tied()
    model(singe.arange(4)).sum().backward()
    before, grad = identities(model), model.head.weight.grad.tolist()
    model.to(device, singe.float64)
    assert identities(model) == before and model.head.weight is model.table.weight
    assert (model.scale.dtype, model.norm.num_batches_tracked.dtype) == (np.float64, np.int64)
    assert model.head.weight.grad.tolist() == grad
    model(singe.arange(4, device=device)).sum().backward()
    np.testing.assert_allclose(model.head.weight.grad.numpy(), np.multiply(grad, 2), atol=1e-4)


@pytest.mark.parametrize("assign", [False, True])
def test_loading_keeps_identity_and_shares_writes_only_if_it_assigns(assign):
    model, source = Tied(), Tied().double()
    before = identities(model)
    model.load_state_dict(source.state_dict(), assign=assign)
    assert identities(model) == before and model.head.weight is model.table.weight
    assert model.head.weight.dtype == (singe.float64 if assign else singe.float32)
    loaded = snapshot(source)
    source.head.weight.data.zero_()
    assert snapshot(model) == (snapshot(source) if assign else loaded)


def test_writes_to_state_dict_values_reach_the_module_and_back():
    model = Tied()
    state = model.state_dict()
    state["head.weight"][1] = 7
    state["norm.running_var"].mul_(3)
    assert model.table.weight[1].tolist() == [7] * 3 and model.norm.running_var.tolist() == [3] * 3
    model(singe.arange(4))
    assert state["norm.num_batches_tracked"].item() == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"head.bias": singe.zeros(4)}, r"head.bias has the shape \(4,\), but \(5,\)"),
        ({"head.bias": "text"}, "head.bias is a str"),
        ({"other": singe.zeros(1)}, "unexpected keys:\n  other"),
    ],
)
def test_a_failed_load_changes_nothing(change, message):
    model = Tied()
    before = snapshot(model)
    with pytest.raises(RuntimeError, match=message):
        model.load_state_dict(Tied().state_dict() | change)
    assert snapshot(model) == before


def test_a_lenient_load_reports_and_suggests():
    report = nn.Linear(2, 2).load_state_dict({"module.bias": singe.zeros(2)}, strict=False)
    assert report == (["weight", "bias"], ["module.bias"])
    assert "bias (did you mean module.bias?" in repr(report)


def test_a_frozen_module_neither_learns_nor_tracks():
    model = Tied()
    model.norm.freeze()
    before = snapshot(model.norm)
    model.train()(singe.arange(4)).sum().backward()
    assert snapshot(model.norm) == before and model.norm.weight.grad is None
    assert model.head.training and model.table.weight.grad is not None
    assert model.unfreeze().norm.training and model.norm.weight.requires_grad


def double_result(module, args, result):
    return result * 2


@pytest.mark.parametrize("wrap", [lambda model: model, singe.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_keeps_ties_and_hooks_and_is_independent(duplicate, wrap):
    model, ids = wrap(Tied().eval()), singe.arange(4)
    model.head.register_forward_hook(double_result)
    twin, before = duplicate(model), snapshot(model)
    assert twin.head.weight is twin.table.weight and type(twin.head.weight) is nn.Parameter
    assert twin(ids).tolist() == model(ids).tolist() and snapshot(twin) == before
    twin(ids).sum().backward()
    twin.head.weight.data.zero_()
    assert snapshot(model) == before and model.head.weight.grad is None


def test_submodules_by_dotted_name():
    model = nn.Sequential(Tied())
    model.set_submodule("0.activation", nn.Tanh())
    assert model.get_parameter("0.head.bias") is model[0].head.bias
    assert repr(model.get_submodule("0.activation")) == "Tanh()" and "head" in dir(model[0])


def test_a_subclass_of_a_layer_may_add_its_own_arguments():
    class Scaled(nn.LeakyReLU):
        gain: float = 3.0

        def __init__(self):
            super().__init__(negative_slope=0.5)

        def forward(self, input):
            return super().forward(input) * self.gain

    assert Scaled()(input=singe.tensor([-2.0])).tolist() == [-3]


def edited_containers(lib):
    nn = lib.nn
    layers = nn.ModuleList([nn.Linear(1, size) for size in (1, 2, 3)])
    layers.insert(1, nn.Linear(1, 4))
    layers += [layers.pop(0)]
    del layers[-2]
    chain = nn.Sequential(OrderedDict(a=nn.ReLU(), b=nn.Linear(1, 5)))
    named = nn.ModuleDict({"z": chain[1:], "sum": chain + chain, "gone": nn.PReLU()})
    named.update([("list", layers[::-1] + layers)])
    named.pop("gone")
    named["dict"] = nn.ParameterDict({"b": lib.zeros(1), "a": nn.Parameter(lib.zeros(2))})
    named["tensors"] = nn.ParameterList([lib.zeros(3)]).append(lib.zeros(4))
    return [(key, tuple(value.shape)) for key, value in named.state_dict().items()]


def test_containers_name_their_entries_as_pytorch_does():
    assert edited_containers(singe) == edited_containers(torch)


def test_parameters_as_one_vector():
    layer = nn.Linear(2, 2)
    nn.utils.vector_to_parameters(singe.arange(6.0), layer.parameters())
    assert layer.bias.tolist() == [4, 5]
    assert nn.utils.parameters_to_vector(layer.parameters()).tolist() == list(range(6))
