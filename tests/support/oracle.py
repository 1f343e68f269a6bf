"""Checks singe against PyTorch: values, dtypes and gradients, on each device, eager and jitted."""

import functools

import numpy as np
import pytest
import torch

import singe
import singe.nn

DEVICES = ["cpu", "cuda"] if singe.cuda.is_available() else ["cpu"]
needs_pinned_torch = pytest.mark.skipif(
    torch.__version__ < "2.13", reason="older PyTorch lacks this, or gets it wrong"
)
TOLERANCES = {"float64": 1e-9, "float16": 4e-3, "bfloat16": 3e-2}


def normal(*shape, dtype=np.float32, seed=0):
    """Seeded test data, which differs from shape to shape."""
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape)).astype(dtype)


def integers(low, high, *shape, dtype=np.int64, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).integers(low, high, shape)).astype(
        dtype
    )


def to_torch(array):
    if array.dtype == singe.bfloat16:
        return torch.tensor(array.astype(np.float32)).bfloat16()
    return torch.tensor(array.copy())


def to_numpy(tensor):
    if isinstance(tensor, singe.Tensor):
        return tensor.numpy().copy()
    tensor = tensor.detach().resolve_conj()
    if tensor.dtype == torch.bfloat16:
        return tensor.float().numpy().astype(singe.bfloat16)
    return tensor.numpy().copy()


def assert_close(actual, expected, tolerance=None, what="value"):
    """Equal shapes and dtypes; exact integers; floats within a tolerance that suits the dtype."""
    actual, expected = (x if isinstance(x, np.ndarray) else to_numpy(x) for x in (actual, expected))
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), what
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected, err_msg=what)
        return
    tolerance = tolerance or TOLERANCES.get(expected.dtype.name, 2e-5)
    actual, expected = (x.astype(np.result_type(np.float64, x.dtype)) for x in (actual, expected))
    scale = min(np.abs(expected[np.isfinite(expected)]).max(initial=1.0), 100)
    np.testing.assert_allclose(
        actual, expected, rtol=tolerance, atol=tolerance * scale, err_msg=what
    )


def check(function, *arrays, reference=None, order=1, tolerance=None):
    """`function(lib, *tensors)` gives the same tensor or tensors with lib = singe and lib = torch.

    Each NumPy array becomes a tensor; anything else is passed as it is. Gradients of the float
    arrays are compared up to `order` (0 for none). `reference` stands in for `function` with torch.
    """
    expected = _evaluate(
        torch, functools.partial(reference or function, torch), to_torch, arrays, order
    )
    for device in DEVICES:
        make = functools.partial(singe.tensor, device=device)
        for mode, evaluate in (("eager", _evaluate), ("jit", singe.jit(_evaluate))):
            actual = evaluate(singe, functools.partial(function, singe), make, arrays, order)
            _assert_all_close(actual, expected, tolerance, f"on {device}, {mode}")


def check_module(build, *arrays, train=True, order=1, tolerance=None, **keywords):
    """`build(lib.nn)` gives twins: singe's loads torch's state dict strictly, then matches it.

    Outputs, the gradients of inputs and parameters, and the state afterwards are compared.
    """
    torch.manual_seed(0)
    twin = build(torch.nn).train(train)
    with torch.no_grad():
        for parameter in twin.parameters():  # so that a norm's weight of 1 hides nothing
            parameter.add_(torch.randn_like(parameter) * 0.1)
    state = {key: to_numpy(tensor) for key, tensor in twin.state_dict().items()}

    def evaluate(lib, module, make):
        options = {k: make(v) if isinstance(v, np.ndarray) else v for k, v in keywords.items()}
        forward = functools.partial(module, **options)
        return _evaluate(lib, forward, make, arrays, order, dict(module.named_parameters()))

    expected = evaluate(torch, twin, to_torch) | twin.state_dict()
    for device in DEVICES:
        for mode, run in (("eager", evaluate), ("jit", singe.jit(evaluate))):
            module = build(singe.nn).to(device).train(train)
            assert list(module.state_dict()) == list(state)
            module.load_state_dict(state)
            actual = run(singe, module, functools.partial(singe.tensor, device=device))
            _assert_all_close(
                actual | module.state_dict(), expected, tolerance, f"on {device}, {mode}"
            )


def _evaluate(lib, function, make, arrays, order, parameters=None):
    """Every result and gradient, by a name to report it under."""
    operands = [make(each) if isinstance(each, np.ndarray) else each for each in arrays]
    leaves = {
        f"operand {position}": operand.requires_grad_()
        for position, operand in enumerate(operands)
        if order
        and isinstance(arrays[position], np.ndarray)
        and arrays[position].dtype.kind in "fcV"
    }
    leaves |= {name: each for name, each in (parameters or {}).items() if each.requires_grad}
    results = _flattened(function(*operands))
    found = {f"result {position}": result for position, result in enumerate(results)}
    for derivative in range(1, order + 1):
        results = [result for result in results if result.requires_grad]
        seeds = [make(_seed(result, position)) for position, result in enumerate(results)]
        grads = [None] * len(leaves)
        if results:
            options = {"create_graph": derivative < order, "allow_unused": True}
            grads = lib.autograd.grad(results, list(leaves.values()), seeds, **options)
        results = [lib.zeros_like(x) if g is None else g for g, x in zip(grads, leaves.values())]
        found |= {f"derivative {derivative} by {name}": g for name, g in zip(leaves, results)}
    return {name: tensor.detach() for name, tensor in found.items()}


def _seed(result, position):
    dtype = np.dtype(str(result.dtype).partition(".")[2])
    seed = normal(*result.shape, seed=position + 1)
    if dtype.kind == "c":
        seed = seed + 1j * normal(*result.shape, seed=position + 101)
    return np.asarray(seed).astype(dtype)


def _flattened(results):
    if isinstance(results, tuple | list):
        return [tensor for each in results for tensor in _flattened(each)]
    return [] if results is None else [results]


def _assert_all_close(actual, expected, tolerance, where):
    assert list(actual) == list(expected), where
    for name in expected:
        assert_close(actual[name], expected[name], tolerance, f"{name} {where}")
