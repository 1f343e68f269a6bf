import gc
import sys
import traceback

import pytest

import singe
from singe import nn, optim
from singe._engine.backend import backend_of
from singe.nn import functional as F
from support import emulator
from support.oracle import assert_close


@pytest.fixture
def no_gpu():
    """A device whose tensors have shapes and no values."""
    return emulator.install(emulator.Blueprints(), "cuda:91")


@pytest.mark.parametrize("wrap", [lambda function: function, singe.jit], ids=["eager", "jit"])
@pytest.mark.parametrize(
    ("op", "name", "other", "complaint"),
    [
        (singe.add, "add", {"size": (4,)}, r"float32 \(4,\) on cpu: .*broadcast"),
        (singe.matmul, "matmul", {"size": (2, 5)}, r"float32 \(2, 5\) on cpu: .*3 and 2"),
        (singe.matmul, "matmul", {"size": (3,), "dtype": singe.float64}, r"float64 \(3,\).*cast"),
        (F.linear, "linear", {"size": (5, 4)}, r"float32 \(5, 4\) on cpu"),
        (singe.mul, "mul", {"size": (3,), "device": "cuda:91"}, r"\(3,\) on cuda:91: .*\.to\("),
        (F.linear, "linear", {"size": (5, 3), "device": "cuda:91"}, r"on cuda:91: .*\.to\("),
    ],
)
def test_a_mismatch_raises_at_the_users_line(op, name, other, complaint, wrap, no_gpu):
    def program():
        result = op(singe.ones(2, 3), singe.ones(**other))
        pytest.fail(f"it went on, with {result.shape}")

    with pytest.raises(
        RuntimeError, match=rf"{name} of float32 \(2, 3\) on cpu and .*{complaint}"
    ) as error:
        wrap(program)()
    assert any("result = op(" in frame.line for frame in traceback.extract_tb(error.tb))


@pytest.mark.skipif(singe.cuda.is_available(), reason="there is a GPU")
def test_asking_for_a_missing_gpu_says_what_to_do():
    for ask in (lambda: singe.zeros(1, device="cuda"), nn.Linear(1, 1).cuda):
        with pytest.raises(RuntimeError, match=r"can't use cuda:0: .*(pip install|nvidia-smi)"):
            ask()


@pytest.mark.parametrize("label", [3, -1, 2**40])
def test_a_bad_label_raises_even_if_the_loss_is_dropped(label, target):
    weight = singe.ones(2, 3, device=target, requires_grad=True)

    @singe.jit
    def step(labels):
        F.cross_entropy(weight, labels).backward()

    with pytest.raises(IndexError, match=f"index {label} is out of range for an axis of size 3"):
        step(singe.tensor([0, label], device=target))
        weight.grad.numpy()
    assert weight.sum().item() == 6


def test_a_plan_that_fails_undoes_its_writes(target, monkeypatch):
    state, kept = singe.arange(3.0, device=target), []
    unread = singe.ones(3, device=target)

    def step():
        kept.append(state.add_(1) * 2)
        state.copy_(kept[0])
        unread.copy_(kept[0])

    def fail(program, recurrence):
        raise MemoryError

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(backend_of(target).plans, "_build", fail)
        singe.jit(step)()
    assert_close(state, singe.arange(3.0))
    assert_close(unread, singe.ones(3))
    with pytest.raises(RuntimeError, match="never computed"):
        kept[0].numpy()


def test_memory_is_flat_over_2000_steps(target):
    model = nn.Sequential(nn.Linear(4, 4), nn.Dropout()).to(target)
    optimizer = optim.AdamW(model.parameters())

    @singe.jit
    def step(x):
        optimizer.zero_grad()
        loss = model(x).sum()
        loss.backward()
        optimizer.step()
        return loss

    def held_after(steps):
        for count in range(steps):
            optimizer.param_groups[0]["lr"] = 1e-3 / (count + 1)
            step(singe.tensor([[1.0, 2, 3, count]], device=target))
        # Python's cache of attribute lookups keeps up to 4,096 names alive, by their addresses.
        # C code that spells a name anew at each call, as NumPy's does, fills it at random.
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        gc.collect()
        return sys.getallocatedblocks(), backend_of(target).heap.used if target != "cpu" else 0

    objects, device_bytes = held_after(50)
    later_objects, later_device_bytes = held_after(2000)
    assert later_objects - objects < 500
    assert later_device_bytes == device_bytes


def test_shapes_that_keep_changing_share_kernels_and_a_bounded_cache(no_gpu):
    backend, softmax = backend_of(no_gpu), singe.jit(lambda x: (x * 2).softmax(1))
    for length in range(33, 433):
        softmax(singe.zeros(5, length, device=no_gpu))
    assert len(backend.plans) <= 256
    assert len(backend.gpu.kernels.loaded) < 40


def test_a_graph_is_captured_once_though_batches_move(emulated):
    total, batches = singe.zeros(4, device=emulated), []
    add = singe.jit(total.add_)
    before = backend_of(emulated).driver.captures
    for count in range(20):
        batches.append(singe.tensor([count] * 4, dtype=singe.float32, device=emulated))
        add(batches[-1])
    assert backend_of(emulated).driver.captures - before == 1
    assert total.tolist() == [190] * 4


def test_debug_names_the_op_that_made_a_plan_miss(target, monkeypatch, capsys):
    def program(rows, scale):
        return (singe.ones(2, device=target) * scale + singe.ones(rows, 2, device=target)).sum()

    singe.jit(program)(3, 1.0)
    monkeypatch.setenv("SINGE_DEBUG", "1")
    singe.jit(program)(3, 2.0)
    assert capsys.readouterr().err == ""
    singe.jit(program)(4, 2.0)
    assert "op 2 is full" in (shown := capsys.readouterr().err)
    assert "(4, 2)" in shown and "(3, 2)" in shown


def test_debug_shows_steps_and_kernels(no_gpu, monkeypatch, capsys):
    x = singe.zeros(64, 300, device=no_gpu)
    monkeypatch.setenv("SINGE_DEBUG", "3")
    singe.jit(singe.softmax)(x, 1)
    shown = capsys.readouterr().err
    assert "row: max sub decay sum div mul -> float32[64, 300]" in shown
    assert "__global__" in shown


@pytest.mark.skipif(not singe.cuda.is_available(), reason="it needs a real GPU")
def test_batches_sent_while_the_gpu_is_busy_arrive_whole():
    load = singe.rand(4096, 4096, device="cuda")
    step = singe.jit(lambda x: (load @ load @ load).sum().isnan() + x.long().sum())
    sizes = [300_000, 5_000_003, 300_000, 7, 1_200_000] * 6
    batches = [singe.full((size,), count, dtype=singe.int32) for count, size in enumerate(sizes)]
    for _ in range(2):
        totals = [step(batch.cuda(non_blocking=True)) for batch in batches]
        assert singe.stack(totals).tolist() == [count * size for count, size in enumerate(sizes)]
