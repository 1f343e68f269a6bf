import gc
import weakref

import pytest

import singe
from singe import nn
from singe._engine.backend import backend_of
from singe._planner.graph import Graph
from singe._primitives.elementwise import TANH
from singe.utils.checkpoint import checkpoint, checkpoint_sequential
from support.oracle import assert_close, check, normal


def plainly(function, *args, **kwargs):
    return function(*args, **kwargs)


def test_shared_weights_keywords_nesting_and_second_derivatives():
    def model(call, x, weight):
        def inner(h):
            return (h @ weight).tanh()

        def outer(pair, *, gain):
            h = call(inner, pair[0].sin()).clone().mul_(gain)
            return {"mixed": h * pair[1], "place": h.argmax()}

        output = call(outer, [x @ weight, x], gain=2.0)
        return call(inner, output["mixed"]), output["place"]

    check(
        lambda lib, *tensors: model(checkpoint, *tensors),
        normal(2, 3),
        normal(3, 3),
        reference=lambda lib, *tensors: model(plainly, *tensors),
        order=2,
    )


@pytest.mark.parametrize("jitted", ["nothing", "forward", "backward", "both"])
def test_dropout_and_autocast_repeat_and_the_stream_goes_on(device, jitted):
    def train(call):
        singe.manual_seed(1)
        block = nn.Sequential(nn.Linear(4, 8), nn.Dropout(), nn.Linear(8, 2)).to(device)
        x = singe.randn(3, 4, device=device)

        def forward():
            with singe.autocast(device, singe.bfloat16):
                return (call(block, x).float() * singe.rand(3, 2, device=device)).sum()

        def step():
            loss = (singe.jit(forward) if jitted == "forward" else forward)()
            (singe.jit(loss.backward) if jitted == "backward" else loss.backward)()

        (singe.jit(step) if jitted == "both" else step)()
        return [*(param.grad for param in block.parameters()), singe.rand(2)]

    for actual, expected in zip(train(checkpoint), train(plainly)):
        assert_close(actual, expected, 2e-2)


@pytest.mark.parametrize(("call", "kept", "runs"), [(checkpoint, False, 2), (plainly, True, 1)])
def test_activations_are_dropped_and_hooks_fire_once(call, kept, runs):
    x = singe.ones(3, requires_grad=True)
    values, seen = [], []

    def region(x):
        hidden = x.exp()
        values.append(weakref.ref(hidden._value))
        hidden.register_hook(lambda grad: seen.append("hidden"))
        return hidden.sin()

    x.register_hook(lambda grad: seen.append("x"))
    gc.disable()
    try:
        loss = call(region, x).sum()
        assert (values[0]() is not None) == kept
        loss.backward(retain_graph=True)
        loss.backward()
        assert [value() for value in values] == [None] * runs
    finally:
        gc.enable()
    assert seen == ["hidden", "x"] * 2


@pytest.mark.parametrize(("call", "count"), [(checkpoint, 2), (plainly, 1)])
def test_a_plan_does_not_merge_the_two_runs(call, count, monkeypatch):
    x, programs = singe.ones(3, requires_grad=True), []
    backend = backend_of(x.device)
    plan = backend.plan
    monkeypatch.setattr(backend, "plan", lambda *args: programs.append(args[0]) or plan(*args))

    @singe.jit
    def step():
        loss = call(singe.tanh, x).sum()
        loss.backward()
        return loss

    step()
    (program,) = programs
    assert [node.op for node in Graph(program, lambda call: True).nodes].count(TANH) == count


def test_sequential_segments():
    model = nn.Sequential(*(layer for _ in range(3) for layer in (nn.Linear(3, 3), nn.Tanh())))
    x, params = singe.randn(2, 3), list(model.parameters())
    found = singe.autograd.grad(checkpoint_sequential(model, 4, x).sum(), params)
    for actual, expected in zip(found, singe.autograd.grad(model(x).sum(), params)):
        assert_close(actual, expected)
    with pytest.raises(ValueError, match="6 layers can't be cut into 7"):
        checkpoint_sequential(model, 7, x)


@pytest.mark.parametrize(
    ("change", "message"),
    [(lambda m: m.eval(), "ran other ops"), (lambda m: m[0].bias.data.add_(1), "changed before")],
)
def test_a_region_that_changed_is_refused(change, message):
    model = nn.Sequential(nn.Linear(3, 3), nn.Dropout())
    loss = checkpoint(model, singe.ones(3)).sum()
    change(model)
    with pytest.raises(RuntimeError, match=message):
        loss.backward()
