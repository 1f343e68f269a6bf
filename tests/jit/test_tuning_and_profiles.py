import json
import threading

import numpy as np
import pytest

import singe
from singe._backends.cpu import backend as cpu_backend
from singe._backends.cuda import tuning
from singe._engine.backend import backend_of
from support.oracle import assert_close, check, integers, normal


@pytest.mark.parametrize("choice", [0, 1, 2])
def test_every_tiling_gives_the_same_answer(choice, gpu, choose_tiling):
    def program(x):
        return x.sum(0), x.sum(1), x.sum(), x.float().amax(0), x.float().softmax(1)

    choose_tiling(choice)
    x = integers(-9, 9, 600, 264)
    for actual, expected in zip(
        singe.jit(program)(singe.tensor(x, device=gpu)), program(singe.tensor(x))
    ):
        assert_close(actual, expected)


@pytest.mark.parametrize("choice", [0, 1, 2])
@pytest.mark.parametrize("length", [33_000, 40_003])
def test_rows_too_long_for_registers(choice, length, gpu, choose_tiling, monkeypatch):
    def program(x):
        return x.softmax(1), x - x.amax(1, keepdim=True)

    monkeypatch.setattr("singe._codegen.lanes._CACHE_BYTES", 0)
    x, taken = normal(64, length), choose_tiling(choice)
    found = singe.jit(program)(singe.tensor(x, device=gpu))
    assert choice in {each.resident_blocks for each in taken}
    for actual, expected in zip(found, program(singe.tensor(x))):
        np.testing.assert_allclose(actual.cpu(), expected, rtol=1e-5)


def test_the_fastest_tiling_is_timed_once_and_kept_on_disk(gpu, monkeypatch, tmp_path):
    timed = []

    def seconds(launches, backend):
        timed.append(launches[0].blocks)
        return 1 / launches[0].blocks

    monkeypatch.setenv("SINGE_CACHE", str(tmp_path))
    monkeypatch.setattr(tuning, "_WORTH_TUNING", 0)
    monkeypatch.setattr(tuning, "_seconds", seconds)
    x = normal(8192, 32)
    for _ in range(2):
        backend_of(gpu).plans.clear()
        assert_close(singe.jit(singe.sum)(singe.tensor(x, device=gpu), 0), x.sum(0), 1e-4)
        (plan,) = backend_of(gpu).plans.values()
        assert len(timed) == 3
        assert plan.operations[0].works[0].kernel.blocks == max(timed)


@pytest.mark.parametrize("failures", [0, 1])
def test_libraries_are_tuned_while_trials_compile(failures, gpu, monkeypatch, tmp_path):
    backend, has_chosen, waits, choices = backend_of(gpu), threading.Event(), [], []
    compile, tuned = backend.driver.compile, backend.gpu.libraries._tuned

    def slow_compile(source):
        if "k_trial" in source:
            waits.append(has_chosen.wait(20))
        return compile(source)

    def counted(*request):
        has_chosen.set()
        choices.append(request)
        if len(choices) <= failures:
            raise singe.OutOfMemoryError("just now")
        return tuned(*request)

    monkeypatch.setenv("SINGE_CACHE", str(tmp_path))
    monkeypatch.setattr(tuning, "_WORTH_TUNING", 0)
    monkeypatch.setattr(backend.driver, "compile", slow_compile)
    monkeypatch.setattr(backend.gpu.libraries, "_tuned", counted)
    backend.plans.clear()
    x, w = normal(4104 + 8 * failures, 24), normal(24, 40)
    operands = [singe.tensor(each, device=gpu) for each in (x, w)]
    assert_close(singe.jit(lambda x, w: (x @ w).sum(0))(*operands), (x @ w).sum(0), 1e-3)
    assert waits and all(waits)
    assert len(choices) == 1 + failures


def test_a_plan_for_another_shape_keeps_the_tuned_choice_for_the_same_product(gpu, monkeypatch):
    backend, chosen = backend_of(gpu), []
    prepare = backend.gpu.libraries.prepare

    def noted(*request, tune):
        chosen.append((tune, prepare(*request, tune=tune)))
        return chosen[-1][1]

    backend.plans.clear()
    monkeypatch.setattr(backend.gpu.libraries, "prepare", noted)
    step, x = singe.jit(lambda x, y: (x @ x).sum() + y.sum()), normal(72, 72)
    for length in (30, 50):
        total = step(singe.tensor(x, device=gpu), singe.ones(length, device=gpu))
        assert total.item() == pytest.approx((x @ x).sum() + length, rel=1e-2)
    (is_tuned, first), *_, (is_tuned_again, second) = chosen
    assert (is_tuned, is_tuned_again) == (True, False)
    assert second is first


def test_kernels_on_the_cpu_do_not_depend_on_threads(monkeypatch):
    monkeypatch.setattr(cpu_backend, "COMPILE_FROM", 0)
    x, results = singe.tensor(normal(3001, 257)), []
    for count in ("1", "3"):
        monkeypatch.setenv("OMP_NUM_THREADS", count)
        sums = singe.jit(lambda: singe.cat([x.exp().sum(0), x.sum(1), x.sum().view(1)]))()
        results.append(sums.numpy())
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize(
    ("left", "right"),
    [((301, 200), (200, 190)), ((1, 1100), (1100, 1001)), ((5, 1, 99, 90), (1, 3, 90, 110))],
)
def test_products_are_divided_among_threads(left, right, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    check(lambda lib, a, b: a @ b, normal(*left), normal(*right), tolerance=1e-4)


def test_convolutions_are_divided_among_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    image, weight = normal(7, 16, 50, 50), normal(16, 16, 3, 3)
    check(lambda lib, *operands: lib.nn.functional.conv2d(*operands), image, weight, tolerance=1e-4)


def test_a_profile_times_each_kernel_and_changes_no_result(target, tmp_path):
    x = singe.ones(32, 32, device=target)
    step = singe.jit(lambda: x.copy_((x @ x).sqrt().sqrt()))
    expected = 1.0
    for _ in range(4):
        with singe.profiler.profile() as profile:
            step()
        step()
        expected = ((32 * expected**2) ** 0.25) ** 0.5 * 32**0.25
    assert x[3, 5].item() == pytest.approx(expected)
    (product,) = (event for event in profile.events if event.name == "matmul")
    assert product.flops == 2 * 32**3 and product.seconds > 0
    assert "TFLOP/s  matmul" in str(profile) and "sqrt" in str(profile)
    profile.export_chrome_trace(tmp_path / "trace.json")
    trace = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in trace] == [event.name for event in profile.events]
