"""Sizes that could mislead a draft: alike by chance, aligned by chance, or unlike its samples."""

import pytest

import singe
from singe._engine.backend import backend_of
from singe._engine.composite import composite
from singe._planner.symbolic import Resizer
from singe.nn import functional as F
from support.oracle import assert_close, normal


@pytest.fixture
def reuses(gpu, monkeypatch):
    """The programs whose plans were filled in from a draft that was made for other sizes."""
    reused, plan = [], Resizer.plan

    def noting(self, program):
        drafts = len(self._plans)
        found = plan(self, program)
        reused.extend([program] * (found is not None and len(self._plans) == drafts))
        return found

    backend_of(gpu).plans.clear()
    monkeypatch.setattr(Resizer, "plan", noting)
    return reused


def check_at(shapes, function, gpu):
    def program(x):
        y = function(x.requires_grad_())
        return y, *singe.autograd.grad(y.sin().sum(), x)

    for shape in shapes:
        array = normal(*shape)
        actual = singe.jit(program)(singe.tensor(array, singe.float64, gpu))
        for got, wanted in zip(actual, program(singe.tensor(array, singe.float64)), strict=True):
            assert_close(got, wanted)


def test_sizes_that_were_equal_may_part(gpu, reuses):
    shapes = [(40, 40), (50, 50), (44, 44), (46, 35), (38, 45), (42, 42)]
    check_at(shapes, lambda x: x.softmax(1).T.reshape(x.shape) * x.mean(0), gpu)
    assert reuses


def test_an_odd_length_after_multiples_of_the_lanes(gpu, reuses):
    shapes = [(24, length) for length in (1024, 1200, 1104, 1001, 1003, 1008)]
    check_at(shapes, lambda x: F.pad(x, (8, 8)).log_softmax(1), gpu)
    assert reuses


def test_a_split_reduction_at_a_third_of_its_length(gpu, reuses):
    check_at([(90_001,), (70_003,), (23_001,), (200_005,)], lambda x: x * x.mean(), gpu)
    assert reuses


def test_an_offset_that_follows_a_size_and_then_stops(gpu, reuses):
    starts = {20: 10, 24: 14, 22: 12, 26: 9, 21: 17, 23: 11}

    def overwritten(x):
        y, start = x.exp(), starts[len(x)]
        y[start : start + 3] = x[:3]
        return y

    check_at([(length, 5) for length in starts], overwritten, gpu)
    assert reuses


def test_an_axis_that_follows_a_size(gpu):
    check_at([(n, 3, 3, 3, 3) for n in (2, 3, 4)], lambda x: x.var(len(x)), gpu)


def test_a_size_inside_a_composite_may_come_to_be_one(gpu):
    @composite
    def by_pairs(x):
        return x.view(x.shape[0] // 2, 2 * x.shape[1]).softmax(1).view(x.shape)

    for rows in (4, 2, 6):
        x = singe.tensor(normal(rows, 40))
        assert_close(singe.jit(by_pairs.__call__)(x.to(gpu)), by_pairs(x))
