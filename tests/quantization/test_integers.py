"""A large quantized Linear on the CPU, which rounds its input and multiplies integers."""

import copy
import ctypes
import math
import platform
import random
import struct
import subprocess

import numpy as np
import pytest

import singe
from singe import nn
from singe._backends.cpu import backend, native, team
from singe._backends.cpu.compiler import find_compiler
from singe.nn import functional as F
from singe.quantization import quantize
from support.oracle import assert_close, integers, normal

needs_compiler = pytest.mark.skipif(find_compiler() is None, reason="there is no C++ compiler")
needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="its flags are x86's")
SOURCE = team.source("team.h", "vectors.h", "dot.h", "int8.h")


def distance(actual, expected):
    return ((actual.double() - expected.double()).norm() / expected.double().norm()).item()


def on_levels(rows, depth):
    """Floats that rounding keeps: every four neighbours hold both ends of their row's range."""
    levels = integers(0, 255, rows, depth)
    levels[:, 0::4], levels[:, 1::4] = 0, 254
    lowest = np.zeros((rows, 1)) if depth % 32 else integers(-300, 50, rows, 1)  # padding is 0
    return singe.tensor((levels + lowest) * normal(rows, 1), singe.float32)


def layer_and_twin(device="cpu", inputs=192, outputs=100):
    """The twin has the same rounded weight, as floats."""
    twin = nn.Linear(inputs, outputs).to(device)
    layer = nn.quantize_module(copy.deepcopy(twin))
    twin.weight.data = layer.weight.clone()
    return layer, twin


@pytest.mark.parametrize("seed", range(48))
def test_the_integers_are_multiplied_exactly(seed, monkeypatch):
    rng = random.Random(seed)
    rows, columns = rng.choice([1, 2, 7, 9, 32, 33, 70, 389]), rng.choice([256, 263, 530])
    depth = rng.choice([64, 96, 131, 515, 1056])
    grouping = rng.choice([{"axis": 0}, {}, *({"block_size": n} for n in (32, 96, 128, 2048))])
    scheme, dtype = rng.choice(["affine", "symmetric"]), rng.choice(["int8", "int8", "int4"])
    weight = quantize(singe.tensor(normal(columns, depth) + 0.5), scheme, dtype, **grouping)
    x, bias = on_levels(rows, depth), singe.tensor(normal(columns))
    expected = F.linear(x.double(), weight.dequantize().double(), bias.double())
    monkeypatch.setattr(backend, "COMPILE_FROM", 0 if seed % 8 == 0 else math.inf)
    monkeypatch.setenv("OMP_NUM_THREADS", str(rng.randint(1, 3)))
    for linear in (F.linear, singe.jit(F.linear)):
        assert distance(linear(x, weight, bias), expected) < 2e-6


@pytest.mark.parametrize("rows", [1, 40])
def test_the_largest_integers_do_not_saturate(rows):
    weight = quantize(singe.tensor([[-1.0], [1.0]]).repeat(64, 4096), "affine", axis=0)
    x = singe.ones(rows, 4096)
    x[:, ::4] = 0
    assert weight.values.unique().tolist() == [-128, 127]
    assert distance(F.linear(x, weight), x @ weight.dequantize().t()) < 1e-5


@needs_compiler
@pytest.mark.parametrize("shape", [(192,), (3, 1, 192), (2, 50, 192)])
def test_rounding_costs_about_half_a_percent_and_can_be_turned_off(shape, monkeypatch):
    (layer, twin), x = layer_and_twin(), singe.tensor(normal(*shape))
    for run in (layer, singe.jit(layer)):
        assert 1e-3 < distance(run(x), twin(x)) < 0.007
        with monkeypatch.context() as patch:
            patch.setattr(singe.backends.cpu, "allow_int8", False)
            assert_close(run(x), twin(x))


@pytest.mark.parametrize("rows", [6, 40])
def test_a_strange_row_spoils_no_other(rows):
    (layer, twin), x = layer_and_twin(), singe.tensor(normal(rows, 192))
    x[0, 5], x[1, 100], x[2], x[3], x[4] = math.nan, math.inf, 0, x[3] * 1e30, 3
    actual, expected = layer(x), twin(x)
    assert not actual[:2].isfinite().any()
    assert all(distance(actual[row], expected[row]) < 0.02 for row in range(2, rows))


@pytest.mark.parametrize("rows", [1, 40])
def test_an_outlier_coarsens_only_its_group(rows):
    weight, x = singe.tensor(normal(64, 2048)), singe.tensor(normal(rows, 2048))
    weight[:, 0], x[:, 0] = 0, 1000  # one range for the row would leave all else a few levels
    weight = quantize(weight, "symmetric", axis=0)
    assert distance(F.linear(x, weight), x @ weight.dequantize().t()) < 0.5


def test_views_no_rows_and_other_dtypes():
    (layer, twin), x = layer_and_twin(), singe.tensor(normal(400, 41))
    for run in (layer, singe.jit(layer)):
        for view in (x[3:387:2].t(), x[1:193, 0].expand(5, -1), x.flatten()[1:193]):
            assert distance(run(view), twin(view)) < 0.02
        assert run(singe.zeros(2, 0, 192)).shape == (2, 0, 100)
    x = x[:192].t()
    with singe.autocast("cpu", singe.bfloat16):
        assert layer(x).dtype == singe.bfloat16 and distance(layer(x), twin(x)) < 0.02
    assert distance(layer.double()(x.double()), twin(x)) < 1e-6


def test_without_a_compiler_it_multiplies_floats(monkeypatch):
    monkeypatch.setattr(native, "find_compiler", lambda: None)
    (layer, twin), x = layer_and_twin(outputs=101), singe.tensor(normal(3, 192))
    assert_close(layer(x), twin(x))


def test_sizes_that_change():
    layer, twin = layer_and_twin(outputs=8192)
    jitted = singe.jit(lambda x: layer(x).relu())
    for rows in (130, 140, 3, 150, 40, 1):
        x = singe.tensor(normal(rows, 192))
        assert distance(jitted(x), twin(x).relu()) < 0.02


@pytest.mark.parametrize("rows", [2, 40])
def test_lora_trains_on_a_quantized_base(device, rows):
    def gradients(model, x):
        x = x.detach().requires_grad_()
        trained = [each for name, each in model.named_parameters() if "lora" in name]
        return singe.autograd.grad(model(x).square().sum(), [x, *trained])

    x, models = singe.tensor(normal(rows, 192), device=device), []
    for base in layer_and_twin(device):
        singe.manual_seed(0)
        models.append(nn.add_lora(nn.Sequential(base), 4, targets="0"))
        for name, parameter in models[-1].named_parameters():
            if "lora" in name:
                nn.init.normal_(parameter, std=0.02)
    for run in (gradients, singe.jit(gradients)):
        for actual, expected in zip(run(models[0], x), gradients(models[1], x), strict=True):
            assert distance(actual, expected) < 0.02


def test_vmap_and_second_derivatives(device):
    def results(model):
        slope = singe.func.grad(lambda x: model(x).sin().sum())
        curvature = singe.func.grad(lambda x: slope(x).square().sum())
        return singe.func.vmap(model)(x), singe.func.vmap(slope)(x), curvature(x[0])

    x = singe.tensor(normal(3, 2, 192), device=device)
    for actual, expected in zip(*map(results, layer_and_twin(device))):
        assert distance(actual, expected) < 0.03


def test_a_scale_gets_its_gradient():
    weight, x = quantize(singe.tensor(normal(128, 128)), axis=0), singe.tensor(normal(3, 128))
    scale = weight.scale.requires_grad_()
    outputs = F.linear(x, weight), x @ weight.dequantize().t()
    assert_close(*(singe.autograd.grad(each.sum(), [scale])[0] for each in outputs))


def compiled(*options):
    command = [find_compiler(), "-std=c++17", "-w", "-x", "c++", "-", *options]
    return subprocess.run(command, input=SOURCE, text=True, capture_output=True, check=True).stdout


@needs_compiler
@needs_x86
def test_the_plain_form_gives_the_same(tmp_path):
    compiled("-march=x86-64", "-shared", "-fPIC", "-o", tmp_path / "plain.so")
    multiply = ctypes.CDLL(str(tmp_path / "plain.so")).multiply_symmetric
    weight = quantize(singe.tensor(normal(37, 160)), "symmetric", axis=0)
    for rows in (3, 41):
        x, out = on_levels(rows, 160), singe.zeros(rows, 37)
        addresses = [each.numpy().ctypes.data for each in (x, weight.values, weight.scale, out)]
        threads, *addresses = map(ctypes.c_void_p, [team.current(), *addresses])
        multiply(threads, struct.pack("6q", rows, 37, 160, 0, 160, 1), *addresses)
        assert distance(out, x @ weight.dequantize().t()) < 2e-6


@needs_compiler
@needs_x86
@pytest.mark.parametrize(
    ("processor", "instruction", "register"),
    [
        ("skylake-avx512", "vpmaddubsw", "zmm"),
        ("cascadelake", "vpdpbusd", "zmm"),
        ("alderlake", "vpdpbusd", "ymm"),
    ],
)
def test_other_processors_get_their_own_instructions(processor, instruction, register):
    assembly = compiled(f"-march={processor}", "-S", "-o", "-").splitlines()
    assert any(instruction in line and register in line for line in assembly)
