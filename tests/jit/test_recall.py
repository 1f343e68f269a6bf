"""A function's ops, repeated without its Python."""

import weakref

import pytest

import singe
from singe._engine.recall import Recall


class Counter:
    def __init__(self, device):
        self.total = singe.zeros(2, device=device)
        self.first = singe.ones(2, device=device)
        self.second = singe.full((2,), 2.0, device=device)
        self.scale, self.runs, self.recall = 10.0, 0, Recall()

    def step(self):
        self.runs += 1
        self.total += self.first * self.scale + self.second

    def __call__(self):
        self.recall(self.step, [self.total, self.first, self.second, self.scale])
        return self.total[0].item(), self.runs


@pytest.fixture
def counter(device):
    return Counter(device)


def test_new_values_need_no_python(counter):
    assert [counter(), counter()] == [(12, 1), (24, 1)]
    counter.first.fill_(3)
    counter.total.zero_()
    assert singe.jit(counter)() == (32, 1)


def test_another_object_or_spec_is_recorded_again(counter):
    assert counter() == (12, 1)
    counter.scale = 100.0
    assert counter() == (114, 2)
    counter.second = counter.second * 2
    assert counter() == (218, 3)
    counter.second.data = counter.second.new_ones(1)
    assert counter() == (319, 4)


def test_tensors_that_had_one_value_are_told_apart_later():
    counter = Counter("cpu")
    counter.second.copy_(counter.first)
    assert counter.second._value is counter.first._value
    assert counter() == (11, 1)
    counter.second += 1
    assert counter() == (23, 2)


def test_a_tensor_that_the_state_lacks_is_never_stale(counter):
    for _ in range(2):
        counter.recall(counter.step, [counter.total, counter.first])
        counter.second += 1
    assert (counter.total[0].item(), counter.runs) == (25, 2)


def test_autocast_is_followed():
    x, y, recall = singe.full((1, 1), 1.001), singe.zeros(1, 1), Recall()
    for kind in ("cuda", "cpu", "cuda"):
        with singe.autocast(kind, singe.bfloat16):
            recall(lambda: y.copy_(x @ x), [x, y])
        assert y.item() == pytest.approx(1 if kind == "cpu" else 1.002, abs=1e-5)


def test_it_holds_nothing_that_it_only_read(counter):
    counter()
    old = weakref.ref(counter.first._value)
    counter.first += 1
    assert counter.first[0].item() == 2
    assert old() is None
    replaced, counter.second = weakref.ref(counter.second), None
    assert replaced() is None
