"""What a GPU does differently for one token or time step, where launches take the time."""

import numpy as np
import onnx
import pytest
import torch

import singe
from singe._engine.backend import backend_of
from singe.record.onnx import save_onnx


def noise(*shape):
    return np.random.default_rng(shape).integers(-24, 25, shape) / 16


def check(gpu, function, arrays, dtype):
    """Compares with PyTorch in float64, and gives the names of the plan's steps."""

    def tensors(lib, device, dtype):
        made = (lib.tensor(each, device=device) for each in arrays)
        return [each.to(dtype) if each.is_floating_point() else each for each in made]

    wanted = function(torch, *tensors(torch, "cpu", torch.float64)).detach().numpy()
    operands = tensors(singe, gpu, dtype)
    tolerance = {singe.float32: 1e-5, singe.float16: 3e-3, singe.bfloat16: 2e-2}[dtype]
    for _ in range(3):  # the last is a graph's replay
        found = singe.jit(function)(singe, *operands)
        assert found.dtype == dtype
        np.testing.assert_allclose(
            found.double().numpy(), wanted, atol=tolerance * np.abs(wanted).max()
        )
    return [step.name for step in backend_of(gpu).plans.values()[-1].schedule.steps]


def attention(lib, query, key, value, mask=None):
    return lib.nn.functional.scaled_dot_product_attention(query, key, value, mask, enable_gqa=True)


def heads(keys, width, value_width, groups):
    return (
        noise(2, 4, 1, width),
        noise(2, groups, keys, width),
        -noise(2, groups, keys, value_width),
    )


@pytest.mark.parametrize(
    ("keys", "width", "value_width", "groups", "dtype"),
    [
        (1, 8, 8, 4, singe.float32),
        (150, 24, 40, 2, singe.bfloat16),
        (700, 64, 64, 1, singe.float16),
        (650, 256, 128, 4, singe.float32),
        (2100, 16, 8, 2, singe.float32),  # too many for a cluster
    ],
)
def test_one_query(keys, width, value_width, groups, dtype, gpu):
    steps = check(gpu, attention, heads(keys, width, value_width, groups), dtype)
    assert steps == ["chunk_attention"]


@pytest.mark.parametrize("keys", [40, 700, 2100])
@pytest.mark.parametrize("is_bool", [True, False])
def test_a_mask_that_hides_whole_chunks_or_everything(keys, is_bool, gpu):
    mask = np.arange(keys) < np.array([[0, 3, keys, 1], [keys // 2, 0, 7, 9]])[..., None, None]
    mask = mask if is_bool else np.where(mask, noise(keys), -np.inf)
    check(gpu, attention, [*heads(keys, 16, 16, 2), mask], singe.float32)


def test_a_few_queries_with_a_mask_each(gpu):
    _, key, value = heads(700, 16, 16, 2)
    arrays = [noise(2, 4, 5, 16), key, value, noise(2, 1, 5, 700) > 0]
    assert "chunk_attention" in check(gpu, attention, arrays, singe.float16)


@pytest.mark.parametrize("leading", [(3, 1), (3, 1, 4)])
def test_a_mask_that_adds_sequences(leading, gpu):
    arrays = [*(each[:1] for each in heads(5, 8, 8, 4)), noise(*leading, 1, 5)]
    found, wanted = (
        attention(singe, *(singe.tensor(each).to(device, singe.float32) for each in arrays))
        for device in (gpu, "cpu")
    )
    singe.testing.assert_close(found.cpu(), wanted)


def test_one_query_exports_as_on_the_cpu(gpu, tmp_path):
    def operators(device):
        operands = [singe.tensor(each).to(device, singe.float32) for each in heads(600, 8, 8, 4)]
        save_onnx(lambda q, k, v: attention(singe, q, k, v), tuple(operands), tmp_path / "a.onnx")
        return [node.op_type for node in onnx.load(tmp_path / "a.onnx").graph.node]

    assert operators(gpu) == operators("cpu")


def test_one_query_has_gradients(gpu):
    def gradients(lib, *operands):
        operands = [each.detach().requires_grad_() for each in operands]
        found = lib.autograd.grad(attention(lib, *operands).square().sum(), operands)
        return lib.cat([each.flatten() for each in found])

    check(gpu, gradients, heads(515, 16, 16, 2), singe.float32)


def layer_norm(lib, x, scale):
    return lib.nn.functional.layer_norm(x, scale.shape, scale, -scale)


def spelled_out_rms_norm(lib, x, scale):
    wide = x.to(lib.promote_types(x.dtype, lib.float32))
    return scale * (wide * (wide.pow(2).mean(-1, keepdim=True) + 1e-5).rsqrt()).to(x.dtype)


@pytest.mark.parametrize("norm", [layer_norm, spelled_out_rms_norm])
@pytest.mark.parametrize(("count", "dtype"), [(1, singe.float32), (5, singe.bfloat16)])
def test_a_norm_and_the_layers_that_read_it_are_one_kernel(norm, count, dtype, gpu):
    def gated(lib, x, scale, gate, up, bias):
        normal, F = norm(lib, x, scale), lib.nn.functional
        return F.silu(F.linear(normal, gate, bias)) * F.linear(normal, up)

    arrays = noise(count, 1, 96), noise(96), noise(200, 96), noise(200, 96)[::-1].copy(), noise(200)
    assert len(check(gpu, gated, arrays, dtype)) == 1


def test_layers_that_normalize_their_results(gpu):
    def blocks(lib, x, scale, weight):
        for _ in range(3):
            x = layer_norm(lib, x + lib.nn.functional.linear(x.softmax(-1), weight), scale)
        return x

    check(gpu, blocks, [noise(1, 64), noise(64), noise(64, 64)], singe.float32)


def test_a_total_without_axes_is_compared_in_the_vectors_dtype(gpu):
    def above_average(lib, x, weight):
        return lib.nn.functional.linear((x >= x.float().mean()).to(x.dtype), weight)

    x, weight = np.ones((1, 64), np.float16), np.ones((3, 64), np.float16)
    x[0, 0] += 2**-10  # too little to move the mean, once that is rounded
    found = singe.jit(above_average)(singe, *(singe.tensor(a, device=gpu) for a in (x, weight)))
    assert found.tolist() == above_average(torch, torch.tensor(x), torch.tensor(weight)).tolist()


def test_a_norm_that_began_a_residual_stream_is_not_taken_again_in_every_layer(gpu):
    def blocks(lib, x, scale, weight):
        x = layer_norm(lib, x, scale)
        for _ in range(12):
            x = x + lib.nn.functional.linear(x, weight).tanh()
        return x

    check(gpu, blocks, [noise(1, 64), noise(64), noise(64, 64) / 64], singe.float32)
    last = backend_of(gpu).plans.values()[-1].schedule.steps[-1]
    assert last.bytes_moved < 1.1 * 64 * 64 * 4


@pytest.mark.parametrize("layer", ["GRU", "LSTM"])
def test_a_recurrent_layers_products_are_cut_in_parts(layer, gpu):
    torch.manual_seed(0)
    theirs, ours = getattr(torch.nn, layer)(4, 256), getattr(singe.nn, layer)(4, 256)
    ours.load_state_dict({k: singe.tensor(v.numpy()) for k, v in theirs.state_dict().items()})
    x = noise(3, 9, 4).astype(np.float32)
    backend_of(gpu).plans.clear()
    theirs(torch.tensor(x))[0].square().sum().backward()
    ours, x = ours.to(gpu), singe.tensor(x, device=gpu)
    singe.jit(lambda: ours(x)[0].square().sum().backward())()
    for found, wanted in zip(ours.parameters(), theirs.parameters()):
        np.testing.assert_allclose(found.grad.numpy(), wanted.grad.numpy(), atol=1e-5)
    turns = (p.schedule for p in backend_of(gpu).plans.values() if p.schedule.graph.program.is_turn)
    products = [step for turn in turns for step in turn.steps if step.is_library_call]
    assert [len(step.call.output.shape) for step in products] == [3, 3]


def test_a_product_stays_whole_if_the_library_refuses_its_parts(gpu, monkeypatch):
    libraries = backend_of(gpu).gpu.libraries
    choice = libraries.choice

    def refusing_batches(call, *others):
        return None if len(call.output.shape) == 3 else choice(call, *others)

    monkeypatch.setattr(libraries, "choice", refusing_batches)
    monkeypatch.setattr(libraries, "_refused", set())

    def twice(lib, x, weight):
        if lib is torch:
            return x @ weight @ weight
        return singe.scan(lambda x, _: (x @ weight, None), x, length=2)[0]

    check(gpu, twice, [noise(11, 256), noise(256, 256)], singe.float32)
    assert libraries._refused
