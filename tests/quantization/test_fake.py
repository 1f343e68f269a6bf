import numpy as np
import pytest

import singe
from singe import nn, optim
from singe.nn import functional as F
from singe.quantization import fake_quant_with_min_max, fake_quantize, quantize
from support.oracle import assert_close, check, normal


@pytest.mark.parametrize(
    ("low", "high", "options", "nudged", "step"),
    [
        (0, 63.75, {}, (0, 63.75), 0.25),
        (-0.1, 63.65, {}, (0, 63.75), 0.25),
        (-0.125, 63.625, {}, (-0.25, 63.5), 0.25),
        (0.5, 128, {}, (0, 127.5), 0.5),
        (-128, -0.5, {}, (-127.5, 0), 0.5),
        (-0.125, 63.375, {"narrow_range": True}, (-0.25, 63.25), 0.25),
        (-0.25, 7.25, {"bits": 4}, (-0.5, 7), 0.5),
    ],
)
def test_the_range_is_nudged_and_halves_round_up(device, low, high, options, nudged, step):
    start, end = nudged
    x = start + step * np.float32([-9, -0.01, 0, 0.49, 0.5, 1.5, 2.5])
    expected = start + step * np.float32([0, 0, 0, 0, 1, 2, 3])
    x, expected = np.float32([*x, end, end + 9]), np.float32([*expected, end, end])
    for run in (fake_quant_with_min_max, singe.jit(fake_quant_with_min_max)):
        assert_close(run(singe.tensor(x, device=device), low, high, **options), expected)


@pytest.mark.parametrize(
    "bounds", [([-1, 0, -3], [2.0, 1.5, 0]), (-1.0, 2.0)], ids=["vectors", "0-d"]
)
def test_gradients_reach_x_min_and_max(bounds):
    def reference(torch, x, low, high):
        step = (high - low).detach() / 3
        clamped = x.clamp(low, high)
        return clamped + ((clamped / step + 0.5).floor() * step - clamped).detach()

    def ours(lib, x, low, high):
        return fake_quant_with_min_max(x, low, high, bits=2)

    low, high = (np.array(each, np.float32) for each in bounds)
    check(ours, 2 * normal(4, 5, 3), low, high, reference=reference)


def test_the_range_from_0_to_0_gives_zeros_and_passes_the_gradient():
    x, bound = singe.tensor([-1.0, 2], requires_grad=True), singe.zeros((), requires_grad=True)
    y = fake_quant_with_min_max(x, bound, bound)
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist(), bound.grad.item()) == ([0, 0], [1, 1], 0)


def test_bad_input():
    x = singe.ones(2, 3)
    for bits in (1, 17, 2.5):
        with pytest.raises(ValueError, match="from 2 to 16"):
            fake_quant_with_min_max(x, 0, 1, bits)
    with pytest.raises(ValueError, match="last axis"):
        fake_quant_with_min_max(x, [0, 0], [1, 1])
    with pytest.raises(ValueError, match="below max"):
        fake_quant_with_min_max(x, 1, -1)
    assert singe.jit(fake_quant_with_min_max)(x, 1, -1).isnan().all()


@pytest.mark.parametrize("options", [{}, {"scheme": "symmetric", "dtype": "int4", "block_size": 4}])
def test_fake_quantize_is_the_round_trip_with_a_straight_gradient(device, options):
    for run in (fake_quantize, singe.jit(fake_quantize)):
        x = singe.tensor(normal(3, 10), device=device, requires_grad=True)
        y = run(x, **options)
        y.backward(x.detach())
        assert_close(y, quantize(x, **options).dequantize())
        assert_close(x.grad, x)


def test_activations_follow_a_moving_range(device):
    layer = singe.jit(nn.FakeQuantize(bits=2, momentum=0.5).to(device))
    x = singe.tensor([-1, 0.4, 2], device=device)
    assert layer.eval()(x).equal(x)
    assert layer.train()(x).tolist() == [-1, 0, 2]
    layer(3 * x)
    layer(x * np.inf)
    assert layer.eval()(9 * x).tolist() == [-2, 4, 4]
    assert (layer.min.item(), layer.max.item()) == (-2, 4)


def test_training_for_int4_recovers_what_rounding_lost(device):
    teacher = nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Linear(32, 1)).to(device)
    x = singe.randn(256, 8, device=device)
    target = teacher(x).detach()
    optimizer = optim.Adam(teacher.parameters(), lr=1e-3)
    model = nn.fake_quantize_module(teacher, dtype="int4")
    rounded_loss = F.mse_loss(model(x), target).item()

    @singe.jit
    def step():
        optimizer.zero_grad()
        F.mse_loss(model(x), target).backward()
        optimizer.step()

    before = model[0].weight_orig.clone()
    for _ in range(100):
        step()
    trained = model(x)
    assert not model[0].weight_orig.equal(before)
    assert F.mse_loss(trained, target).item() < rounded_loss / 2
    with pytest.raises(ValueError, match="trained for symmetric int4"):
        nn.quantize_module(model)
    assert_close(nn.quantize_module(model, dtype="int4")(x), trained)
    assert [name for name, _ in model.named_parameters()] == ["0.bias", "2.bias"]
