"""New tensors: filled, counted or random."""

import math
from typing import Any

import singe
from singe import Generator, Tensor
from singe._types.dtypes import Dtype
from singe.record.onnx._registry import Ints, operator
from singe.record.onnx._values import Host, read_number


@operator("ConstantOfShape")
def constant_of_shape(shape: Ints, *, value: Host | None = None, device: str) -> Tensor:
    if min(shape, default=0) < 0:
        raise ValueError(f"the shape {shape} has a negative size")
    if value is None:
        return singe.zeros(shape, device=device)
    return singe.full(shape, read_number(value), device=device, dtype=value.dtype)


@operator("Range", untrained=["start"])
def range_(
    start: Tensor | Host, limit: float, delta: float, *, stash_type: int = 1, device: str
) -> Tensor:
    first = read_number(start)
    if delta == 0:
        raise ValueError("delta can't be 0")
    is_whole = isinstance(first, int)
    count = -((first - limit) // delta) if is_whole else math.ceil((limit - first) / delta)
    dtype = singe.int64 if is_whole else singe.float64  # at least what any `stash_type` asks for
    return (singe.arange(max(count, 0), dtype=dtype, device=device) * delta + first).to(start.dtype)


@operator("EyeLike", takes_any_dtype=True)
def eye_like(x: Tensor, *, dtype: Dtype | None = None, k: int = 0) -> Tensor:
    rows, columns = (singe.arange(size, device=x.device) for size in x.shape)
    return (columns - rows[:, None] == k).to(dtype or x.dtype)


@operator("OneHot", untrained=["values"])
def one_hot(indices: Tensor, depth: int, values: Tensor, *, axis: int = -1) -> Tensor:
    classes, indices = singe.arange(int(depth), device=indices.device), indices.long()[..., None]
    is_hot = (indices == classes) | (indices == classes - int(depth))
    return singe.where(is_hot, values[1], values[0]).movedim(-1, axis)


@operator("RandomUniform", is_random=True)
def random_uniform(
    *,
    shape: Ints,
    dtype: Dtype = singe.float32,
    low: float = 0.0,
    high: float = 1.0,
    seed: Generator | None = None,
    device: str,
) -> Tensor:
    return singe.rand(shape, dtype=dtype, device=device, generator=seed) * (high - low) + low


@operator("RandomNormal", is_random=True)
def random_normal(
    *,
    shape: Ints,
    dtype: Dtype = singe.float32,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: Generator | None = None,
    device: str,
) -> Tensor:
    return singe.randn(shape, dtype=dtype, device=device, generator=seed) * scale + mean


@operator("RandomUniformLike", is_random=True)
def random_uniform_like(
    x: Tensor, *, dtype: Dtype | None = None, seed: Generator | None = None, **bounds: Any
) -> Tensor:
    dtype = dtype or x.dtype
    return random_uniform(shape=x.shape, dtype=dtype, seed=seed, device=x.device, **bounds)


@operator("RandomNormalLike", is_random=True)
def random_normal_like(
    x: Tensor, *, dtype: Dtype | None = None, seed: Generator | None = None, **moments: Any
) -> Tensor:
    dtype = dtype or x.dtype
    return random_normal(shape=x.shape, dtype=dtype, seed=seed, device=x.device, **moments)


@operator("Bernoulli", is_random=True)
def bernoulli(p: Tensor, *, dtype: Dtype | None = None, seed: Generator | None = None) -> Tensor:
    """ONNX's function body compares the wrong way round, and gives 1 with probability 1 - p."""
    return singe.bernoulli(p, generator=seed).to(dtype or p.dtype)


@operator("Multinomial", is_random=True)
def multinomial(
    logits: Tensor,
    *,
    dtype: Dtype = singe.int32,
    sample_size: int = 1,
    seed: Generator | None = None,
) -> Tensor:
    return singe.multinomial(logits.softmax(-1), sample_size, True, generator=seed).to(dtype)


@operator("Dropout", is_random=True)
def dropout(
    x: Tensor,
    ratio: float = 0.5,
    training_mode: bool = False,
    *,
    seed: Generator | None = None,
    opset: int,
) -> tuple[Tensor, Tensor]:
    if not (training_mode and ratio):
        return x, singe.ones_like(x, dtype=singe.bool if opset >= 10 else x.dtype)
    is_kept = singe.rand(x.shape, device=x.device, generator=seed) >= ratio
    return x * is_kept / (1 - ratio), is_kept
