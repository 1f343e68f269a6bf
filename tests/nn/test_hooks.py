"""Hooks on modules see and change what PyTorch's do, eager and jitted."""

import pytest

import singe
from singe import nn
from support.oracle import check, normal


def pair_layer(lib):
    class Pair(lib.nn.Module):
        def forward(self, x, label, y, scale=1.0):
            return x * y * scale, label, x + y

    return Pair()


def test_forward_hooks_run_in_order_and_replace_values():
    def hooked(lib, x):
        layer = lib.nn.Tanh()
        layer.register_forward_pre_hook(lambda module, args: args[0] + 1)
        layer.register_forward_pre_hook(lambda module, args: (args[0] * 2,), prepend=True)
        layer.register_forward_hook(lambda module, args, result: result * args[0])
        with layer.register_forward_hook(lambda module, args, result: result - 3, prepend=True):
            during = layer(x)
        return during, layer(x)

    check(hooked, normal(3))


def test_forward_hooks_with_keywords():
    def hooked(lib, x, y):
        layer = pair_layer(lib)
        layer.register_forward_pre_hook(lambda _, args, __: (args, {"scale": 3}), with_kwargs=True)
        layer.register_forward_hook(lambda *call: call[3][0] + call[2]["scale"], with_kwargs=True)
        return layer(x, "label", y, scale=2)

    check(hooked, normal(3), normal(3, seed=1))


def test_only_hooks_that_ask_run_after_an_error():
    layer, calls = nn.Linear(2, 2), []
    layer.register_forward_hook(lambda *_: calls.append("plain"))
    layer.register_forward_hook(lambda *call: calls.append(call[2]), always_call=True)
    with pytest.raises(RuntimeError, match="linear"):
        layer(singe.zeros(3))
    assert calls == [None]


def test_backward_hooks_see_and_replace_gradients():
    def hooked(lib, x, y):
        layer, seen = pair_layer(lib), []

        def swap(module, grad_input, grad_output):
            assert grad_input[1] is None and grad_output[1] is None
            seen.extend(each.detach() for each in (*grad_input[::2], *grad_output[::2]))
            return grad_input[::-1]

        layer.register_full_backward_pre_hook(lambda _, grads: (grads[0] * 2, *grads[1:]))
        layer.register_full_backward_hook(swap)
        product, _, total = layer(x, "label", y)
        grads = lib.autograd.grad((product * total).sum() + x.sum(), [x, y], retain_graph=True)
        return *grads, *seen, product + total

    check(hooked, normal(3), normal(3, seed=1))


def test_a_backward_hook_runs_when_only_parameters_need_gradients():
    layer, seen = nn.Linear(2, 1), []
    layer.register_full_backward_hook(lambda _, *grads: seen.append(grads))
    (layer(singe.ones(2)) * 3).sum().backward()
    with singe.no_grad():
        layer(singe.ones(2))
    ((grad_input, (grad_output,)),) = seen
    assert grad_input == (None,) and grad_output.tolist() == [3]
    assert layer.weight.grad.tolist() == [[3, 3]]


def test_a_parameter_keeps_its_hook_through_to():
    layer = nn.Linear(2, 1)
    layer.bias.register_hook(lambda grad: grad * 5)
    layer.double()(singe.ones(2).double()).sum().backward()
    assert layer.bias.grad.tolist() == [5]
