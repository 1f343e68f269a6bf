"""The GPU's own depthwise kernels, against PyTorch in float64."""

import numpy as np
import pytest
import torch

import singe
from singe._engine.backend import backend_of

CASES = [
    ((3, 8, 9, 14), (3, 3), {"padding": 1}, singe.float32),
    ((2, 6, 11, 19), (5, 7), {"padding": (2, 3), "stride": 2}, singe.bfloat16),
    (
        (2, 3, 8, 13),
        (2, 4),
        {"padding": (3, 5), "stride": (1, 3), "dilation": (2, 1)},
        singe.float32,
    ),
    ((9, 136, 70), (3,), {"padding": 4, "dilation": 5}, singe.float16),
    ((2, 4, 40), (15,), {"padding": 7}, singe.float32),
    ((2, 4, 5, 6, 9), (3, 2, 1), {"padding": (1, 0, 0), "stride": (2, 1, 2)}, singe.float32),
]


def results(lib, image, weight, options):
    convolve = getattr(lib.nn.functional, f"conv{image.ndim - 2}d")
    image, weight = image.requires_grad_(), weight.requires_grad_()
    result = convolve(image, weight, groups=len(weight), **options)
    ramp = lib.arange(result.numel(), device=result.device).view(result.shape) % 7 - 3
    return result, *lib.autograd.grad(result, (image, weight), ramp.to(result.dtype))


@pytest.mark.parametrize(("image", "taps", "options", "dtype"), CASES)
def test_the_result_and_both_gradients(image, taps, options, dtype, gpu):
    """The numbers are small integers, so only the last rounding can differ."""
    rng = np.random.default_rng(0)
    arrays = [rng.integers(-4, 5, shape) for shape in (image, (image[1], 1, *taps))]
    expected = results(torch, *(torch.tensor(each).double() for each in arrays), options)
    operands = (singe.tensor(each).to(gpu, dtype) for each in arrays)
    found = singe.jit(results)(singe, *operands, options)
    for ours, theirs in zip(found, expected):
        assert ours.tolist() == singe.tensor(theirs.detach().numpy()).to(dtype).tolist()
    sources = backend_of(gpu).gpu.kernels._handwritten
    assert any(f"CHANNELS = {image[1]};" in source for source in sources)


def test_an_infinity_reaches_only_the_windows_that_hold_it(gpu):
    image = np.ones((1, 4, 3, 11), np.float32)
    image[0, 1, 2, 10] = np.inf  # past the last window
    weight, options = np.ones((4, 1, 2, 2), np.float32), {"stride": (1, 2)}
    found = results(singe, *(singe.tensor(each, device=gpu) for each in (image, weight)), options)
    assert all(each.isfinite().all().item() for each in found)
