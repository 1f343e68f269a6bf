"""A GELU inside the product before it."""

import pytest

import singe
from singe._engine.backend import backend_of
from support.plans import check, noise


@pytest.fixture
def hopper(gpu):
    if backend_of(gpu).driver.architecture != 90:
        pytest.skip("only Hopper gets the epilogue")
    return gpu


def layers(rows=(3, 20), hidden=72):
    return [noise(*rows, 24), noise(hidden, 24) / 4, noise(hidden), noise(16, hidden)]


def activated(lib, x, up, bias, approximate="tanh"):
    return lib.nn.functional.gelu(lib.nn.functional.linear(x, up, bias), approximate=approximate)


def mlp(lib, x, up, bias, down):
    return activated(lib, x, up, bias) @ down.T


@pytest.mark.parametrize("dtype", [singe.float16, singe.bfloat16])
@pytest.mark.parametrize("rows", [(3, 20), (4099,)])  # cuBLASLt takes an odd end on its own
def test_a_layer_and_its_gradients(rows, dtype, hopper):
    def everything(lib, *operands):
        operands = [each.detach().requires_grad_() for each in operands]
        result = mlp(lib, *operands)
        parts = result.detach(), *lib.autograd.grad((result.square() / 64).sum(), operands)
        return lib.cat([(each / each.abs().max()).flatten() for each in parts])

    steps = check(hopper, everything, layers(rows), dtype)
    assert steps.count("affine_gelu") == 1 and "affine" not in steps


def test_both_results_can_be_kept(hopper):
    def function(lib, x, up, bias, down):
        before = lib.nn.functional.linear(x, up, bias)
        after = lib.nn.functional.gelu(before, approximate="tanh")
        return lib.cat([before, after @ down.T / 8], 2)

    assert "affine_gelu" in check(hopper, function, layers(), singe.float16)


@pytest.mark.parametrize(
    ("function", "hidden", "dtype"),
    [
        (mlp, 72, singe.float32),
        (mlp, 70, singe.float16),
        (lambda lib, *x: activated(lib, *x[:3], "none") @ x[3].T, 72, singe.float16),
        (lambda lib, *x: (activated(lib, *x[:3]) * x[2]) @ x[3].T, 72, singe.float16),
    ],
    ids=["32 bits", "unaligned", "exact", "gated"],
)
def test_other_gelus_stay_ours(function, hidden, dtype, hopper):
    assert "affine" in check(hopper, function, layers(hidden=hidden), dtype)


def test_lengths_that_change(hopper):
    for length in (20, 33, 47, 90):
        assert "affine_gelu" in check(hopper, mlp, layers((2, length)), singe.float16)
