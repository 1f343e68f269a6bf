import itertools
import operator

import numpy as np
import pytest
import torch

import singe
from support.cases import DTYPES, SPECIAL, each, typed
from support.oracle import assert_close, check, integers, normal, to_torch

UNARY = [
    "abs", "acos", "acosh", "asin", "asinh", "atan", "atanh", "ceil", "cos", "cosh", "deg2rad",
    "erf", "exp", "exp2", "expm1", "floor", "frac", "isfinite", "isinf", "isnan", "isneginf",
    "isposinf", "log", "log10", "log1p", "log2", "logical_not", "nan_to_num", "neg", "rad2deg",
    "reciprocal", "relu", "round", "rsqrt", "sigmoid", "sign", "signbit", "sin", "sinh", "sqrt",
    "square", "tan", "tanh", "trunc",
]  # fmt: skip
BINARY = [
    "add", "atan2", "copysign", "div", "eq", "fmax", "fmin", "fmod", "ge", "gt", "hypot", "isclose",
    "le", "logaddexp", "logaddexp2", "logical_and", "logical_or", "logical_xor", "lt", "maximum",
    "minimum", "mul", "ne", "pow", "remainder", "rsub", "sub",
]  # fmt: skip
OPERATORS = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lt", "eq"]


def in_domain(name, x):
    if name in ("acos", "asin", "atanh"):
        return np.tanh(x) * np.float32(0.9)
    return abs(x) + 1.1 if name.startswith(("log", "acosh", "sqrt", "rsqrt", "pow")) else x


@pytest.mark.parametrize("name", UNARY)
def test_unary(name):
    def function(lib, x):
        return getattr(lib, name)(x)

    order = 1 if name == "abs" else 2  # PyTorch's second derivative of it can't be read
    check(function, in_domain(name, normal(3, 5)), order=order)
    check(lambda lib, x: getattr(x.T, name)(), in_domain(name, normal(2, 3)).astype(singe.bfloat16))
    for x in (SPECIAL, normal(), normal(0, 3)):
        check(function, x, order=0)
    if name != "frac":
        check(function, integers(-3, 4, 7, dtype=np.int32))


@pytest.mark.parametrize("name", BINARY)
def test_binary(name):
    def function(lib, a, b):
        return getattr(lib, name)(a, b)

    check(function, in_domain(name, normal(3, 1, 4)), normal(2, 4), order=2)
    check(function, SPECIAL[:, None], SPECIAL, order=0)
    check(function, normal(0, 2), normal(), order=0)
    if not name.startswith(("hypot", "logaddexp")):
        check(function, np.arange(-4, 5)[:, None], np.array([-3, -1, 1, 2]))


@pytest.mark.parametrize("exponent", [3, 3.0, 0.5, -0.5, -1, 1.5])
def test_a_number_for_an_exponent(exponent):
    def function(lib, x):
        return x**exponent

    positive = in_domain("pow", normal(3, 5))
    check(function, positive, order=2)
    check(function, positive.astype(singe.bfloat16))
    check(function, SPECIAL, order=int(exponent != 1.5))  # whose slope at -inf PyTorch makes NaN


@each(
    lambda t, a, b: t.add(a, b, alpha=0.5),
    lambda t, a, b: a.sub(b, alpha=2),
    lambda t, a, b: t.addcmul(a, b, a, value=0.3),
    lambda t, a, b: a.addcdiv(a, b, value=-2),
    lambda t, a, b: (a.lerp(b, 0.3), a.lerp(b, 1), t.lerp(a, b, a.sigmoid())),
    lambda t, a, b: (a.clamp(-0.5, 0.5), a.clip(max=0), a.clamp(b), a.clamp(1, -1)),
    lambda t, a, b: (a.round().detach() + a - a.detach()).clamp(-1, 1),
    lambda t, a, b: (a.clamp_min(0.1), t.clamp_max(a, b)),
    lambda t, a, b: (t.where(a > 0, a, b), a.where(b > 0, 2.0), t.where(a > 0, 1, 0.5)),
    lambda t, a, b: (a.masked_fill(b > 0, -t.inf), a.masked_fill(a > 0, b[0])),
    lambda t, a, b: (a.div(b, rounding_mode="floor"), a.div(b, rounding_mode="trunc")),
    lambda t, a, b: (a.round(decimals=1), (a * 100).round(decimals=-1)),
    lambda t, a, b: (a**2, a**3, a**0, a**-1, 2**a, a.abs() ** 0.5),
    lambda t, a, b: (1 - a, 2 / a, 3 % a.detach(), a % 0.7, a.ldexp(b.long()), +a, -a, abs(a)),
    lambda t, a, b: t.heaviside(a.round().detach(), b.detach()),
    lambda t, a, b: t.nan_to_num(a + t.where(b > 0, t.inf, t.nan), 1, 2, 3),
    lambda t, a, b: (t.max(a, b), a.min(b), t.maximum(a, a.clone()), t.max(a, other=b)),
    lambda t, a, b: (t.atan2(a * 0, b * 0), (a * 0).abs(), (a * 0) ** 2),
)
def test_options_and_operators(function):
    check(function, normal(3, 4), normal(4))


@each(
    lambda t, a, b: (a // b, a % b, a.div(b, rounding_mode="trunc"), a.fmod(b), a / b),
    lambda t, a, b: (a & b, a | b, a ^ b, ~a, 5 & a, a.bitwise_xor(3)),
    lambda t, a, b: (a << b.abs(), a >> b.abs(), a << 70, a >> 70, 1 << b.abs(), 99 >> b.abs()),
    lambda t, a, b: (a**2, 2 ** b.abs(), a.clamp(-2, 2), a.clamp(max=0.5), a.round(), a.square()),
    lambda t, a, b: (~(a > 0), (a > 0) & (b > 0), (a > 0) + (b > 0), (a > 0) * (b > 0) * 2),
)
@pytest.mark.parametrize("dtype", [np.int8, np.int64])
def test_integers(function, dtype):
    check(function, np.arange(-7, 8, dtype=dtype)[:, None], np.array([-3, -1, 2, 5], dtype))


@pytest.mark.parametrize("name", OPERATORS)
def test_promotion_among_tensors_scalars_and_numbers(name):
    arrays = [np.full(shape, 3).astype(dtype) for dtype in DTYPES for shape in [(2,), ()]]
    for pair in itertools.product([*arrays, True, 2, 2.5], repeat=2):
        if not any(isinstance(each, np.ndarray) for each in pair):
            continue
        theirs, ours = (
            [make(each) if isinstance(each, np.ndarray) else each for each in pair]
            for make in (to_torch, singe.tensor)
        )
        try:
            expected = getattr(operator, name)(*theirs)
        except (RuntimeError, NotImplementedError):
            continue  # what PyTorch refuses, mostly arithmetic on bools, is free
        if expected.dtype != torch.bool or name not in ("pow", "floordiv", "mod"):
            assert_close(getattr(operator, name)(*ours), expected, what=str(pair))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_casts(dtype):
    names = ["bool", "byte", "char", "short", "int", "long", "half", "bfloat16", "float", "double"]
    check(
        lambda t, x: [getattr(x, name)() for name in names], typed(abs(normal(6)), dtype), order=0
    )


def test_numpy_values_give_tensors(device):
    x = singe.tensor([1.0, 2.0], device=device)
    for result in (np.float64(2) * x, x * np.int64(2), np.float32([2, 2]) * x, x + x.numpy()):
        assert_close(result, np.float32([2, 4]))
    assert (np.float32([1, 3]) > x).tolist() == [False, True]


def test_methods_have_pytorchs_in_place_forms_and_aliases():
    a, b = in_domain("acos", normal(5)), normal(5, seed=1)
    aliases = ["absolute", "arccos", "arcsin", "arctan", "arcsinh", "arctanh", "fix", "negative"]
    for name in [*UNARY, *aliases]:
        if hasattr(torch.Tensor, f"{name}_"):
            check(lambda t, x, name=name: getattr(x.clone(), f"{name}_")(), a, order=0)
    aliases = [
        "arctan2", "divide", "multiply", "subtract", "true_divide", "greater", "less_equal",
        "not_equal",
    ]  # fmt: skip
    for name in [*BINARY, *aliases]:
        if hasattr(torch.Tensor, f"{name}_"):
            check(lambda t, x, y, name=name: getattr(x.clone(), f"{name}_")(y), a, b, order=0)


def test_closeness_and_equality(device):
    x = singe.tensor([1.0, singe.inf, singe.nan], device=device)
    assert singe.allclose(x, x + 1e-6, equal_nan=True) is True
    assert not x.allclose(x)
    assert not x[:1].allclose(x[:1] + 1e-3)
    assert x[:2].equal(x[:2].clone()) is True
    assert not singe.equal(x[:1], x[0])
    assert 1 in x
    assert 2 not in x
