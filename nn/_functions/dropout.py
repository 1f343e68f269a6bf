"""Dropout."""

from singe import Tensor, float32, where
from singe._engine.composite import composite
from singe._engine.value import Shape
from singe._ops.random import next_draw, uniform

__all__ = ["dropout"]


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero each element with probability `p`, and scale the rest to keep the mean."""
    return drop(input, input.shape, p, training, inplace)


def drop(input: Tensor, mask_shape: Shape, p: float, training: bool, inplace: bool) -> Tensor:
    """Dropout with a mask that broadcasts from `mask_shape`."""
    if not 0 <= p <= 1:
        raise ValueError(f"the dropout probability must be from 0 to 1, not {p}")
    if not training or p == 0:
        return input
    scale = 1 / (1 - p) if p < 1 else 0.0
    result = _dropout(input, float(p), scale, *next_draw(), mask_shape=mask_shape)
    return input.copy_(result) if inplace else result


@composite
def _dropout(
    x: Tensor, p: float, scale: float, seed: int, draw: int, *, mask_shape: Shape
) -> Tensor:
    return where(uniform(x._spec.like(mask_shape, float32), seed, draw) >= p, x * scale, 0)
