"""Checks what a GPU's plan computes, and shows which steps it took."""

import numpy as np
import torch

import singe
from singe._engine.backend import backend_of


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
