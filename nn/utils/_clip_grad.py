"""Gradient clipping. Nothing here waits for the GPU, unless `error_if_nonfinite` asks to."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import singe
from singe import Tensor
from singe._engine.aliasing import overwrite
from singe._engine.composite import composite
from singe._engine.modes import switched
from singe._types.dtypes import wide

__all__ = ["clip_grad_norm_", "clip_grad_value_", "clip_grads_with_norm_", "get_total_norm"]

Tensors = Tensor | Iterable[Tensor]


def clip_grad_norm_(
    parameters: Tensors,
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale the gradients so that their joint norm is at most `max_norm`. Returns the old norm."""
    parameters = _listed(parameters)
    total_norm = get_total_norm(_grads(parameters), norm_type, error_if_nonfinite)
    clip_grads_with_norm_(parameters, max_norm, total_norm)
    return total_norm


def get_total_norm(
    tensors: Tensors,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The norm of all of `tensors`, as if they were one vector."""
    order = float(norm_type)
    if not order > 0:
        raise ValueError(f"norm_type must be above 0, not {norm_type}")
    with switched(grad=False):
        norms = [_norm(*group, order=order) for group in _by_device(_listed(tensors))]
        if len(norms) > 1:
            norms = [_norm(*(norm.to(norms[0].device) for norm in norms), order=order)]
    total = norms[0] if norms else singe.zeros(())
    if error_if_nonfinite and not total.isfinite():
        raise RuntimeError(f"the gradients' norm is {total.item()}, so they can't be clipped")
    return total


def clip_grads_with_norm_(
    parameters: Tensors, max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """Scale the gradients, whose joint norm is `total_norm`, down to `max_norm`."""
    limit = _limit("max_norm", max_norm)
    for grads in _by_device(_grads(_listed(parameters))):
        _replace(grads, _shrunk, limit, total_norm.to(grads[0].device))


def clip_grad_value_(parameters: Tensors, clip_value: float, foreach: bool | None = None) -> None:
    """Limit each element of the gradients to [-clip_value, clip_value]."""
    limit = _limit("clip_value", clip_value)
    for grads in _by_device(_grads(_listed(parameters))):
        _replace(grads, _clamped, limit)


@composite
def _norm(*tensors: Tensor, order: float) -> Tensor:
    dtype = functools.reduce(singe.promote_types, (each.dtype for each in tensors))
    sizes = [each.to(wide(each.dtype)).abs() for each in tensors if each.numel()]
    if not sizes:
        return tensors[0].new_zeros(())
    if order == math.inf:
        total = functools.reduce(singe.maximum, (each.amax() for each in sizes))
    else:
        total = functools.reduce(singe.add, ((each**order).sum() for each in sizes)) ** (1 / order)
    # float16 would overflow at 65,504, and clipping by an infinite norm zeroes every gradient.
    return total.to(dtype) if dtype == singe.bfloat16 else total


@composite
def _shrunk(limit: Any, norm: Tensor, *grads: Tensor) -> tuple[Tensor, ...]:
    factor = (limit / (norm.to(wide(norm.dtype)) + 1e-6)).clamp(max=1.0)
    return tuple((grad.to(wide(grad.dtype)) * factor).to(grad.dtype) for grad in grads)


@composite
def _clamped(limit: Any, *grads: Tensor) -> tuple[Tensor, ...]:
    return tuple(grad.clamp(-limit, limit) for grad in grads)


def _replace(grads: list[Tensor], function: Callable[..., Any], *options: Any) -> None:
    with switched(grad=False):
        results = function(*options, *grads)
    for grad, result in zip(grads, _listed(results)):
        overwrite(grad, result)


def _limit(name: str, value: float) -> float:
    if not value >= 0:
        raise ValueError(f"{name} must be 0 or more, not {value}")
    return float(value)


def _listed(tensors: Tensors) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _grads(parameters: list[Tensor]) -> list[Tensor]:
    return [each._grad for each in parameters if each._grad is not None]


def _by_device(tensors: list[Tensor]) -> Iterable[list[Tensor]]:
    groups: dict[str, list[Tensor]] = {}
    for tensor in tensors:
        groups.setdefault(tensor._value.spec.device, []).append(tensor)
    return groups.values()
