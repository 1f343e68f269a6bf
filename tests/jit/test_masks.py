"""A ReLU's mask, kept as bits."""

import numpy as np
import pytest

import singe
from singe._engine.backend import backend_of
from singe._planner import masks
from singe.nn import functional as F
from support.oracle import assert_close, integers


def residual(x, w):
    y = (F.conv2d(x, w, padding=1) + x).relu()
    return F.conv2d(y, w, padding=1)


def normalized(x, w):
    y = F.batch_norm(F.conv2d(x, w, padding=1), None, None, training=True).relu()
    return F.conv2d(y, w, padding=1)


def dense(x, w):
    return F.linear(F.linear(x, w).relu(), w)


def reading_the_mask(x, w):
    y = F.linear(x, w).relu()
    return singe.where(y <= 0, 1.0, F.linear(y, w))


def gradients(model, x, w):
    y = model(x.requires_grad_(), w.requires_grad_())
    return y, *singe.autograd.grad(y, (x, w), x.detach())


@pytest.fixture
def packs(gpu, monkeypatch):
    """Whether the last plan packed a mask."""
    plans = backend_of(gpu).plans
    monkeypatch.setattr(masks, "_FEWEST_ELEMENTS", 0)
    plans.clear()
    yield lambda: any("left_shift" in step.name for step in [*plans.values()][-1].schedule.steps)
    plans.clear()


@pytest.mark.parametrize(
    ("model", "shapes", "is_packed"),
    [
        (residual, [(3, 16, 5, 7), (16, 16, 3, 3)], True),
        (residual, [(4, 8, 32, 33), (8, 8, 3, 3)], True),
        (residual, [(3, 12, 5, 7), (12, 12, 3, 3)], False),
        (normalized, [(3, 16, 5, 7), (16, 16, 3, 3)], False),
        (dense, [(5, 170, 24), (24, 24)], True),
        (reading_the_mask, [(170, 24), (24, 24)], True),
    ],
)
def test_the_gradients_are_the_same(model, shapes, is_packed, gpu, packs):
    arrays = [integers(-2, 3, *shape).astype(np.float32) for shape in shapes]  # many sums are 0
    found = singe.jit(gradients)(model, *(singe.tensor(each, device=gpu) for each in arrays))
    assert packs() == is_packed
    for actual, expected in zip(found, gradients(model, *map(singe.tensor, arrays)), strict=True):
        assert_close(actual, expected, 2e-2 if model is normalized else None)


def test_a_gradient_passes_a_nan(gpu, packs):
    def by_shift(x, w, shift):
        y = F.linear((F.linear(x, w) + shift.requires_grad_()).relu(), w)
        return y, singe.autograd.grad(y, shift, x)[0]

    arrays = [integers(-2, 3, rows, 24).astype(np.float32) for rows in (170, 24, 170)]
    arrays[2][:3] = [[np.nan], [np.inf], [-np.inf]]
    _, found = singe.jit(by_shift)(*(singe.tensor(each, device=gpu) for each in arrays))
    assert packs()
    assert found[0].any()
    assert_close(found, by_shift(*map(singe.tensor, arrays))[1])
