import math

import numpy as np
import pytest
import torch

import singe
from singe import nn
from support.oracle import assert_close, check, normal

GRADS = [normal(3, 4), normal(5), normal(), normal(0, 2)]


def holding(lib, grads):
    params = [lib.zeros_like(grad).requires_grad_() for grad in grads]
    for param, grad in zip(params, grads):
        param.grad = grad
    return [*params, lib.zeros_like(grads[0]).requires_grad_()]  # the last has no gradient


@pytest.mark.parametrize(
    ("max_norm", "order"), [(1.0, 2), (100.0, 2), (0.5, 1), (0.5, 3.5), (0.5, math.inf)]
)
def test_clip_by_norm(max_norm, order):
    def clipped(lib, *grads):
        return lib.nn.utils.clip_grad_norm_(iter(holding(lib, grads)), max_norm, order), grads

    check(clipped, *GRADS[: 3 if order == math.inf else 4], order=0)  # PyTorch refuses an empty max


def test_clip_by_value():
    def clipped(lib, *grads):
        lib.nn.utils.clip_grad_value_(holding(lib, grads), 0.5)
        return grads

    check(clipped, *GRADS, np.float32([np.nan, np.inf]), order=0)


def test_a_float16_norm_does_not_overflow(device):
    param, _ = holding(singe, [singe.full((4,), 6e4, dtype=singe.float16, device=device)])
    assert nn.utils.clip_grad_norm_(param, 1.0).item() == pytest.approx(12e4)
    assert param.grad.tolist() == [0.5] * 4


def test_clipping_bad_input(device):
    params = holding(singe, [singe.tensor([1.0, math.inf], device=device)])
    with pytest.raises(RuntimeError, match="norm is inf"):
        nn.utils.clip_grad_norm_(params, 1.0, error_if_nonfinite=True)
    with pytest.raises(ValueError, match="max_norm must be 0 or more"):
        nn.utils.clip_grad_norm_(params, -1.0)
    assert params[0].grad.tolist() == [1.0, math.inf]
    assert nn.utils.clip_grad_norm_([], 1.0).item() == 0


@pytest.mark.parametrize("wrap", [lambda f: f, singe.jit], ids=["eager", "jit"])
def test_the_scaler_skips_and_grows_as_pytorchs(device, wrap):
    def train(lib, device, wrap):
        weight = lib.tensor(normal(4), device=device, requires_grad=True)
        optimizer = lib.optim.Adam([weight], lr=0.1)
        scaler = lib.amp.GradScaler(device, init_scale=2.0**13, growth_interval=2)

        def step(clips):
            optimizer.zero_grad()
            scaler.scale((weight.half() * 3).float().square().mean()).backward()
            if clips:
                scaler.unscale_(optimizer)
                lib.nn.utils.clip_grad_norm_(weight, 1.0)
            scaler.step(optimizer)
            scaler.update()
            return scaler.get_scale()

        return [wrap(step)(number % 3 == 0) for number in range(14)], scaler.state_dict(), weight

    *ours, weight = train(singe, device, wrap)
    *theirs, expected = train(torch, "cpu", lambda f: f)
    assert ours == theirs
    assert {b / a for a, b in zip(ours[0], ours[0][1:])} == {0.5, 1, 2}
    assert_close(weight, expected, 2e-3)
    restored = singe.amp.GradScaler(device)
    restored.load_state_dict(theirs[1])
    assert restored.state_dict() == theirs[1]


def test_the_scaler_refuses_calls_out_of_order():
    optimizer = singe.optim.SGD(holding(singe, [singe.ones(2)]))
    scaler = singe.amp.GradScaler("cpu")
    with pytest.raises(RuntimeError, match="comes after step"):
        scaler.update()
    scaler.step(optimizer)
    with pytest.raises(RuntimeError, match="already unscaled"):
        scaler.unscale_(optimizer)
    with pytest.raises(RuntimeError, match="already stepped"):
        scaler.step(optimizer)
    with pytest.raises(ValueError, match="keep the parameters in float32"):
        scaler.unscale_(singe.optim.SGD(holding(singe, [singe.ones(2).half()])))


def test_a_disabled_scaler_just_steps():
    params = holding(singe, [singe.ones(2)])
    scaler = singe.amp.GradScaler(enabled=False)
    assert scaler.scale(params[0]) is params[0]
    scaler.step(singe.optim.SGD(params, lr=1.0))
    scaler.update()
    assert (params[0].tolist(), scaler.state_dict()) == ([-1, -1], {})


def test_the_scale_never_reaches_zero():
    param, _ = holding(singe, [singe.ones(1)])
    optimizer, scaler = singe.optim.SGD([param]), singe.amp.GradScaler("cpu", backoff_factor=1e-30)
    for grad in [math.nan] * 12 + [0.0]:
        param.grad.fill_(grad)
        scaler.step(optimizer)
        scaler.update()
    assert param.item() == 0
