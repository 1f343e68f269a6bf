"""Plans for sizes that keep changing, which are filled in from drafts."""

import copy
import operator
import random

import numpy as np
import pytest

import singe
from singe import optim
from singe._backends.cuda.blueprint import Blueprint
from singe._engine.backend import backend_of
from singe._types.symbols import Trace, always, roughly
from singe.nn import functional as F
from support import emulator
from support.any_size import STEPS, LanguageModel, Listener
from support.oracle import assert_close, integers, normal


def followed(function, samples, size):
    """What `function`, traced at `samples`, gives for another size; None if it can't tell."""
    trace = Trace()
    result = function(symbol := trace.number(samples))
    value_of = trace.evaluate([(symbol, size)])
    return value_of and value_of(result)


@pytest.mark.parametrize(
    ("function", "size", "expected"),
    [
        (lambda n: -(-n * 8 // 32) + 1, 101, 27),
        (lambda n: 1 / (n - 1), 5, 0.25),
        (lambda n: n * 6 // n, 77, 6),
        (lambda n: max(n, 15), 16, 16),
        (lambda n: max(n, 15), 14, None),
        (lambda n: n + 1 if n % 2 else n, 8, 8),
        (lambda n: n + 1 if n % 2 else n, 9, None),
        (lambda n: n % 10, 21, None),  # it was 0 in every sample, and so taken to be 0
        (lambda n: len(range(n)), 21, None),
        (lambda n: len(f"{n}"), 100, None),
        (lambda n: np.sqrt(float(n)), 25, None),
        (lambda n: n if roughly(n) > 15 else 0, 7, 7),
        (lambda n: 0 if always(operator.eq, n, 20) else n, 21, 21),
        (lambda n: n if always(operator.ge, n, 10) else 0, 9, None),
    ],
)
def test_a_trace_gives_the_right_number_or_none(function, size, expected):
    assert followed(function, (20, 30, 10), size) == expected


@pytest.fixture
def blueprints(monkeypatch):
    """Counts the programs that are planned in full under jit."""
    built, build = [], Blueprint.__init__

    def counting(self, program, *rest):
        built.extend([program] * (len(program.entries) > 1))
        build(self, program, *rest)

    monkeypatch.setattr(Blueprint, "__init__", counting)
    return built


@pytest.mark.parametrize(
    ("build", "batch", "most_blueprints"),
    [
        (LanguageModel, lambda n: integers(0, 50, 3, n), 6),
        (Listener, lambda n: normal(3, 4, n), 14),  # its strides tell apart lengths modulo 4
    ],
)
def test_training_at_a_new_length_each_step(
    build, batch, most_blueprints, gpu, blueprints, monkeypatch
):
    monkeypatch.setattr(singe.backends.cudnn, "allow_tf32", False)
    lengths = [101, 90, 77, 133, 96, 58, 201, 64, 115, 150, 83, 128, 105, 94, 79, 120, 88, 111]

    def train(model, device, wrap):
        optimizer = optim.SGD(model.parameters(), 0.05, momentum=0.9)

        def step(x):
            optimizer.zero_grad()
            (loss := model(x)).backward()
            optimizer.step()
            return loss.detach()

        singe.manual_seed(0)
        losses = [wrap(step)(singe.tensor(batch(n), device=device)) for n in lengths]
        return [*losses, *model.state_dict().values()]

    model = build()
    actual = train(copy.deepcopy(model).to(gpu), gpu, singe.jit)
    assert len(blueprints) <= most_blueprints
    for got, wanted in zip(actual, train(model, "cpu", lambda step: step), strict=True):
        assert_close(got, wanted, 2e-4)


@pytest.mark.parametrize(("heads", "is_causal"), [(3, True), (1, False)])
@pytest.mark.parametrize("is_deterministic", [False, True])
@pytest.mark.usefixtures("cudnn_attention")
def test_attention_at_changing_lengths(heads, is_causal, is_deterministic, gpu, blueprints):
    def program(packed, value):
        query, key = packed.requires_grad_().permute(2, 0, 3, 1, 4)
        key, value = key[:, :, : value.shape[2]], value.requires_grad_()
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=is_causal)
        return mixed, *singe.autograd.grad(mixed, (packed, value), mixed)

    singe.use_deterministic_algorithms(is_deterministic)
    for batch, length in [(2, 70), (2, 45), (2, 129), (2, 100), (1, 61), (1, 33), (2, 70)]:
        shapes = (batch, length, 2, heads, 32), (batch, heads, length - 7 * (not is_causal), 32)
        arrays = [normal(*shape, dtype=singe.bfloat16) for shape in shapes]
        actual = singe.jit(program)(*(singe.tensor(array, device=gpu) for array in arrays))
        for got, wanted in zip(actual, program(*map(singe.tensor, arrays))):
            assert_close(got, wanted)


@pytest.mark.parametrize("seed", range(6))
def test_random_programs_at_random_sizes(seed, gpu, blueprints):
    rng = random.Random(seed)
    steps = rng.choices(STEPS, k=5)

    def program(x):
        y = x.requires_grad_()
        for step in steps:
            y = step(y)
        return y, *singe.autograd.grad(y.sin().sum(), x)

    for _ in range(8):
        array = normal(4, rng.choice([8, 8, 8, 12]) * rng.randint(2, 9), rng.randint(30, 90))
        actual = singe.jit(program)(singe.tensor(array, singe.float64, gpu))
        for got, wanted in zip(actual, program(singe.tensor(array, singe.float64))):
            assert_close(got, wanted)


def test_hundreds_of_lengths_are_planned_a_few_times(blueprints):
    device = emulator.install(emulator.Blueprints(), "cuda:92")
    model = LanguageModel().to(device, singe.bfloat16)
    step = singe.jit(lambda ids: model(ids).backward() or model.zero_grad())
    for length in random.Random(0).sample(range(40, 300), 200):
        step(singe.zeros(4, length, dtype=singe.int64, device=device))
    assert len(blueprints) <= 5


def test_a_growing_cache_is_planned_a_few_times(gpu, blueprints):
    keys, query = singe.zeros(2, 64, 16, device=gpu), singe.ones(2, 1, 16, device=gpu)

    @singe.jit
    def attend(position):
        keys[:, position] = position
        return (query @ keys[:, : position + 1].mT).sum()

    totals = [attend(position).item() for position in range(8, 40)]
    assert totals == [32 * sum(range(8, position + 1)) for position in range(8, 40)]
    assert len(blueprints) <= 6


def test_a_profile_has_the_sizes_of_the_call(gpu, blueprints):
    double = singe.jit(lambda x: x.exp() * 2)
    for size in (1000, 1200, 1500):
        x = singe.zeros(size, device=gpu)
        with singe.profiler.profile() as profile:
            double(x)
    assert len(blueprints) == 2
    assert [event.nbytes for event in profile.events] == [2 * 4 * 1500]


def test_a_shape_that_settles_is_specialized(emulated):
    double, captures = singe.jit(lambda x: x.tanh() * 2), backend_of(emulated).driver.captures
    for size in [*range(50, 60), *[77] * 12]:
        assert_close(double(singe.ones(size, device=emulated)), np.full(size, 2 * np.tanh(1), "f"))
    assert backend_of(emulated).driver.captures > captures


@pytest.mark.usefixtures("cudnn_attention")
def test_deterministic_results_do_not_depend_on_earlier_shapes(gpu):
    def program(x):
        heads = x.view(2, -1, 2, 32).transpose(1, 2).bfloat16()
        return x.sum(), x.sum(0), F.scaled_dot_product_attention(heads, heads, heads).float()

    def after(*lengths):
        backend_of(gpu).plans.clear()
        for length in lengths:
            results = singe.jit(program)(singe.tensor(normal(2 * length, 64), device=gpu))
        return [result.numpy().tobytes() for result in results]

    singe.use_deterministic_algorithms(True)
    assert after(300) == after(70, 80, 90, 110, 100, 300)


def test_positions_that_change_in_step_with_a_size_stay_positions(gpu):
    def program(x, depth):
        chain = [x.requires_grad_()]
        for _ in range(16):
            chain.append(chain[-1].sin())
        return singe.autograd.grad(chain[-1].sum(), chain[depth])[0]

    for size in range(10, 15):
        actual = singe.jit(program)(singe.tensor(normal(size), device=gpu), size + 1)
        assert_close(actual, program(singe.tensor(normal(size)), size + 1))
