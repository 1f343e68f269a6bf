"""What fuses on a GPU, from shapes alone, so that a lost fusion shows without one."""

import importlib.util
import itertools
from pathlib import Path

import pytest

import singe
from singe import nn
from singe._engine.backend import backends
from singe.nn import functional as F
from support import emulator

_spec = importlib.util.spec_from_file_location(
    "workloads", Path(__file__).parents[2] / "benchmarks" / "workloads.py"
)
_spec.loader.exec_module(workloads := importlib.util.module_from_spec(_spec))


@pytest.fixture
def backend(monkeypatch, tmp_path):
    """An H100 that runs nothing. It stands in for "cuda", so that autocast applies to it."""
    monkeypatch.setenv("SINGE_CACHE", str(tmp_path))
    device = singe.device("cuda")
    monkeypatch.setitem(backends, device, None)
    return backends[emulator.install(emulator.Blueprints(), device)]


def last_plan(backend):
    return backend.plans.values()[-1]


def steps_of(function, backend, *shapes):
    singe.jit(function)(*(singe.zeros(shape, device="cuda") for shape in shapes))
    return [step.name for step in last_plan(backend).schedule.steps]


@pytest.mark.parametrize(
    ("function", "shapes", "expected"),
    [
        (lambda x, y: (x.T * y[::2] + 1).tanh(), [(64, 32), (64, 64)], ["map: mul add tanh"]),
        (lambda x: x**3.0 + x**0.5 - x**-0.5, [(64, 64)], ["map: mul sqrt add rsqrt sub"]),
        (lambda x: x.softmax(1), [(64, 512)], ["row: max sub decay sum div mul"]),
        (lambda x: F.layer_norm(x + 1, [512]), [(64, 512)], ["row: add sum div sub mul rsqrt"]),
        (lambda x: (x.sum(0), (x * x).sum(0)), [(4096, 64)], ["column: sum mul"]),
        (lambda x: singe.cat([x.exp(), -x], 1), [(64, 64)], ["map: exp neg cat"]),
        (lambda x, w: F.linear(x, w, w[0]).relu(), [(64, 32), (32, 32)], ["affine", "map: relu"]),
        (lambda x, w: F.linear(x, w).relu(), [(1, 512), (512, 512)], ["row: mul sum relu"]),
    ],
)
def test_small_programs(function, shapes, expected, backend):
    assert steps_of(function, backend, *shapes) == expected


def test_cross_entropy_writes_its_gradient_as_it_reads_the_logits(backend):
    def step(logits):
        labels = singe.arange(512, device="cuda")
        return singe.autograd.grad(F.cross_entropy(logits.requires_grad_(), labels), logits)

    steps_of(step, backend, (512, 8192))
    large = [
        s
        for s in last_plan(backend).schedule.steps
        if "gather" not in s.name and s.bytes_moved > 1e6
    ]
    assert [round(step.bytes_moved / (512 * 8192 * 4)) for step in large] == [2]


def test_an_optimizer_is_one_launch_after_its_gate(backend):
    parameters = [nn.Parameter(singe.zeros(size, 8, device="cuda")) for size in range(1, 30)]
    for parameter in parameters:
        parameter.grad = singe.ones_like(parameter)
    singe.jit(singe.optim.AdamW(parameters).step)()
    assert len(last_plan(backend).operations) == 2


def test_recompute_keeps_fewer_activations(backend):
    layers = (nn.Sequential(nn.Linear(256, 256), nn.GELU()) for _ in range(12))
    model, x = nn.Sequential(*layers).cuda(), singe.zeros(8192, 256, device="cuda")
    sizes = []
    for recompute in (False, True):
        model.zero_grad()
        singe.jit(lambda: model(x).sum().backward(), recompute=recompute)()
        sizes.append(last_plan(backend).arena_bytes)
    assert sizes[1] < 0.7 * sizes[0]


def bytes_moved(plan):
    steps = {work.step for operation in plan.operations for work in operation.works}
    return sum(step.bytes_moved for step in steps if not step.is_library_call)


# Launches and library calls, the GB that our own kernels move, and the MiB of scratch memory.
@pytest.mark.parametrize(
    ("name", "launches", "gigabytes", "mebibytes"),
    [
        ("mnist", 31, 0.26, 68), ("unet3d", 107, 5.9, 1480), ("resnet50", 481, 26.9, 5130),
        ("gpt2", 273, 13.1, 3750), ("whisper_train", 440, 6.8, 1790),
        ("whisper_decode", 63, 0.2, 1),
    ],
)  # fmt: skip
def test_the_benchmarks_workloads(name, launches, gigabytes, mebibytes, backend):
    if name == "whisper_decode":
        workloads.whisper_decode(singe, "cuda", is_compiled=True)()
    else:
        singe.jit(workloads.training_step(singe, workloads.TRAINING[name](singe, "cuda"), "cuda"))()
    plan = last_plan(backend)
    assert len(plan.operations) <= launches
    assert bytes_moved(plan) <= gigabytes * 1e9
    assert plan.arena_bytes <= mebibytes << 20


# The same, over a step's plan and those of one turn of each of its loops.
@pytest.mark.parametrize(
    ("name", "launches", "gigabytes", "mebibytes"),
    [
        ("vit", 275, 14.5, 4290), ("llama", 411, 18.8, 4170), ("bert", 264, 7.4, 1730),
        ("convnext", 321, 11.3, 3130), ("efficientnet", 677, 16.9, 3560), ("swin", 319, 10.1, 3060),
        ("diffusion", 224, 5.7, 1200), ("segment3d", 81, 3.6, 800), ("ctc", 136, 3.9, 1320),
        ("gnn", 38, 2.5, 540), ("lstm", 39, 1.5, 760), ("llama_token", 112, 1.6, 13),
    ],
)  # fmt: skip
def test_the_wider_workloads(name, launches, gigabytes, mebibytes, backend, shared, monkeypatch):
    for slow in ("kaiming_uniform_", "normal_"):
        monkeypatch.setattr(nn.init, slow, lambda tensor, *args, **options: tensor)
    monkeypatch.setattr(workloads, "TRAINING", {})
    workloads.add_from(shared / "peers" / "wider_workloads.py")
    singe.jit(workloads.training_step(singe, workloads.TRAINING[name](singe, "cuda"), "cuda"))()
    plans = backend.plans.values()
    assert sum(len(plan.operations) for plan in plans) <= launches
    assert sum(map(bytes_moved, plans)) <= gigabytes * 1e9
    assert max(plan.arena_bytes for plan in plans) <= mebibytes << 20


@pytest.mark.parametrize("architecture", [75, 90])
def test_generated_kernels_compile_with_nvrtc(architecture, backend):
    pytest.importorskip("cuda.bindings")
    from singe._backends.cuda.nvrtc import compile_cubin

    singe.use_deterministic_algorithms(True)  # which leaves out the kernels that are only timed
    singe.jit(workloads.training_step(singe, workloads.mnist(singe, "cuda"), "cuda"))()
    singe.use_deterministic_algorithms(False)
    dtypes = [singe.bool, singe.uint8, singe.int64, singe.float16, singe.bfloat16, singe.float64]

    @singe.jit
    def every_template():
        index, results = singe.arange(64, device="cuda") % 8, []
        for dtype, reduce in itertools.product(dtypes, ["sum", "amax"]):
            x = singe.rand(64, 512, device="cuda").to(dtype)
            results += [getattr(x, reduce)(1), x[:8].index_reduce(0, index, x, "amin")]
        return results, singe.complex(x.float(), x.float()).sum(0), x.float().sigmoid().relu()

    every_template()
    vectors = [singe.ones(300 + size, device="cuda") for size in range(60)]
    singe.jit(lambda: [each.sum() for each in vectors])()  # one launch, with shared memory for each
    backend.driver.has_clusters = architecture >= 90
    keys = singe.ones(1, 2, 900, 32, device="cuda")
    singe.jit(F.scaled_dot_product_attention)(keys[:, :, :1], keys, keys)
    if architecture >= 80:
        heads = singe.ones(1, 2, 200, 32, device="cuda").bfloat16().requires_grad_()
        attention = singe.jit(F.scaled_dot_product_attention)
        attention(heads, heads, heads, heads[..., :1], 0.1).sum().backward()
        singe.cuda.synchronize()
    assert len(backend.driver.sources) > 4
    for source in backend.driver.sources:
        assert compile_cubin(source, architecture).startswith(b"\x7fELF")
