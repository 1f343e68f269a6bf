"""An embedding's gradient, without a table of zeros."""

import numpy as np
import pytest

import singe
from singe import nn, optim
from singe._backends.cuda import tuning
from singe._engine.backend import backend_of
from singe._planner import few_rows
from singe.nn import functional as F
from support.oracle import assert_close, integers

ROWS = 900


@pytest.fixture
def steps(gpu, monkeypatch):
    """Those of the plans so far."""
    plans = backend_of(gpu).plans
    monkeypatch.setattr(few_rows, "_LARGE_BYTES", 0)
    plans.clear()
    yield lambda: [step for plan in plans.values() for step in plan.schedule.steps]
    plans.clear()


@pytest.mark.parametrize("dtype", [singe.float32, singe.bfloat16])
@pytest.mark.parametrize(
    ("look_up", "is_small"),
    [
        (lambda table, ids: F.embedding(ids, table, padding_idx=3), True),
        (lambda table, ids: F.embedding(ids[0, :5], table), True),
        (lambda table, ids: table[ids - 20] * table[ids + 7], True),
        (lambda table, ids: table.T.index_select(1, ids.flatten()), True),
        (lambda table, ids: table.gather(0, ids), False),
        (lambda table, ids: F.embedding(ids.repeat(4, 1), table), False),
    ],
)
def test_the_gradient_is_the_same(look_up, is_small, dtype, gpu, steps):
    def gradient(table, ids):
        rows = look_up(table.requires_grad_(), ids)
        return singe.autograd.grad(rows, table, rows.detach())[0]

    arrays = integers(-3, 4, ROWS, 40).astype(dtype), integers(0, 50, 3, 40)
    found = singe.jit(gradient)(*(singe.tensor(each, device=gpu) for each in arrays))
    assert any("lookup" in step.name for step in steps()) == is_small
    assert_close(found, gradient(*map(singe.tensor, arrays)))


def trained(device, ids):
    table = nn.Parameter(singe.tensor(np.cos(np.arange(ROWS * 8.0)).reshape(-1, 8), device=device))
    optimizer = optim.SGD([table], 0.1, momentum=0.9)

    @singe.jit
    def step(ids):
        F.embedding(ids, table).sin().sum().backward()
        nn.utils.clip_grad_norm_([table], 1.0)
        optimizer.step()
        optimizer.zero_grad()

    for each in ids:
        step(singe.tensor(each, device=device))
    return table


def test_an_update_stores_no_whole_gradient(gpu, steps):
    ids = integers(0, ROWS, 3, 100)
    assert_close(trained(gpu, ids), trained("cpu", ids), 1e-6)
    scatters = [step for step in steps() if step.name.startswith("scatter")]
    assert scatters
    assert all(step.writes[0].spec.numel < ROWS * 8 for step in scatters)


def test_a_bad_index_names_the_tables_size(gpu, steps):
    with pytest.raises(IndexError, match=f"{ROWS + 5} .* {ROWS}"):
        trained(gpu, [[1, 2], [3, ROWS + 5]]).tolist()


@pytest.mark.parametrize("bad", [ROWS, -1])
def test_the_gradient_at_a_bad_index_goes_nowhere(bad, gpu, steps):
    table = singe.ones(ROWS, 8, device=gpu, requires_grad=True)
    singe.jit(lambda ids: F.embedding(ids, table).sum().backward())(
        singe.tensor([3, bad, 3], device=gpu)
    )
    with pytest.raises(IndexError):
        table.grad.tolist()
    assert any("lookup" in step.name for step in steps())
    assert table.grad.sum(1).tolist() == [16 * (row == 3) for row in range(ROWS)]


def test_tuning_looks_up_nothing_outside_its_scratch_memory(gpu, steps, monkeypatch, tmp_path):
    def seconds(launches, loader):
        timed.append("minimum<counter>" in launches[0].source)
        with monkeypatch.context() as patch:
            patch.setattr(loader.driver, "allocate", full_of_large_numbers)
            return real(launches, loader)

    def full_of_large_numbers(nbytes):
        memory = allocate(nbytes)
        driver.upload(memory.ptr, b"\x01" * nbytes)
        return memory

    driver, real, timed = backend_of(gpu).driver, tuning._seconds, []
    allocate, ids = driver.allocate, integers(0, ROWS, 1, 100)
    monkeypatch.setenv("SINGE_CACHE", str(tmp_path))
    monkeypatch.setattr(tuning, "_WORTH_TUNING", 0)
    monkeypatch.setattr(tuning, "_seconds", seconds)
    assert_close(trained(gpu, ids), trained("cpu", ids), 1e-6)
    assert any(timed)
