"""On a GPU, ops wait on a tape until a value is needed, with no `jit` in sight."""

import copy
import gc
import inspect
import threading

import pytest

import singe
from singe import nn, optim
from singe._engine.backend import backend_of
from singe._engine.modes import modes
from singe.data import DataLoader
from singe.nn import functional as F
from support.oracle import assert_close


def this_line():
    return f'test_deferral.py", line {inspect.stack()[1].lineno}'


class Training:
    def __init__(self, device, optimizer=optim.AdamW):
        singe.manual_seed(0)
        self.device = device
        self.model = nn.Sequential(nn.Embedding(7, 4), nn.Linear(4, 5)).to(device)
        self.optimizer = optimizer(self.model.parameters(), lr=0.1)

    def step(self, token=1, label=2):
        tokens, labels = (singe.tensor([0, each], device=self.device) for each in (token, label))
        self.optimizer.zero_grad()
        loss, self.line = F.cross_entropy(self.model(tokens), labels), this_line()
        loss.backward()
        self.optimizer.step()
        return loss

    def state(self):
        moments = [each for state in self.optimizer.state.values() for each in state.values()]
        return [singe.tensor(each).cpu() for each in (*self.model.parameters(), *moments)]


class Handwritten(optim.Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    @singe.no_grad()
    def step(self):
        for param in self.param_groups[0]["params"]:
            state = self.state[param]
            state["count"] = state.get("count", 0) + 1
            velocity = state.setdefault("velocity", singe.zeros_like(param))
            param.sub_(velocity.mul_(0.5).add_(param.grad) * 0.1 / state["count"])


class Rebinding(Handwritten):
    def step(self):
        for param in self.param_groups[0]["params"]:
            param.data = param.data - 0.1 * param.grad


class RowByRow(Handwritten):
    @singe.no_grad()
    def step(self):
        for param in self.param_groups[0]["params"]:
            param[:2] -= 0.1 * param.grad[:2]


def test_nothing_runs_until_a_value_is_read(gpu, runs):
    y = (singe.ones(3, device=gpu) * 2).exp().log().sum()
    assert not runs
    assert y.item() == pytest.approx(6) and len(runs) == 1


def test_a_shape_error_raises_at_once_and_loses_nothing(gpu, runs):
    x = singe.ones(3, device=gpu) + 1
    with pytest.raises(RuntimeError, match="broadcast"):
        x + singe.ones(4, device=gpu)
    assert not runs and x.tolist() == [2, 2, 2]


@pytest.mark.parametrize("reads", [False, True])
def test_each_step_of_a_plain_loop_is_one_run_of_one_plan(reads, gpu, runs):
    training = Training(gpu)
    for _ in range(6):
        loss = training.step()
        if reads:
            loss.item()
    steps = [program for program, _ in runs if any(each is not None for each in program.writes)]
    assert len(steps) == 5 + reads and len(set(steps)) == 1


def test_a_loop_that_never_reads_stays_bounded_and_repeats_its_plans(gpu, runs):
    x, heap, sizes = singe.zeros(2, device=gpu), backend_of(gpu).heap, []
    for turn in range(6000):
        x = (x + 2).abs() - 1
        if turn % 1000 == 0:
            gc.collect()
            sizes.append(heap.used)
    assert x.tolist() == [6000, 6000]
    assert 4 < len(runs) < 20 and len({program for program, _ in runs}) <= 4
    assert max(sizes[3:]) <= max(sizes[:3]) + 4096


def test_uploads_that_nobody_reads_do_not_pile_up(gpu):
    heap, total, batch = backend_of(gpu).heap, singe.zeros((), device=gpu), singe.ones(1 << 22)
    heap.peak = start = heap.used
    for _ in range(40):
        total += batch.to(gpu)[:4].sum()
    assert total.item() == 160
    assert heap.peak - start < 10 * batch.nbytes


def test_only_a_program_that_comes_again_is_tuned(gpu, monkeypatch, runs):
    backend, efforts = backend_of(gpu), []
    build = backend.build
    monkeypatch.setattr(
        backend,
        "build",
        lambda each, specialize: efforts.append(specialize) or build(each, specialize),
    )

    def cell():
        x = singe.ones(3, 5, device=gpu)
        for _ in range(10):
            x = x.sin() + 1
        return x.sum().item()

    first = cell()
    assert efforts == [False]
    assert [cell() for _ in range(12)] == pytest.approx([first] * 12)
    assert efforts == [False, True]


def test_a_loss_is_ready_before_the_backward_pass_is(gpu, runs):
    Training(gpu).step().item()
    plan = backend_of(gpu).plans.values()[-1]
    assert 0 < plan._event_turns[0] < len(plan.operations) - 2


@pytest.mark.parametrize("optimizer", [optim.AdamW, Handwritten, Rebinding, RowByRow])
@pytest.mark.parametrize("good_steps", [0, 4])
@pytest.mark.parametrize("reads", [False, True])
def test_a_bad_index_names_its_line_and_changes_no_weight(reads, good_steps, optimizer, gpu):
    training, twin = Training(gpu, optimizer), Training("cpu", optimizer)
    for _ in range(good_steps):
        training.step().item()
        twin.step()
    with pytest.raises(IndexError, match=r"index 9 is out of range .* size 5") as error:
        for label in (9, 2, 2):
            loss = training.step(label=label)
            if reads:
                loss.item()
        singe.cuda.synchronize(gpu)
    assert training.line in str(error.value)
    for _ in range(2):
        for actual, wanted in zip(training.state(), twin.state(), strict=True):
            assert_close(actual, wanted, 1e-4)
        training.step()
        twin.step()


def test_a_plan_that_fails_names_its_line_and_keeps_what_came_before(gpu, monkeypatch):
    training = Training(gpu)
    training.step().item()
    before = training.state()
    backend_of(gpu).plans.clear()

    def refuse(*arguments, **options):
        raise singe.OutOfMemoryError("no room")

    with monkeypatch.context() as patch:
        patch.setattr(backend_of(gpu).gpu.libraries, "prepare", refuse)
        loss = training.step()
        with pytest.raises(singe.OutOfMemoryError, match="no room") as error:
            loss.item()
    assert training.line in str(error.value)
    for actual, wanted in zip(training.state(), before, strict=True):
        assert_close(actual, wanted)


def test_a_write_at_a_bad_index_goes_nowhere(gpu):
    x = singe.zeros(3, device=gpu)
    with pytest.raises(IndexError, match="index -4"):
        x[singe.tensor([-4, -1], device=gpu)] = 5
        x.tolist()
    assert x.tolist() == [0, 0, 5]


def test_a_lack_of_memory_names_the_line_of_the_largest_tensor(gpu, monkeypatch):
    allocate = backend_of(gpu).driver.allocate

    def limited(nbytes):
        if nbytes > 1 << 28:
            raise singe.OutOfMemoryError("no room")
        return allocate(nbytes)

    monkeypatch.setattr(backend_of(gpu).driver, "allocate", limited)
    small = singe.ones(2, device=gpu) * 2
    large, line = small.sum().expand(1 << 28) + 1, this_line()
    with pytest.raises(singe.OutOfMemoryError) as error:
        (large[0] + 1).item()
    assert line in str(error.value) and small.tolist() == [2, 2]


def test_defer_false_as_a_decorator_and_inside_jit(gpu, runs):
    @singe.defer(False)
    def look_up(position):
        return singe.ones(3, device=gpu)[singe.tensor([position], device=gpu)]

    deferred = singe.ones(1, device=gpu) + 1
    assert not runs
    with pytest.raises(IndexError):
        singe.jit(lambda: (look_up(3), pytest.fail("it went on")))()
    assert (deferred + look_up(2)).item() == 3


def test_defer_false_runs_each_op_at_its_line(gpu, runs):
    table = singe.ones(3, device=gpu)
    with singe.defer(False):
        count = len(runs)
        doubled = singe.jit(lambda: table * 2 + 0)()
        assert len(runs) == count + 2
        with pytest.raises(IndexError, match="index 3"):
            table[singe.tensor([3], device=gpu)]
    tripled = table * 3
    assert len(runs) == count + 3
    assert (doubled + tripled).tolist() == [5, 5, 5]


def test_another_thread_reads_what_this_one_recorded(gpu):
    x, seen = singe.ones(2, device=gpu) * 3, []
    thread = threading.Thread(target=lambda: seen.append((x + 1).tolist()))
    thread.start()
    thread.join()
    assert seen == [[4, 4]] and copy.deepcopy(x * 2).tolist() == [6, 6]


def test_a_call_that_a_library_refuses_is_decomposed(gpu, monkeypatch):
    libraries = backend_of(gpu).gpu.libraries
    monkeypatch.setattr(libraries, "choice", lambda *arguments, **options: None)
    monkeypatch.setattr(libraries, "_refused", set())
    a, b = singe.randn(5, 11), singe.randn(11, 3)
    assert_close(a.to(gpu) @ b.to(gpu), a @ b)
    assert libraries._refused


@pytest.mark.parametrize(
    "view", [lambda x: x[:4].view(2, 2), lambda x: x[:4].clone().view(2, 2)], ids=["part", "whole"]
)
def test_a_bad_index_spares_a_weight_that_is_a_view(view, gpu):
    weight = nn.Parameter(view(singe.tensor([1.0, 2.0, 3.0, 4.0, 5.0], device=gpu)))
    optimizer = optim.SGD([weight], lr=1)

    def step(row):
        optimizer.zero_grad()
        weight[singe.tensor([row], device=gpu)].sum().backward()
        optimizer.step()
        return weight.tolist()

    before = step(1)
    with pytest.raises(IndexError):
        step(2)
    assert weight.tolist() == before == [[1, 2], [2, 3]]


def test_a_tape_that_its_thread_left_unread_gives_the_collector_back(gpu):
    weight = singe.tensor([1.0], device=gpu, requires_grad=True)
    modes.recorder.flush()
    usual = gc.get_threshold()
    thread = threading.Thread(target=weight.exp)
    thread.start()
    thread.join()
    gc.collect()
    assert gc.get_threshold() == usual


def test_an_open_tape_leaves_the_collector_to_workers_and_to_the_program(gpu):
    modes.recorder.flush()
    usual = gc.get_threshold()
    waiting = singe.tensor([1.0], device=gpu).exp()
    loader = DataLoader(range(1), num_workers=1, collate_fn=thresholds)
    try:
        assert gc.get_threshold() != usual
        assert list(loader) == [usual]
        waiting = waiting.exp()
        gc.set_threshold(1234)
        waiting.item()
        assert gc.get_threshold()[0] == 1234
    finally:
        gc.set_threshold(*usual)


def thresholds(samples):
    return gc.get_threshold()


def test_a_forked_worker_is_refused_the_gpu_and_its_parent_keeps_it(gpu):
    weights = singe.ones(4, device=gpu).exp()
    weights.tolist()
    loader = DataLoader(range(1), num_workers=1, collate_fn=lambda _: weights.sum().item())
    with pytest.raises(Exception, match="a forked process can't use"):
        list(loader)
    assert weights.log().sum().item() == pytest.approx(4)


def test_a_pending_view_follows_a_write_and_is_not_computed_until_it_is_read(gpu, runs):
    x = singe.arange(6.0, device=gpu) * 2
    view = x.view(2, 3).t()
    x.add_(1)
    assert x.tolist() == [1, 3, 5, 7, 9, 11]
    ((program, _),) = runs
    assert len(program.held) == 1
    assert view.tolist() == [[1, 7], [3, 9], [5, 11]]
