"""Initializers. Each fills a tensor in place, unseen by autodiff, and returns it."""

import math
from typing import Any

import numpy as np

import singe
from singe import Generator, Tensor, no_grad
from singe.nn._functions.checks import check_choice, check_rank

__all__ = [
    "calculate_gain", "constant_", "dirac_", "eye_", "kaiming_normal_", "kaiming_uniform_",
    "normal_", "ones_", "orthogonal_", "sparse_", "trunc_normal_", "uniform_", "xavier_normal_",
    "xavier_uniform_", "zeros_",
]  # fmt: skip
__dir__ = __all__.copy  # so that dir() leaves out imports and helpers

_LINEAR = ["linear", *(f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3))]
_GAINS = dict.fromkeys(_LINEAR, 1.0) | {"sigmoid": 1, "tanh": 5 / 3, "relu": 2**0.5, "selu": 3 / 4}


def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Uniform in [a, b)."""
    with no_grad():
        return tensor.uniform_(a, b, generator=generator)


def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Normal."""
    with no_grad():
        return tensor.normal_(mean, std, generator=generator)


def constant_(tensor: Tensor, val: float) -> Tensor:
    """One value."""
    with no_grad():
        return tensor.fill_(val)


def zeros_(tensor: Tensor) -> Tensor:
    """Zeros."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Ones."""
    return constant_(tensor, 1)


def _fill(tensor: Tensor, values: np.ndarray) -> Tensor:
    with no_grad():
        return tensor.copy_(singe.tensor(values, tensor.dtype, tensor.device).view(tensor.shape))


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Normal, cut to [a, b]. The bounds are values, not multiples of `std`."""
    from scipy.special import ndtr, ndtri

    if a > b or std <= 0:
        raise ValueError(f"trunc_normal_ needs a <= b and std > 0, not {a}, {b} and {std}")
    scale = -std if a > mean else std  # the distribution function is exact only in its low tail
    start, end = ndtr((a - mean) / scale), ndtr((b - mean) / scale)
    draws = singe.rand(tensor.shape, dtype=singe.float64, device="cpu", generator=generator).numpy()
    return _fill(tensor, np.clip(mean + scale * ndtri(start + draws * (end - start)), a, b))


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The scale that keeps the variance through a nonlinearity. `param` is leaky_relu's slope."""
    check_choice("nonlinearity", nonlinearity, *_GAINS, "leaky_relu")
    slope = 0.01 if param is None else param
    return _GAINS.get(nonlinearity, math.sqrt(2 / (1 + slope**2)))


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    """Layers written for PyTorch call this by name."""
    if tensor.ndim < 2:
        raise ValueError(f"fan in and fan out need at least 2 axes, not the shape {tensor.shape}")
    taps = math.prod(tensor.shape[2:])
    return tensor.shape[1] * taps, tensor.shape[0] * taps


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_calculate_fan_in_and_fan_out(tensor)), 1))


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Uniform, with the variance gain**2 * 2 / (fan in + fan out)."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Normal, with the variance gain**2 * 2 / (fan in + fan out)."""
    return normal_(tensor, 0, _xavier_std(tensor, gain), generator)


def _kaiming_std(tensor: Tensor, slope: float, mode: str, nonlinearity: str) -> float:
    check_choice("mode", mode.lower(), "fan_in", "fan_out")
    fan_in, fan_out = _calculate_fan_in_and_fan_out(tensor)
    fan = fan_in if mode.lower() == "fan_in" else fan_out
    return calculate_gain(nonlinearity, slope) / math.sqrt(max(fan, 1))


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Uniform, with the variance gain**2 / fan. `a` is leaky_relu's slope."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Normal, with the variance gain**2 / fan. `a` is leaky_relu's slope."""
    return normal_(tensor, 0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """A random matrix with orthonormal rows or columns; axes after the first are flattened."""
    if tensor.ndim < 2:
        raise ValueError(f"orthogonal_ needs at least 2 axes, not the shape {tensor.shape}")
    rows, columns = tensor.flatten(1).shape
    tall = singe.randn(max(rows, columns), min(rows, columns), device="cpu", generator=generator)
    q, r = np.linalg.qr(tall.double().numpy())
    q = q * np.sign(np.diag(r)) * gain  # the signs make the distribution uniform
    return _fill(tensor, q if rows >= columns else q.T)


def eye_(tensor: Tensor) -> Tensor:
    """The identity matrix."""
    check_rank("eye_", tensor, 2)
    return _fill(tensor, np.eye(*tensor.shape))


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Filters that pass their input channels through."""
    check_rank("dirac_", tensor, 3, 4, 5)
    filters, channels, *kernel = tensor.shape
    if filters % groups:
        raise ValueError(f"{filters} filters don't make {groups} groups")
    values = np.zeros(tensor.shape)
    centre: list[Any] = [size // 2 for size in kernel]
    values[:, :, *centre] = np.tile(np.eye(filters // groups, channels), (groups, 1))
    return _fill(tensor, values)


def sparse_(
    tensor: Tensor, sparsity: float, std: float = 0.01, generator: Generator | None = None
) -> Tensor:
    """Normal, with the fraction `sparsity` of each column set to 0."""
    check_rank("sparse_", tensor, 2)
    order = singe.rand(tensor.shape, device="cpu", generator=generator).numpy().argsort(0)
    values = singe.randn(tensor.shape, device="cpu", generator=generator).numpy() * std
    return _fill(tensor, np.where(order < math.ceil(sparsity * len(tensor)), 0, values))
