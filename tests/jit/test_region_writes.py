"""A write to part of a tensor costs that part, and nobody who held the old values sees it."""

import copy
import tracemalloc
import weakref

import numpy as np
import pytest
import torch

import singe
from singe._engine.backend import backend_of
from singe._engine.modes import modes
from support.oracle import assert_close, normal

WRITES = {
    "row": lambda cache, rows, at: cache.__setitem__(7, rows[0]),
    "slice": lambda cache, rows, at: cache[100:101].copy_(rows),
    "added": lambda cache, rows, at: cache[7].add_(rows[0]),
    "from itself": lambda cache, rows, at: cache[7].copy_(cache[8]),
    "transposed": lambda cache, rows, at: cache.T[:, 7].copy_(rows[0]),
    "subscript": lambda cache, rows, at: cache.__setitem__(at, rows),
    "index_put_": lambda cache, rows, at: cache.index_put_([at], rows, accumulate=True),
    "index_copy_": lambda cache, rows, at: cache.index_copy_(0, at, rows),
    "index_add_ in a view": lambda cache, rows, at: cache[5:].index_add_(0, at, rows),
    "index_fill_": lambda cache, rows, at: cache.index_fill_(0, at, 3.0),
    "scatter_": lambda cache, rows, at: cache.scatter_(0, at.expand(1, 768), rows),
    "twice": lambda cache, rows, at: [cache[n].copy_(rows[0] * n) for n in (3, 4)],
}


def operands(lib, device):
    arrays = normal(4096, 768), normal(1, 768), np.array([9])  # 12 MB, and 3 kB
    return [lib.tensor(array, device=device) for array in arrays]


@pytest.mark.parametrize("name", WRITES)
def test_a_plan_moves_only_what_is_written(name, target):
    ours, theirs = operands(singe, target), operands(torch, "cpu")
    step = singe.jit(lambda: WRITES[name](*ours) is None)
    with singe.profiler.profile() as profile:
        step()
    WRITES[name](*theirs)
    assert 3000 < sum(event.nbytes for event in profile.events) < 100_000
    assert backend_of(target).plans.values()[-1].overwrites
    assert_close(ours[0], theirs[0])


@pytest.mark.parametrize("name", WRITES)
def test_an_eager_write_allocates_only_what_is_written(name):
    ours, theirs = operands(singe, "cpu"), operands(torch, "cpu")
    kept_by_autodiff = ours[0][7] * singe.ones((), requires_grad=True)
    tracemalloc.start()
    WRITES[name](*ours)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    WRITES[name](*theirs)
    assert peak < 200_000 and kept_by_autodiff.requires_grad
    assert_close(ours[0], theirs[0])


def test_rows_with_gradients_are_written_without_copying_the_whole():
    rows, out = singe.ones(3, 768, requires_grad=True), singe.zeros(4096, 768)
    tracemalloc.start()
    for position, row in zip((5, 6, 5), rows):
        out[position] = row * position
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    out.sum().backward()
    assert peak < 200_000
    assert rows.grad[:, 0].tolist() == [0, 6, 5]


def test_each_position_is_the_same_plan(target):
    cache, row = singe.zeros(50, 4, device=target), singe.ones(4, device=target)
    write = singe.jit(lambda position: cache.__setitem__(position, row * position))
    for position in range(50):
        write(position)
    assert len(backend_of(target).plans) == 1
    assert cache[:, 0].tolist() == list(range(50))


@pytest.mark.parametrize("is_jitted", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_random_writes_and_reads_through_views(seed, is_jitted, target):
    views = [
        lambda x: x, lambda x: x.T, lambda x: x[1:5], lambda x: x[:, ::2], lambda x: x[2:, 1:].T,
        lambda x: x.unsqueeze(0)[0, :4], lambda x: x.diagonal().unsqueeze(1),
    ]  # fmt: skip

    def turn(lib, x, kept, rng):
        for _ in range(6):
            view, other = (views[rng.integers(len(views))](x) for _ in range(2))
            row, index = int(rng.integers(len(view))), lib.tensor([2, 0], device=x.device)
            match rng.integers(7):
                case 0:
                    view[row] = other.sum() / 8
                case 1:
                    view[row].mul_(0.5)
                case 2:
                    view[index] = view[index.flip(0)] + 1
                case 3:
                    view.index_add_(0, index, view[:2].clone())
                case 4:
                    kept.append(other.clone())
                case 5:
                    kept.append(other @ other.T)
                case 6:
                    before = other * 2
                    view[row] = -1
                    kept.append(before + other)

    def outcome(lib, device, wrap):
        x, kept = lib.tensor(normal(6, 6), device=device), []
        for _ in range(3):
            wrap(turn)(lib, x, kept, np.random.default_rng(seed))
        return [x, *kept]

    expected = outcome(torch, "cpu", lambda function: function)
    found = outcome(singe, target, singe.jit if is_jitted else lambda function: function)
    for actual, wanted in zip(found, expected, strict=True):
        assert_close(actual, wanted, 1e-4)


@pytest.mark.parametrize("target", ["numpy", "compiled"], indirect=True)
def test_a_plan_that_fails_on_the_cpu_takes_back_its_part_of_a_write(target):
    cache, table = singe.zeros(4, 2), singe.ones(3, 2)

    @singe.jit
    def step(index):
        cache[1] = 5
        return table[index] + cache[:1]

    with pytest.raises(IndexError):
        step(singe.tensor([3]))
    assert not cache.any()


def test_equal_results_of_one_plan_are_written_apart(target):
    x = singe.ones(4, device=target)
    first, second = singe.jit(lambda: (x * x, x * x))()
    singe.jit(lambda: (first[:2].add_(1), second.add_(2)))()
    assert first.tolist() == [2, 2, 1, 1] and second.tolist() == [3, 3, 3, 3]


def test_a_copy_and_its_source_are_written_apart(target):
    source = singe.tensor([[0.0, 0.0], [0.0, 0.0]], device=target)
    clone = singe.ones(4, device=target).copy_(source.view(4))
    singe.jit(lambda: (source[0].fill_(1), clone[2:].fill_(2)))()
    assert source.tolist() == [[1, 1], [0, 0]] and clone.tolist() == [0, 0, 2, 2]


def test_a_plan_reads_a_column_of_what_it_writes(target):
    x = singe.tensor(np.arange(16.0).reshape(4, 4), device=target)
    column = x.T[0]
    assert column.tolist() == [0, 4, 8, 12]
    doubled, _ = singe.jit(lambda: (column * 2, x[0].fill_(1)))()
    assert doubled.tolist() == [0, 8, 16, 24] and column.tolist() == [1, 4, 8, 12]


@pytest.mark.parametrize("step", [singe.jit, lambda function: function], ids=["jit", "plain"])
def test_a_source_may_overlap_its_target_with_another_stride(step, target):
    x = singe.tensor([0, 1, 2, 3, 4, 5, 6, 7], device=target)
    step(lambda: x[::2].copy_(x[:4]))()
    assert x.tolist() == [0, 1, 1, 3, 2, 5, 3, 7]


@pytest.mark.parametrize(
    "view", [lambda x: x.flip(0), lambda x: x.expand(2, 4)], ids=["flip", "expand"]
)
def test_a_plan_s_copy_of_a_view_has_plain_memory(view, target):
    seen = view(singe.tensor([0, 1, 2, 3], device=target))
    expected = np.array(seen.tolist())
    clone = singe.jit(seen.clone)()
    clone.view(-1)[0] = expected.flat[0] = 9
    assert clone.tolist() == expected.tolist()


WHOLE_WRITES = {
    "subscript": lambda x: x.__setitem__(slice(None), 5),
    "flat": lambda x: x.view(-1).add_(1),
    "transposed": lambda x: x.T.zero_(),
    "and then in a copy": lambda x: copy.deepcopy(x.add_(1)).add_(1),
}


@pytest.mark.parametrize("name", WHOLE_WRITES)
def test_a_failed_plan_gives_back_what_was_written_whole(name, monkeypatch, target):
    x = singe.tensor([[0, 0], [3, 4]], device=target)
    x[0] = singe.tensor([1, 2], device=target)
    modes.recorder.flush()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(backend_of(target), "plan", lambda *asked: 1 / 0)
        singe.jit(WHOLE_WRITES[name])(x)
    assert x.tolist() == [[1, 2], [3, 4]]


def bytes_allocated(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_an_optimizer_writes_only_its_part_of_a_flat_buffer():
    flat = singe.zeros(1 << 20)
    weight = singe.nn.Parameter(flat[8:12])
    weight.grad = singe.ones(4)
    optimizer = singe.optim.SGD([weight], lr=1)
    optimizer.step()
    assert bytes_allocated(optimizer.step) < 100_000
    assert flat[7:13].tolist() == [0, -2, -2, -2, -2, 0]


def test_a_result_in_another_layout_is_copied_for_its_first_write_alone():
    x = singe.ones(1024, 1024).T * 2
    x.view(-1)[1] = 3
    assert bytes_allocated(lambda: x.view(-1)[2].fill_(4)) < 100_000
    assert x[0, :4].tolist() == [2, 3, 4, 2]


def test_a_copy_of_a_row_does_not_keep_the_matrix_alive(target):
    matrix, row = singe.tensor(np.ones((64, 64)), device=target), singe.zeros(64, device=target)
    memory = weakref.ref(matrix._value.data)
    row = row.double().copy_(matrix[0])
    weight = copy.deepcopy(singe.nn.Parameter(matrix[1]))
    del matrix
    assert row.tolist() == weight.tolist() == [1] * 64 and memory() is None
