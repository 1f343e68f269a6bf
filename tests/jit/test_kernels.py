"""Generated kernels against NumPy: each template, and seeded random programs."""

import math
import random

import numpy as np
import pytest

import singe
from singe._backends.cpu import backend as cpu_backend
from singe._backends.cpu import chunks, winograd
from singe._backends.cpu.compiler import find_compiler
from singe._codegen import lowering
from singe._engine.backend import backend_of
from singe._planner import storage
from singe.nn import functional as F
from support.oracle import assert_close, integers, normal


def assert_matches_numpy(program, arrays, device, tolerance=None):
    expected = program(*map(singe.tensor, arrays))
    actual = singe.jit(program)(*(singe.tensor(array, device=device) for array in arrays))
    for number, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        assert_close(got, wanted, tolerance, f"result {number}")


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((3, 5), singe.int8), ((130, 136), singe.bfloat16), ((2, 40_001), singe.float32),
        ((20_000, 4), singe.float16), ((33, 7, 129), singe.int64), ((9, 2056), singe.float64),
    ],
)  # fmt: skip
def test_reductions_on_every_axis(shape, dtype, target):
    def program(x):
        axes = [*range(x.ndim), None]
        return [
            reduce(x, axis) for axis in axes for reduce in (singe.sum, singe.amin, singe.argmax)
        ]

    assert_matches_numpy(program, [integers(-9, 9, *shape).astype(dtype)], target)


@pytest.mark.parametrize("shape", [(1031, 3), (4, 257, 40), (1025, 136), (1024, 523)])
@pytest.mark.parametrize("columns_first", [False, True])
def test_totals_of_rows_and_of_columns_in_one_pass(shape, columns_first, gpu):
    def program(x, y):
        leading = tuple(range(x.ndim - 1))
        early = [(x * y).sum(leading)] if columns_first else []
        centered = x - (x * y).amax(-1, keepdim=True)
        return *early, centered, centered.sum(leading), (centered + y).amin(leading)

    arrays = [integers(-9, 9, *shape).astype(np.float32), integers(-3, 4, *shape).astype(np.int16)]
    backend_of(gpu).plans.clear()
    assert_matches_numpy(program, arrays, gpu)
    assert len(backend_of(gpu).plans.values()[-1].schedule.steps) == 1


def test_totals_of_columns_that_are_used_at_once_stay_apart_from_those_of_rows(gpu):
    def program(x, y):
        centered = x.T - x.T.amax(0, keepdim=True)
        return (y * centered).sum(1), y + centered

    arrays = [integers(-9, 9, *shape).astype(np.float32) for shape in ((40, 1030), (1030, 40))]
    assert_matches_numpy(program, arrays, gpu)


@pytest.mark.parametrize("width", [8, 10, 7, 96])
def test_whole_rows_are_added_at_scattered_places(width, target, monkeypatch):
    monkeypatch.setattr(lowering, "_CACHED_BYTES", 8000)  # the widest rows then go by slabs

    def program(table, sources, targets):
        return [singe.zeros_like(table).index_add(0, targets, table[sources])]

    table = integers(-9, 9, 50, width).astype(np.float32)
    assert_matches_numpy(program, [table, *integers(0, 50, 2, 3000)], target)


def test_products_with_odd_sizes_and_layouts(target):
    def program(x, table, bias, batch):
        logits = F.linear(x, table, bias)
        probabilities = logits.softmax(1)
        swapped = batch.transpose(0, 1) @ batch.permute(1, 2, 0)
        return (
            logits,
            probabilities @ table,
            (x.T @ probabilities).T,
            swapped,
            batch[:, :, None] @ x.T,
        )

    shapes = (6, 16), (4099, 16), (4099,), (3, 4, 16)
    arrays = [(normal(*shape) / 2).astype(singe.bfloat16) for shape in shapes]
    assert_matches_numpy(program, arrays, target)


@pytest.mark.parametrize("deterministic", [False, True])
def test_scatters_with_collisions(deterministic, target):
    def program(base, index, source):
        reductions = ("sum", "prod", "amax", "amin")
        overwritten = base.scatter(0, index, 0.5)  # its merge reads only inputs, but must wait
        merged = [overwritten.scatter_reduce(0, index, source.sign(), each) for each in reductions]
        return *merged, merged[0].scatter_add(0, index, source)

    singe.use_deterministic_algorithms(deterministic)
    assert_matches_numpy(program, [normal(7, 8), integers(0, 7, 3000, 8), normal(3000, 8)], target)


def test_scatters_along_the_last_axis(target):
    def program(base, index, source):
        return base.scatter_add(1, index, source), base.scatter(1, index, index.float())

    assert_matches_numpy(program, [normal(5, 7), integers(0, 7, 5, 1500), normal(5, 1500)], target)


def test_math_at_the_edges_of_each_float(target):
    def program(x):
        functions = singe.exp, singe.tanh, singe.erf, singe.sigmoid, singe.relu, singe.round
        functions += singe.log, singe.log1p, singe.expm1
        return [*(function(x) for function in functions), x // 0.7, x % -0.7]

    edges = [0, 1e-30, 1e-4, 0.29, 0.31, 0.49, 0.51, 2.5, 20, 87, 100, np.inf, np.nan]
    x = np.concatenate([edges, np.negative(edges), np.linspace(-9, 9, 999)]).astype(np.float32)
    actual = singe.jit(program)(singe.tensor(x, device=target))
    for got, wanted in zip(actual, program(singe.tensor(x))):
        np.testing.assert_allclose(got.numpy(), wanted.numpy(), rtol=3e-6, atol=1e-30)


@pytest.mark.parametrize("dtype", [singe.float16, singe.bfloat16])
def test_16_bit_floats_convert_exactly(dtype, target):
    every = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    wide = every.astype(np.float32)
    with np.errstate(all="ignore"):
        between = np.concatenate([wide, wide[:-1] / 2 + wide[1:] / 2, wide * 1.0004, wide * 0.3])
        expected = between.astype(dtype).astype(np.float32)
    convert = singe.jit(lambda x, y: (x.float(), y.to(dtype)))
    widened, narrowed = convert(*(singe.tensor(each, device=target) for each in (every, between)))
    np.testing.assert_array_equal(widened.numpy(), wide)
    np.testing.assert_array_equal(narrowed.numpy().astype(np.float32), expected)


def test_deep_and_wide_expressions(target):
    def program(*parts):
        x = parts[0]
        for _ in range(300):
            x = x * 0.5 + 1
        for _ in range(12):
            x = (x + x.roll(1)) / 2
        return x, singe.cat(parts), sum(parts)

    assert_matches_numpy(program, [normal(5, seed=seed) for seed in range(70)], target)


def random_step(rng, x, others):
    axis, size = rng.choice(list(enumerate(x.shape)))
    other = rng.choice([each for each in others if each.numel() == x.numel()]).reshape(x.shape)
    factor = rng.choice([n for n in range(1, size + 1) if size % n == 0])
    before = (slice(None),) * axis
    is_small = x.numel() < 40_000
    return rng.choice([
        lambda: x * other.tanh(),
        lambda: singe.where(other > 0, x, -other),
        lambda: x - x.mean(axis, keepdim=True),
        lambda: x.softmax(axis),
        lambda: x.amax(axis, keepdim=True) + 1,
        lambda: x.permute(rng.sample(range(x.ndim), x.ndim)),
        lambda: x.unflatten(axis, (factor, -1)) if x.ndim < 5 else x.flatten(1),
        lambda: x.reshape(x.shape[::-1]),
        lambda: x.flip(axis),
        lambda: x[*before, rng.randrange(size) // 2 :: rng.choice([1, 2])],
        lambda: singe.cat([x, other], axis) if is_small else x,
        lambda: F.pad(x, (rng.randrange(3), rng.choice([0, 8])), value=0.5) if is_small else x,
        lambda: x.unfold(axis, min(size, 3), rng.choice([1, 2])).sum(-1),
        lambda: x.index_select(axis, singe.arange(size, device=x.device) * 7 % size),
        lambda: x @ other.mT[..., :8] / 8,
    ])()  # fmt: skip


def random_program(seed, x, midway=lambda: None):
    rng, values = random.Random(seed), [x.requires_grad_()]
    for turn in range(10):
        values.append(random_step(rng, rng.choice(values[-2:]), values))
        if turn == 4:
            midway()
    loss = sum(each.sin().sum() for each in values[-2:])
    return values[5], values[-1], *singe.autograd.grad(loss, x)


def random_input(seed):
    return normal(*[(6, 4, 5), (16, 24, 48), (3, 8, 9, 80)][seed % 3], dtype=np.float64)


@pytest.mark.parametrize("seed", range(12))
def test_random_programs_and_their_gradients(seed, target, monkeypatch):
    monkeypatch.setattr(storage, "_WORTH_OVERWRITING", 1 << 40 if seed % 2 else 0)
    assert_matches_numpy(lambda x: random_program(seed, x), [random_input(seed)], target)


@pytest.mark.parametrize("seed", range(6))
def test_random_programs_deferred_with_a_read_in_the_middle(seed, gpu):
    x = singe.tensor(random_input(seed), device=gpu)
    found = random_program(seed, x, midway=lambda: x.sum().item() if seed % 2 else None)
    for actual, wanted in zip(found, random_program(seed, singe.tensor(random_input(seed)))):
        assert_close(actual, wanted)


@pytest.mark.parametrize("wrap", [lambda function: function, singe.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("seed", range(12))
def test_random_programs_on_an_array_that_is_written_in_the_middle(seed, wrap):
    """The twin shares no memory, and takes the same write through its tensor."""
    array, twin = random_input(seed), singe.tensor(random_input(seed))
    found = wrap(random_program)(seed, singe.from_numpy(array), lambda: np.negative(array, array))
    for actual, wanted in zip(found, random_program(seed, twin, lambda: twin.data.neg_())):
        assert_close(actual, wanted)


def test_steps_that_look_alike_keep_their_own_numbers_and_memory(target):
    def program(x, y, z):
        sums = [(each * scale).sum(0) for each in (x, y, z.T) for scale in (2.0, 3.0)]
        return *sums, x @ (y * y).T[:, :4], x @ (y * x).T[:, :4], F.gelu(x[1:]), F.gelu(y[:-1])

    arrays = normal(2100, 8), normal(2100, 8, seed=1), normal(8, 2100)
    assert_matches_numpy(program, arrays, target, 1e-4)


@pytest.mark.usefixtures("cudnn_attention")
def test_attention_engines_come_back_from_disk(gpu, tmp_path, monkeypatch):
    def program(*operands):
        mixed = F.scaled_dot_product_attention(
            *(x.requires_grad_() for x in operands), is_causal=True
        )
        return mixed, *singe.autograd.grad(mixed, operands, mixed)

    monkeypatch.setenv("SINGE_CACHE", str(tmp_path))
    arrays = [normal(2, 3, 70, 32, dtype=singe.bfloat16, seed=seed) for seed in range(3)]
    for _ in range(2):
        backend_of(gpu).plans.clear()
        backend_of(gpu).gpu.libraries._prepared.clear()
        vars(backend_of(gpu).gpu.libraries).pop("_attention", None)
        assert_matches_numpy(program, arrays, gpu)


@pytest.mark.parametrize(
    ("image", "filter", "stride", "padding"),
    [
        ((2, 3, 21, 18), (8, 3, 7, 7), 2, 3),
        ((2, 3, 17, 16), (5, 3, 4, 4), 4, 0),
        ((3, 1, 50), (4, 1, 10), 5, 2),
        ((1, 2, 7, 9, 8), (4, 2, 3, 4, 3), (2, 3, 2), (1, 0, 2)),
    ],
)
def test_strided_convolutions_of_few_channels(image, filter, stride, padding, gpu, monkeypatch):
    def program(x, weight):
        conv = getattr(F, f"conv{x.ndim - 2}d")
        y = conv(x.requires_grad_(), weight.requires_grad_(), None, stride, padding)
        return y, *singe.autograd.grad(y, (x, weight), y)

    monkeypatch.setattr(singe.backends.cudnn, "allow_tf32", False)
    assert_matches_numpy(program, [normal(*image), normal(*filter)], gpu, 1e-4)


@pytest.mark.parametrize("classes", [40, 5003])
def test_a_gradient_is_written_over_its_logits(classes, gpu, monkeypatch):
    def program(x, weight, labels):
        logits = F.linear(x.requires_grad_(), weight.requires_grad_())
        loss = F.cross_entropy(logits, labels)
        return loss, *singe.autograd.grad(loss, (x, weight))

    monkeypatch.setattr(storage, "_WORTH_OVERWRITING", 0)
    backend_of(gpu).plans.clear()
    assert_matches_numpy(program, [normal(13, 16), normal(classes, 16), integers(0, 40, 13)], gpu)
    (plan,) = backend_of(gpu).plans.values()
    assert any(place in step.reads for step in plan.schedule.steps for place in step.writes)


@pytest.mark.parametrize("seed", range(60))
def test_narrow_convolutions_on_the_cpu(seed, monkeypatch):
    if find_compiler() is None:
        pytest.skip("there is no C++ compiler")
    rng = random.Random(seed)
    rank, groups = rng.randint(1, 3), rng.choice([1, 1, 2, 5, 16, 29])
    widths = [1, 8, 19, 40] if groups < 5 else [1, 1, 1, 2, 3, 4, 7]
    channels, filters = rng.choices(widths, k=2)
    kernel, stride, dilation = ([rng.randint(1, most) for _ in range(rank)] for most in (4, 3, 2))
    padding, sizes = ([rng.randint(*ends) for _ in range(rank)] for ends in ((0, 4), (7, 14)))

    def program(x, weight):
        conv = getattr(F, f"conv{rank}d")
        x, weight = x.requires_grad_(), weight.requires_grad_()
        y = conv(x, weight, None, stride, padding, dilation, groups)
        return y, *singe.autograd.grad(y, (x, weight), y)

    monkeypatch.setattr(cpu_backend, "COMPILE_FROM", 0)
    monkeypatch.setattr(chunks, "_CHUNK_ELEMENTS", rng.choice([1, 5000, 1 << 16]))
    monkeypatch.setattr(chunks, "_CHUNK_POSITIONS", rng.choice([1, 384]))
    monkeypatch.setattr(chunks, "_WORK_A_THREAD", 1000)
    monkeypatch.setenv("OMP_NUM_THREADS", str(rng.randint(1, 3)))
    x = normal(rng.choice([1, 5]), groups * channels, *sizes)
    weight = normal(groups * filters, channels, *kernel) / math.sqrt(channels * math.prod(kernel))
    assert_matches_numpy(program, [x, weight], "cpu", 2e-4)


@pytest.mark.parametrize(
    ("image", "filters", "padding"),
    [((3, 32, 20, 26), 56, 1), ((1, 40, 50, 40), 32, 0), ((70, 32, 2, 6), 32, (2, 1))],
)
def test_convolutions_by_tiles_outside_jit(image, filters, padding, monkeypatch):
    def results(dtype):
        x, weight = (singe.tensor(each, dtype, requires_grad=True) for each in arrays)
        y = F.conv2d(x, weight, padding=padding)
        return y, *singe.autograd.grad(y, (x, weight), y)

    if find_compiler() is None:
        pytest.skip("there is no C++ compiler")
    arrays, names, run = (normal(*image), normal(filters, image[1], 3, 3) / 16), [], chunks.Job._run
    monkeypatch.setattr(winograd, "_FEWEST_PIXELS", 0)
    monkeypatch.setattr("singe._backends.cpu.calls._FEW_PATCHES", 0)
    monkeypatch.setattr(chunks.Job, "_run", lambda *given: names.append(given[1]) or run(*given))
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    for got, wanted in zip(results(singe.float32), results(singe.float64)):
        assert (got - wanted).abs().max() < 2e-6 * wanted.abs().max()
    assert [name.endswith("by_tiles") for name in names] == [True] * 3


@pytest.mark.skipif(not singe.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("length", [256, 197])
def test_the_libraries_take_ordinary_products_convolutions_and_attention(length):
    """A refusal changes no result, so only this would notice that cuDNN had stopped serving."""
    x = singe.randn(2, 8, length, 64, device="cuda").half().requires_grad_()
    weight = singe.ones(8, 8, 3, 3, device="cuda").half().requires_grad_()

    @singe.jit
    def step():
        mixed = F.scaled_dot_product_attention(x, x, x)
        (F.conv2d(mixed, weight).float().square().sum() + (x @ x.mT).float().sum()).backward()

    with singe.profiler.profile() as profile:
        step()
    names = {event.name for event in profile.events}
    assert {"attention", "attention_gradient", "matmul"} <= names
    assert len({name for name in names if name.startswith("conv")}) == 3


@pytest.mark.skipif(not singe.cuda.is_available(), reason="there is no GPU")
def test_sizes_past_32_bits():
    x = singe.zeros((1 << 31) + 9, dtype=singe.int8, device="cuda")
    x[-2] = 1
    assert x.argmax().item() == (1 << 31) + 7
    rows = singe.arange(70_000, device="cuda").remainder(7).half().unsqueeze(1).expand(-1, 8)
    product = rows @ singe.ones(8, 32_001, dtype=singe.float16, device="cuda")
    assert product[:, -1].tolist() == product[:, 0].tolist() == (8 * rows[:, 0]).tolist()
    batched = rows.reshape(-1, 2, 4) @ singe.ones(70_000, 4, 2, dtype=singe.float16, device="cuda")
    assert batched[:, 1, 1].tolist() == (4 * rows[:, 0]).tolist()


@pytest.mark.skipif(not singe.cuda.is_available(), reason="there is no GPU")
def test_events_time_the_work_and_a_read_does_not_wait_for_later_work():
    x = singe.ones(8192, 8192, device="cuda")
    start, end = singe.cuda.Event(enable_timing=True), singe.cuda.Event(enable_timing=True)
    for _ in range(2):  # the first turn compiles
        start.record()
        early, late = x[:2].sum(), x @ x @ x @ x @ x
        end.record()
        assert early.item() == 2 * 8192
        was_busy = not end.query()
        assert start.elapsed_time(end) > 0 and end.query()
    assert was_busy and late[0, 0].item() == 8192.0**4
