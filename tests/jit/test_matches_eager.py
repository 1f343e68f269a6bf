"""Over several calls, a jitted or deferred program does what it does eagerly on NumPy."""

import contextlib
import copy
import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import singe
from singe import nn, optim
from singe._engine.backend import backend_of
from singe.nn import functional as F
from support.oracle import assert_close, integers, normal

CALLS = 5  # a GPU launches, then captures, then replays
SCALE = 1.0


class Run(SimpleNamespace):
    """A small training run that a scenario disturbs. `wrap` is jit, or does nothing."""

    def __init__(self, device, wrap):
        singe.manual_seed(1)
        layers = nn.Linear(6, 6), nn.BatchNorm1d(6), nn.ReLU(), nn.Dropout(0.3), nn.Linear(6, 6)
        self.model, self.device, self.wrap = nn.Sequential(*layers).to(device), device, wrap
        self.optimizer = optim.SGD(self.model.parameters(), lr=0.1, momentum=0.9)
        self.step, self.seen = wrap(self.plain_step), []

    def batch(self, call, size=8):
        arrays = normal(size, 6, seed=call), integers(0, 6, size, seed=call)
        return [singe.tensor(array, device=self.device) for array in arrays]

    def plain_step(self, x, y, scale=1.0):
        self.optimizer.zero_grad()
        loss = F.cross_entropy(self.model(x) * SCALE, y) * scale
        loss.backward()
        self.optimizer.step()
        return loss

    def train(self, before=lambda call: None, size=lambda call: 8):
        for call in range(CALLS):
            before(call)
            self.seen.append(self.step(*self.batch(call, size(call))))


def changed_scalar(run):
    run.seen += [run.step(*run.batch(call), scale=call / 2) for call in range(CALLS)]


def changed_global(run):
    try:
        run.train(lambda call: globals().update(SCALE=1.0 + call))
    finally:
        globals().update(SCALE=1.0)


def changed_learning_rate(run):
    run.train(lambda call: run.optimizer.param_groups[0].update(lr=0.1 / (call + 1)))


def eval_after_training(run):
    forward = run.wrap(run.model)
    for mode in (True, True, True, False, False, False, True):
        run.model.train(mode)
        run.seen.append(forward(run.batch(0)[0]))


def statistics_that_nobody_reads(run):
    @run.wrap
    def forward_only(x):
        run.model(x)

    for call in range(CALLS):
        forward_only(run.batch(call)[0])


def results_and_state_kept_from_earlier_calls(run):
    def keep(call):
        weight = run.model[0].weight
        run.seen += [weight.detach().clone(), weight.detach().T.clone()]
        run.seen += [weight.grad] if call else []

    run.train(keep)


def short_last_batch(run):
    for _ in range(2):
        run.train(size=lambda call: 3 if call == CALLS - 1 else 8)


def branch_on_item(run):
    @run.wrap
    def step(x, y):
        loss = F.cross_entropy(run.model(x), y)
        (loss * 2 if loss.item() > 1.9 else loss.sin()).backward()
        run.optimizer.step()
        return loss.item() > 1.9

    assert len({step(*run.batch(call)) for call in range(CALLS + 2)}) == 2


def tied_weights(run):
    run.model[4].weight = run.model[0].weight
    run.optimizer = optim.AdamW(run.model.parameters(), lr=0.01, eps=1e-3)
    run.train()


def frozen_midway(run):
    run.train(lambda call: run.model[:2].freeze() if call == 3 else None)


def reloaded_weights(run):
    start = copy.deepcopy(run.model.state_dict())
    run.train()
    run.train(lambda call: run.model.load_state_dict(start) if call in (0, 3) else None)
    run.seen += start.values()


def written_between_calls(run):
    run.train(lambda call: run.model[0].weight.data[call].clamp_(-0.1, 0.1))


def exception_in_mid_step(run):
    @run.wrap
    def step(x, y, fails):
        F.cross_entropy(run.model(x), y).backward()
        if fails:
            raise KeyError
        run.optimizer.step()
        run.optimizer.zero_grad()

    for call in range(CALLS):
        with pytest.raises(KeyError) if call == 2 else contextlib.nullcontext():
            step(*run.batch(call), fails=call == 2)


def backward_after_the_call(run):
    forward = run.wrap(run.model)
    losses = [forward(run.batch(call)[0]).square().mean() for call in range(CALLS)]
    for loss in losses:
        loss.backward()
    run.optimizer.step()


def hooks(run):
    run.model[0].weight.register_hook(lambda grad: grad * 0.5)
    run.model[2].register_forward_hook(lambda module, args, result: run.seen.append(result))
    run.train()


def state_that_feeds_itself(run):
    a, b = run.batch(0, 6)[0], run.batch(1, 6)[0]
    carried = a.clone()

    @run.wrap
    def step(carried):
        old = a.clone()
        a.copy_(b.T)
        b.copy_(old + b.flip(0))
        return (carried + a).tanh()

    for call in range(CALLS + 1):
        carried = step(carried)
        run.seen += [carried] * (call % 2)
    run.seen += [a, b]


def write_to_a_fresh_input(run):
    double = run.wrap(lambda x: x.mul_(2).sum())
    for call in range(CALLS):
        x = run.batch(call)[0]
        run.seen += [x.clone(), x[1:], double(x), x]


def rows_of_one_tensor(run):
    rows, total = run.batch(0, 40)[0], run.wrap(lambda x: x.exp().sum(0))
    run.seen += [total(rows.flip(0)[start : start + 8 : 2]) for start in (0, 16, 32, 1, 17, 0)]


def batches_in_one_reused_array(run):
    array, (x, y) = np.zeros((8, 6), np.float32), run.batch(0)
    x = singe.from_numpy(array)
    step = run.wrap(lambda: run.plain_step(x.to(run.device), y))
    for call in range(CALLS):
        array[:] = normal(8, 6, seed=call)
        run.seen.append(step())


def array_written_in_mid_step(run):
    array = normal(8, 6)

    @run.wrap
    def step(y):
        loss = F.cross_entropy(run.model(singe.as_tensor(array).to(run.device)), y)
        array[:] = array[::-1] * 0.9
        loss.backward()
        run.optimizer.step()

    for call in range(CALLS):
        step(run.batch(call)[1])


def weights_changed_through_numpy(run):
    def halve(call):
        weight = run.model[0].weight.data
        on_host = weight.cpu()
        on_host.numpy()[call] *= 0.5
        if on_host is not weight:
            weight.copy_(on_host)

    run.train(halve)


def replay_buffer(run):
    buffer, y = singe.zeros(6, 8, 6, device=run.device), run.batch(0)[1]

    @run.wrap
    def step(x, call):
        oldest = buffer[call % 3].clone()
        buffer[call % 3] = x
        return run.plain_step(buffer[:3].mean(0) + oldest, y)

    run.seen += [step(run.batch(call)[0], call) for call in range(CALLS + 2)] + [buffer]


SCENARIOS = [
    changed_scalar, changed_global, changed_learning_rate, eval_after_training,
    statistics_that_nobody_reads, results_and_state_kept_from_earlier_calls, short_last_batch,
    branch_on_item, tied_weights, frozen_midway, reloaded_weights, written_between_calls,
    exception_in_mid_step, backward_after_the_call, hooks, state_that_feeds_itself,
    write_to_a_fresh_input, rows_of_one_tensor, batches_in_one_reused_array,
    array_written_in_mid_step, weights_changed_through_numpy, replay_buffer,
]  # fmt: skip


def outcome(scenario, device, wrap):
    scenario(run := Run(device, wrap))
    return [*run.seen, *run.model.state_dict().values()]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_jit_equals_eager(scenario, target):
    expected = outcome(scenario, "cpu", lambda function: function)
    for actual, wanted in zip(outcome(scenario, target, singe.jit), expected, strict=True):
        assert_close(actual, wanted, 1e-4)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_deferred_equals_eager(scenario, gpu):
    expected, found = (outcome(scenario, each, lambda function: function) for each in ("cpu", gpu))
    for actual, wanted in zip(found, expected, strict=True):
        assert_close(actual, wanted, 1e-4)


def test_recomputing_gives_the_same(target):
    expected = outcome(Run.train, "cpu", lambda function: function)
    for actual, wanted in zip(outcome(Run.train, target, singe.jit(recompute=True)), expected):
        assert_close(actual, wanted, 1e-4)


@pytest.mark.parametrize("dtype", [singe.float32, singe.float64])
def test_random_numbers_are_fresh_and_the_same_everywhere(dtype, target):
    def draws(device, wrap):
        singe.manual_seed(-5)
        draw = wrap(lambda: singe.rand(131, 129, dtype=dtype, device=device).T * 1)
        return np.stack([draw().numpy() for _ in range(3)])

    expected = draws("cpu", lambda function: function)
    np.testing.assert_array_equal(draws(target, singe.jit), expected)
    assert (expected[0] != expected[1]).mean() > 0.99


def test_new_numbers_need_no_new_plan(target):
    run = Run(target, singe.jit)
    changed_scalar(run)
    changed_learning_rate(run)
    assert len(backend_of(target).plans) == 1


def test_a_jitted_module_shares_its_attributes_and_can_be_copied():
    model = nn.Sequential(nn.Linear(2, 2), nn.Dropout())
    fast = singe.jit(model)
    assert isinstance(fast, nn.Sequential) and fast[0].weight is model[0].weight
    assert list(fast.state_dict()) == list(model.state_dict())
    fast.eval()
    assert not model.training
    for twin in (copy.deepcopy(fast), pickle.loads(pickle.dumps(fast))):
        assert type(twin) is type(fast) and twin[0].weight is not model[0].weight
        assert_close(twin(singe.ones(2)), model(singe.ones(2)))
