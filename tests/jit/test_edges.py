"""Where a recorded step could part from an eager one: threads, interruptions and odd operands."""

import contextlib
import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import singe
from singe._engine.backend import backend_of
from support import emulator
from support.oracle import assert_close, normal


def test_another_thread_may_read_what_a_step_is_writing():
    weights, is_done = [singe.zeros(4, requires_grad=True) for _ in range(5)], threading.Event()

    @singe.jit
    def step():
        grads = singe.autograd.grad(sum(weights).sum(), weights)
        for weight, grad in zip(weights, grads):
            weight.data.add_(grad)

    def watch(seen):
        while not is_done.wait(1e-4):
            assert len(set(seen.tolist())) == 1

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(1) as pool:
        watcher = pool.submit(watch, weights[0].detach())
        try:
            for _ in range(300):
                step()
        finally:
            is_done.set()
            sys.setswitchinterval(interval)
        watcher.result()
    assert [weight.tolist() for weight in weights] == [[300] * 4] * 5


def test_steps_that_overlap_leave_the_collector_as_it_was():
    before, has_begun, may_end = gc.get_threshold(), threading.Event(), threading.Event()

    @singe.jit
    def later():
        has_begun.set()
        may_end.wait()

    thread = threading.Thread(target=later)
    singe.jit(lambda: (thread.start(), has_begun.wait()))()
    may_end.set()
    thread.join()
    assert gc.get_threshold() == before


def test_an_op_that_cannot_be_recorded_keeps_the_writes_before_it():
    kept, state = [], singe.zeros(2)
    with contextlib.suppress(IndexError):
        singe.jit(lambda: kept.append(state[singe.tensor([0, 5])]))()
    with pytest.raises(RuntimeError, match="never computed"):
        singe.jit(lambda: (state.add_(1), singe.tensor([1.0, 2.0]) + kept[0]))()
    assert state.tolist() == [1, 1]


def test_ops_run_under_the_settings_of_their_own_line():
    device, precisions = emulator.install(emulator.Blueprints(), "cuda:92"), []
    library = backend_of(device).gpu.libraries._library_for(None)
    algorithms = library.algorithms

    def noting(call, places, settings, first):
        precisions.append(settings.matmul_tf32)
        return algorithms(call, places, settings, first)

    @singe.jit
    def step(x):
        exact = x @ x
        singe.set_float32_matmul_precision("high")
        return exact @ x

    library.algorithms = noting
    step(singe.ones(8, 8, device=device))
    assert precisions == [False, True]


def test_the_last_write_to_a_position_wins_in_any_layout(target):
    @singe.jit
    def program(index, values):
        x = singe.zeros(3, device=target)
        x[index.T] = values.T
        return x

    arrays = [[0, 1, 2], [1, 2, 0]], [[1.0, 2, 3], [4, 5, 6]]
    assert program(*(singe.tensor(each, device=target) for each in arrays)).tolist() == [6, 2, 3]


def test_python_ints_past_int64(target):
    x = singe.tensor([3], device=target)
    program = singe.jit(lambda: (x * 0x9E3779B97F4A7C15, x.double() * -(10**30), x / 2**63))
    hashed, scaled, divided = (each.item() for each in program())
    assert hashed % 2**64 == 3 * 0x9E3779B97F4A7C15 % 2**64
    np.testing.assert_allclose([scaled, divided], [-3e30, 3 / 2**63], rtol=1e-6)
    with pytest.raises(OverflowError, match="64 bits"):
        x + 2**64


def test_a_position_past_32_bits_gets_wide_counters_though_its_address_is_small():
    device = emulator.install(driver := emulator.Blueprints(), "cuda:92")
    singe.jit(lambda x: x.expand(2**31, 3).reshape(-1)[:: 2**30 + 1] + 1)(
        singe.tensor([1.0, 2, 3], device=device)
    )
    assert "typedef large_counter counter" in driver.sources[-1]


def test_a_dtype_that_is_only_stored_can_be_made_on_a_gpu(gpu):
    x = singe.full((2,), 3, dtype=singe.uint16, device=gpu)
    assert (x.device, x.view(singe.int16).tolist()) == (gpu, [3, 3])


@pytest.mark.parametrize("rows", [7, 10, 13])
def test_a_scatter_of_a_long_expression(rows, target):
    """GCC 12 lost stores whose condition was the same in all lanes, if their loop was long."""

    def scattered(table, index, x, y, weight, a, b, c, d):
        return (table * 2).index_add(0, index, ((x * weight - a - (y - b) * c * d) * c).sum(0))

    shapes = [(rows, 32, 16)] * 2 + [(16,)] + [(rows, 32, 1)] * 4
    arrays = [normal(512, 16), np.arange(32), *(normal(*s, seed=n) for n, s in enumerate(shapes))]
    found = singe.jit(scattered)(*(singe.tensor(each, device=target) for each in arrays))
    assert_close(found, scattered(*map(singe.tensor, arrays)), 1e-4)
