"""Reductions and running totals."""

import math
from collections.abc import Callable

import singe
from singe import Tensor
from singe._ops.arguments import as_axis
from singe._types import dtypes
from singe.record.onnx._registry import Ints, operator

Axes = tuple[int, ...]


def _extreme(reduce: Callable[..., Tensor], end: int) -> Callable[[Tensor, Axes], Tensor]:
    """Over no elements, ONNX gives an end of the dtype's range."""

    def extreme(x: Tensor, axes: Axes) -> Tensor:
        if x.numel():
            return reduce(x, axes, True)
        return x.new_full(x.sum(axes, True).shape, dtypes.limits(x.dtype)[end])

    return extreme


def _mean(x: Tensor, axes: Axes) -> Tensor:
    if x.is_floating_point():
        return x.mean(axes, True)
    return x.sum(axes, True).div(math.prod(x.shape[a] for a in axes), rounding_mode="trunc")


def _product(x: Tensor, axes: Axes) -> Tensor:
    for axis in axes:
        x = x.prod(axis, True)
    return x


def _real(x: Tensor) -> Tensor:
    return x.to(dtypes.wide(x.dtype) if x.is_floating_point() else singe.float64)


_REDUCTIONS: dict[str, Callable[[Tensor, Axes], Tensor]] = {
    "ReduceSum": lambda x, axes: x.sum(axes, True),
    "ReduceMean": _mean,
    "ReduceProd": _product,
    "ReduceMax": _extreme(singe.amax, 0),
    "ReduceMin": _extreme(singe.amin, 1),
    "ReduceL1": lambda x, axes: x.abs().sum(axes, True),
    "ReduceL2": lambda x, axes: singe.norm(_real(x), 2, axes, True),
    "ReduceSumSquare": lambda x, axes: x.square().sum(axes, True),
    "ReduceLogSum": lambda x, axes: _real(x).sum(axes, True).log(),
    "ReduceLogSumExp": lambda x, axes: _real(x).logsumexp(axes, True),
}


def _reduction(function: Callable[[Tensor, Axes], Tensor]) -> Callable[..., Tensor]:
    def reduce(
        x: Tensor, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        if not axes and (noop_with_empty_axes or not x.ndim):  # each element is reduced alone
            return function(x[None], (0,))[0].to(x.dtype)
        chosen = tuple({as_axis(axis, x.ndim) for axis in axes or range(x.ndim)})
        result = function(x, chosen).to(x.dtype)
        return result if keepdims else result.squeeze(chosen)

    return reduce


def _arg_reduction(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def find(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
        if select_last_index:
            return x.shape[axis] - 1 - function(x.flip(axis), axis, bool(keepdims))
        return function(x, axis, bool(keepdims))

    return find


def _running(function: Callable[..., Tensor], neutral: int) -> Callable[..., Tensor]:
    def accumulate(x: Tensor, axis: int, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
        x = x.flip(axis) if reverse else x
        if exclusive and x.shape[axis]:
            first = singe.full_like(x.narrow(axis, 0, 1), neutral)
            x = singe.cat([first, x.narrow(axis, 0, x.shape[axis] - 1)], axis)
        result = function(x, axis).to(x.dtype)
        return result.flip(axis) if reverse else result

    return accumulate


for _name, _function in _REDUCTIONS.items():
    operator(_name)(_reduction(_function))
operator("ArgMax")(_arg_reduction(singe.argmax))
operator("ArgMin")(_arg_reduction(singe.argmin))
operator("CumSum")(_running(singe.cumsum, 0))
operator("CumProd")(_running(singe.cumprod, 1))
