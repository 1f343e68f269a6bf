"""`singe.composite`, as a user's layer would use it."""

import pytest

import singe
from support.oracle import assert_close

WRAPS = pytest.mark.parametrize(
    "wrap", [lambda function: function, singe.jit], ids=["eager", "jit"]
)


def swish(x, gain, *, power):
    return (x * (x * gain).sigmoid()) ** power


@WRAPS
@pytest.mark.parametrize("size", [3, 100_000])
def test_it_gives_its_bodys_values_and_gradients(size, wrap, device):
    def results(function):
        x = singe.linspace(-2, 2, size, device=device, requires_grad=True)
        y = function(x, 1.5, power=2)
        return y, *singe.autograd.grad(y.sum(), x)

    for actual, wanted in zip(wrap(results)(singe.composite(swish)), results(swish)):
        assert_close(actual, wanted)


def test_its_body_does_not_run_again_for_new_numbers():
    calls = []
    scaled = singe.composite(lambda x, gain: calls.append(gain) or x * gain)
    assert scaled(singe.ones(1), 2.0).item() == 2
    calls.clear()
    assert scaled(singe.ones(1), 3.0).item() == 3 and not calls


OUTSIDE = singe.ones(2)


@WRAPS
@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        (lambda x: x + OUTSIDE, "wasn't given"),
        (lambda x: x.add_(1), "wrote to an argument"),
        (lambda x: x * x.sum().item(), "can't read"),
        (lambda x: x + singe.rand(2), "can't draw"),
        (lambda x: None, "must return a tensor"),
        (lambda x: x.sort().values, "needs its operands' values"),
    ],
)
@pytest.mark.parametrize("rows", [1, 100_000])
def test_what_a_plan_would_get_wrong_raises(rows, body, complaint, wrap):
    with pytest.raises((RuntimeError, TypeError), match=complaint):
        wrap(singe.composite(body))(singe.ones(rows, 2))


@pytest.mark.parametrize("size", [1, 100_000])
def test_a_result_shares_no_writes_with_an_operand(size):
    x = singe.zeros(size)
    for result in singe.composite(lambda x: (x, x[:1]))(x):
        result += 1
    assert not x.any()
