"""Every primitive that writes C is compiled, in each dtype, and compared at edge values.

The reference is the eager CPU, which runs the primitive's NumPy function. That in turn is compared
with PyTorch. All of a dtype's cases share one plan, which keeps the compiler's time down.
"""

import functools
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
import torch

import singe
from support import primitives
from support.edge_values import differences, kind_of
from support.kernel_cases import CASES, operands
from support.oracle import needs_pinned_torch, to_numpy, to_torch

each_dtype = pytest.mark.parametrize("dtype", primitives.DTYPES)
needs_compiler = pytest.mark.skipif(not primitives.HAS_COMPILER, reason="there is no C++ compiler")


def cases_of(dtype):
    return {name: case for name, case in CASES.items() if kind_of(dtype) in case.kinds}


def run(cases, dtype, device="cpu", wrap=lambda function: function):
    arrays = operands(dtype)
    x = SimpleNamespace(**{key: singe.tensor(each, device=device) for key, each in arrays.items()})
    results = wrap(lambda: {name: case.function(singe, x) for name, case in cases.items()})()
    return {name: to_numpy(result.detach().cpu()) for name, result in results.items()}


@functools.cache
def on_numpy(dtype):
    return run(cases_of(dtype), dtype)


@functools.cache
def compiled(dtype, device):
    """The results, and the primitives that wrote C for them."""
    with primitives.compiling(device), primitives.watching() as seen:
        return run(cases_of(dtype), dtype, device, singe.jit), seen


def faults(dtype, results, references, excused=lambda name: False):
    """The cases that differ, each with its first wrong elements and their operands."""
    found = {}
    for name in results.keys() & references.keys():
        case, actual, expected = CASES[name], results[name], references[name]
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), name
        wrong = differences(actual, expected, case.ulps, case.floor, case.signed_zeros)
        wrong &= np.logical_not(excused(name))
        if wrong.any():
            shown = {"actual": actual, "expected": expected} | {k: operands(dtype)[k] for k in "ab"}
            found[name] = {k: v[wrong][:3] for k, v in shown.items() if v.shape == wrong.shape}
    return found


@each_dtype
def test_kernels_match_numpy(dtype, device):
    if device == "cpu" and not primitives.HAS_COMPILER:
        pytest.skip("there is no C++ compiler")
    expected = on_numpy(dtype)

    def overflows_early(name):
        """CUDA's hypot may be an ulp off, which at the largest double is infinity."""
        is_suspect = (device, dtype, name) == ("cuda", "float64", "hypot")
        return is_suspect and expected[name] == np.finfo(float).max

    assert not faults(dtype, compiled(dtype, device)[0], expected, overflows_early)


@pytest.mark.skipif(singe.cuda.is_available(), reason="the real GPU runs them")
@pytest.mark.parametrize("dtype", ["bool", "int8", "int64", "bfloat16", "float32", "complex64"])
def test_cuda_source_matches_numpy_on_the_emulator(dtype, gpu):
    """The expressions are the CPU's; the loads, totals and atomics around them go by width."""
    assert not faults(dtype, compiled(dtype, gpu)[0], on_numpy(dtype))


@np.errstate(all="ignore")
def where_pytorch_is_off(dtype, name, actual, expected):
    """The elements that its CPU kernels get less right than singe does."""
    a, b = (operands(dtype)[key].astype(complex if dtype == "complex64" else float) for key in "ab")
    is_half = dtype in ("float16", "bfloat16")
    match name:
        case "sqrt":  # its vectors are not correctly rounded
            return ~differences(actual, expected, ulps=1)
        case "sinh" | "cosh":  # they overflow just before the result does
            return np.isinf(expected) & (abs(actual) > ml_dtypes.finfo(actual.dtype).max / 2)
        case "erf" if is_half:  # it cancels near 0
            return abs(a) < 1e-3
        case "floor_divide" if is_half:  # each step is rounded to 16 bits
            return (abs(a / b) > 32) & (abs(actual / expected - 1) < 0.02)
        case "fmod" | "remainder":  # NaN, if the quotient overflows
            return abs(a / b) > np.finfo(np.float32 if is_half else dtype).max
        case "copysign" if dtype == "bfloat16":  # a NaN loses its sign on the way in
            return np.isnan(b)
        case "add" | "sub" | "neg" if dtype == "complex64":  # it multiplies by 1+0j, or subtracts
            return ~np.isfinite(b) | ~differences(actual, expected, signed_zeros=False)
    return False


@needs_pinned_torch
@pytest.mark.filterwarnings("ignore:Casting complex values")
@each_dtype
def test_numpy_functions_match_pytorch(dtype):
    x = SimpleNamespace(**{key: to_torch(each) for key, each in operands(dtype).items()})
    cases = {k: case for k, case in cases_of(dtype).items() if kind_of(dtype) in case.in_pytorch}
    ours, theirs = on_numpy(dtype), {k: to_numpy(c.function(torch, x)) for k, c in cases.items()}
    assert not faults(
        dtype, ours, theirs, lambda k: where_pytorch_is_off(dtype, k, ours[k], theirs[k])
    )


@needs_compiler
def test_every_primitive_is_compiled_by_some_case():
    """If this fails for a new primitive, add a case to support/kernel_cases.py."""
    seen = set().union(*(compiled(dtype, "cpu")[1] for dtype in primitives.DTYPES))
    expressions = primitives.expressions()
    assert len(expressions) >= 60 and all(expressions.values())
    assert not {(name, dtype) for name in expressions for dtype in expressions[name]} - seen
    assert not primitives.others() - {name for name, _ in seen}


@needs_compiler
@pytest.mark.parametrize(
    ("primitive", "wrong", "case"),
    [
        ("exp", "({}) * 1.000002f", "exp"),
        ("neg", "({}) + 0.0f", "neg"),  # only -0 shows it
        ("maximum", "fmax({}, -1 / 0.0f)", "maximum"),  # only NaN shows it
        ("total sum", "({}) + 1", "sum of rows"),
        ("Gather", "-({})", "gather"),
    ],
)
def test_a_wrong_expression_is_caught(primitive, wrong, case):
    with primitives.compiling(), primitives.sabotaging([primitive], wrong):
        results = run({name: CASES[name] for name in (case, "add")}, "float32", wrap=singe.jit)
    assert list(faults("float32", results, on_numpy("float32"))) == [case]
