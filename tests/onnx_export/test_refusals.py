"""What can't be exported raises with the model's line, and leaves everything as it was."""

import builtins
import contextlib
import itertools
import math

import numpy as np
import pytest

import singe
from singe import nn
from singe.nn import functional as F
from singe.record.onnx import ExportError, save_onnx
from support.exporting import check_export, exported

AXES = [("batch", "length")]
OUTSIDE = singe.ones(2, 6)
COUNTER, NOISE = itertools.count(), np.random.default_rng(0)


def caught(x):
    with contextlib.suppress(RuntimeError):
        return x * x.max().item()
    return x


# Each takes (batch=2, length=6).
REFUSED = {
    "a branch": (lambda x: x if x.sum() > 0 else -x, "reads the value"),
    "item": (lambda x: x / x.max().item(), "reads the value"),
    "numpy": (lambda x: singe.from_numpy(np.sort(x.numpy())), "reads the value"),
    "a branch on a count": (lambda x: x if len(x[x > 0]) else -x, "depends on a tensor's values"),
    "int": (lambda x: x.view(int(x.shape[0]), -1), "'batch' can't stay dynamic"),
    "float": (lambda x: x / math.sqrt(x.shape[1]), "'length' can't stay dynamic"),
    "a ufunc": (lambda x: x / np.sqrt(x.shape[1]) if len(x) > 4 else x, "can't stay dynamic"),
    "range": (lambda x: sum(x[:, n] for n in range(x.shape[1])), "'length' can't stay dynamic"),
    "iteration": (lambda x: singe.stack([row * 2 for row in x]), "'batch' can't stay dynamic"),
    "a lookup": (lambda x: x * {5: 2}.get(x.shape[1], 1), "'length' can't stay dynamic"),
    "a number of parts": (lambda x: x.split(4, 1), "'length' can't stay dynamic"),
    "a fixed shape": (lambda x: x.view(2, 6), "takes only the example's"),
    "a fixed operand": (lambda x: x + OUTSIDE, "takes only the example's"),
    "a threshold": (lambda x: x * 2 if x.shape[1] > 3000 else x, "'length' .* branches"),
    "one size": (lambda x: x * 2 if x.shape[1] == 77 else x, "'length' .* branches"),
    "a batch of one": (lambda x: x - x.mean(0) if len(x) > 1 else x, "'batch' .* branches"),
    "two sizes": (lambda x: -x if len(x) == 3 and x.shape[1] == 7 else x, "branches"),
    "a parity": (lambda x: x.flip(1) if x.shape[1] % 2 else x, "'length' .* branches"),
    "an unseen effect": (lambda x: x.clamp(max=1e9) if x.shape[1] > 8 else x, "branches"),
    "a lucky number": (lambda x: x * (x.shape[1] if x.shape[1] < 7 else 7), "branches"),
    "a string": (lambda x: x * int(str(x.shape[1])), "can't stay dynamic: at .* str"),
    "a type": (lambda x: x * 2 if type(x.shape[1]) is int else x, "can't stay dynamic: at"),
    "a counter": (lambda x: x * next(COUNTER), "when it is called again"),
    "NumPy's noise": (lambda x: x + NOISE.normal(), "draw random numbers with singe"),
    "no operator": (lambda x: singe.linalg.svdvals(x), "has no ONNX form"),
    "no formula": (lambda x: x.lgamma(), "lgamma .* has no ONNX form"),
    "complex numbers": (lambda x: singe.complex(x, x).exp().abs(), "has no ONNX form"),
    "a write outside": (lambda x: x * OUTSIDE.add_(1).sum(), "changes a tensor from outside"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_it_names_the_line_and_leaves_the_folder_alone(name, tmp_path):
    model, message = REFUSED[name]
    (tmp_path / "old.onnx").write_bytes(b"old")
    for file in ("old.onnx", "new.onnx"):
        with pytest.raises(ExportError, match=message) as raised:
            axes = {"x": {0: "batch", 1: "length"}}
            save_onnx(model, singe.randn(2, 6), tmp_path / file, dynamic_axes=axes)
        assert f'File "{__file__}", line {model.__code__.co_firstlineno}' in str(raised.value)
    assert {each.name: each.read_bytes() for each in tmp_path.iterdir()} == {"old.onnx": b"old"}
    assert singe.equal(OUTSIDE, singe.ones(2, 6))
    assert all(type(getattr(builtins, each)) is type(abs) for each in ("len", "min", "max"))


def test_a_model_cannot_hide_a_refusal_by_catching_it():
    with pytest.raises(ExportError, match="reads the value"):
        exported(caught, singe.randn(2, 6))


def test_an_example_of_one_does_not_hide_a_fixed_batch():
    with pytest.raises(ExportError, match=r"'batch' can't stay dynamic.* At batch=2"):
        exported(lambda x: x.view(1, 6), singe.randn(1, 6), [("batch",)])


def test_an_example_of_zeros_does_not_hide_a_branch():
    with pytest.raises(ExportError, match=r"'batch' .* branches"):
        exported(lambda x: x * 2 if len(x) == 1 else x, singe.zeros(1, 6), [("batch",)])


def test_a_models_own_error_is_passed_on():
    for batch in (1, 2):
        with pytest.raises(RuntimeError, match="last axes") as raised:
            exported(nn.Linear(3, 2), singe.randn(batch, 6), [("batch",)])
        assert not isinstance(raised.value, ExportError)


def checked(x):
    assert x.shape[1] % 2 == 0 and x.shape[1] <= 100, f"bad length {x.shape[1]} of {x.sum():.2f}"
    return x.view(len(x), -1, 2).sum(2)


def resized_and_cropped(x):
    if x.shape[1] != 8:
        x = F.interpolate(x[None], 8, mode="linear")[0]
    return x[:, int(x.shape[1] / 4) :] * {8: 2}[x.shape[1]]


@pytest.mark.parametrize(
    "model",
    [
        checked,
        resized_and_cropped,
        lambda x: x[:, :6] * 2,
        lambda x: x if x.shape[1] == 8 else F.interpolate(x[None], 8, mode="linear")[0],
        lambda x: x.contiguous() if math.prod(x.shape[1:] * 4) else -x,
        lambda x: F.pad(x, (0, extra)) if (extra := -x.shape[1] % 3) else x,
        lambda x: x[:, :8] if x.shape[1] > 8 else x,
        lambda x: x.cumsum(1) if x.shape[1] > 1 else x,
    ],
)
def test_checks_and_shortcuts_are_no_obstacle(model):
    check_export(model, singe.randn(2, 6), singe.randn(1, 2), singe.randn(3, 14), axes=AXES)


def test_with_fixed_axes_any_python_on_sizes_is_fine():
    for name in ("int", "float", "range", "iteration", "a lookup", "a threshold"):
        check_export(REFUSED[name][0], singe.randn(2, 6), singe.randn(2, 6))


def test_a_squeeze_that_would_drop_the_batch_warns():
    inputs = [singe.randn(n, 1) for n in (2, 5)]
    with pytest.warns(UserWarning, match="at batch=1 the model drops an axis"):
        check_export(lambda x: x.squeeze(), *inputs, axes=[("batch",)])
