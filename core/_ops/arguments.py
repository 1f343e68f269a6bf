"""The ways that PyTorch lets one write axes and shapes."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, SupportsIndex, TypeVar, cast

from singe._engine.handle import Handle
from singe._types.errors import ShapeError
from singe._types.shape import Shape

Dims = int | Sequence[int] | None
Integers = SupportsIndex | Sequence[SupportsIndex]  # an argument of f(2, 3) or of f((2, 3))
SEQUENCES = (tuple, list, Sequence)  # for isinstance, to which the last alone is slow
Function = TypeVar("Function", bound=Callable[..., Any])


def numpy_keywords(function: Function) -> Function:
    """As in PyTorch, let `axis` and `keepdims` stand for `dim` and `keepdim`."""

    @functools.wraps(function)
    def renaming(*args: Any, **options: Any) -> Any:
        if "axis" in options:
            return renaming(*args, dim=options.pop("axis"), **options)
        if "keepdims" in options:
            return renaming(*args, keepdim=options.pop("keepdims"), **options)
        return function(*args, **options)

    return cast(Function, renaming)


def named(function: Function, name: str, doc: str) -> Function:
    """A function that another has made, under its public name: in tracebacks too."""
    function.__name__, function.__qualname__, function.__doc__ = name, name, doc
    function.__code__ = function.__code__.replace(co_name=name, co_qualname=name)
    return function


def as_axis(dim: int, rank: int) -> int:
    """`dim` counted from 0. A 0-d tensor takes 0 and -1, as in PyTorch."""
    if type(dim) is int and -rank <= dim < rank:
        return dim % rank
    if not hasattr(dim, "__index__"):
        raise TypeError(f"dim must be an integer, not {dim!r}")
    limit = rank or 1
    if not -limit <= dim < limit:
        raise IndexError(f"dim {dim} is out of range for {rank} axes: use {-limit} to {limit - 1}")
    return operator.index(dim) % limit


def existing_axis(name: str, x: Handle, dim: int) -> int:
    """`as_axis`, for an op that has no meaning on a 0-d tensor."""
    if not x._spec.shape:
        raise ShapeError("a 0-d tensor has no axes").naming(name, x)
    return as_axis(dim, len(x._spec.shape))


def as_axes(dim: Dims, rank: int) -> tuple[int, ...]:
    """Sorted axes. None, or an empty sequence, means all."""
    if dim is None:
        return tuple(range(rank))
    if type(dim) is int and rank:
        return (as_axis(dim, rank),)
    axes = sorted(as_axis(each, rank) for each in (dim if isinstance(dim, Sequence) else [dim]))
    if len(set(axes)) < len(axes):
        raise ValueError(f"dim {dim} names an axis twice")
    return tuple(axes if axes and rank else range(rank))


def names_no_axis(dim: Dims) -> bool:
    """Whether `dim` is an empty sequence, which a few ops take to mean none rather than all."""
    return isinstance(dim, Sequence) and not dim


def as_size(size: Any) -> int:
    """`operator.index`, except that a symbol stays one."""
    return size if size.__class__ is int else operator.index(size)


def as_shape(sizes: Sequence[Any]) -> Shape:
    """The integers of f(2, 3) or f((2, 3))."""
    if len(sizes) == 1 and type(sizes[0]) is not int and isinstance(sizes[0], SEQUENCES):
        sizes = sizes[0]
    return tuple([size if size.__class__ is int else as_size(size) for size in sizes])


def per_axis(value: int | Sequence[int], count: int, name: str) -> Shape:
    """One integer for each of `count` axes, from one for all of them or one each."""
    values = tuple(value) if isinstance(value, Sequence) else (value,)
    if len(values) not in (1, count):
        raise ValueError(f"{name} takes 1 or {count} integers, not {value}")
    return as_shape(values * (count // len(values)))
