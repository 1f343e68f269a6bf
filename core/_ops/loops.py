"""Loops that are recorded and planned once, however many turns they take."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from singe._engine.handle import Handle
from singe._engine.modes import switched
from singe._ops.arguments import as_size
from singe._ops.bodies import looped
from singe._ops.trees import leaves_of, with_leaves
from singe._types import dtypes
from singe._types.errors import ShapeError

if TYPE_CHECKING:
    from singe._tensor import Tensor

__all__ = ["scan", "while_loop"]

Carry = TypeVar("Carry")


class trusted(functools.partial[Any]):
    """Marks a step of singe's own, which then runs only once.

    It must not depend on Python's state, nor write to a tensor whose value another tensor holds.
    """


def scan(
    step: Callable[[Carry, Any], tuple[Carry, Any]],
    init: Carry,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Carry, Any]:
    """`carry, y = step(carry, x)` for each `x` of `xs`. Gives the last carry, and the stacked ys.

    The Python of `step` runs twice, only to be recorded, so it can't read a value, and the second
    run must record the same as the first. It may use tensors from outside and, without gradients,
    write to them. It draws fresh random numbers at each turn.

    Args:
        init: The first carry. Like `xs` and `y`, it is a tensor, None, or tuples, lists and dicts
            of them. Each turn must keep its nesting, shapes and dtypes.
        xs: Its tensors all have the loop's length along axis 0.
        length: The number of turns, if there are no `xs`.
        reverse: Whether to go from the last `x` to the first. The ys keep the order of `xs`.
    """
    carries, stacks = _tensors("scan's init", init), _tensors("scan's xs", xs)
    nestings = []

    def body(tensors: list[Tensor], is_last: bool) -> list[Tensor]:
        result = step(_filled(init, tensors[: len(carries)]), _filled(xs, tensors[len(carries) :]))
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError("scan's step must return (carry, y); for no y, give (carry, None)")
        ys = _tensors("the y of scan's step", result[1])
        nestings.append(_filled(result[1], [True] * len(ys)))
        return [*_next_carries("scan", init, result[0]), *ys]

    found = looped(
        body, carries, stacks, _length(stacks, length), bool(reverse), isinstance(step, trusted)
    )
    return _filled(init, found[: len(carries)]), _filled(nestings[-1], found[len(carries) :])


def while_loop(
    condition: Callable[[Carry], Tensor], step: Callable[[Carry], Carry], state: Carry
) -> Carry:
    """`state = step(state)` for as long as `condition(state)` is true. It takes no gradients.

    `state` and `step` follow the rules of `scan`. `condition` gives a tensor of one bool, and like
    `step` it may use the tensors from outside that `step` writes to.
    """

    def flag(state: Carry) -> Tensor:
        found = condition(state)
        if not isinstance(found, Handle):
            raise TypeError(
                f"while_loop's condition must give a tensor, not {type(found).__name__}; compare "
                "tensors without .item(), and join comparisons with &, | and ~"
            )
        if found.dtype != dtypes.bool_ or found.numel() != 1:
            raise TypeError(
                f"while_loop's condition must give one bool, not {found._spec}; "
                "reduce it with .any() or .all()"
            )
        return found.reshape(())

    def body(tensors: list[Tensor], is_last: bool) -> list[Tensor]:
        nexts = _next_carries("while_loop", state, step(_filled(state, tensors[1:])))
        return [flag(_filled(state, nexts)) if is_last else tensors[0], *nexts]

    carries = _tensors("while_loop's state", state)
    with switched(grad=False):
        found = looped(body, [flag(state), *carries], [], None, False, isinstance(step, trusted))
    return _filled(state, found[1:])


def _tensors(name: str, tree: Any) -> list[Tensor]:
    leaves = [each for each in leaves_of(tree) if each is not None]
    if strangers := [type(each).__name__ for each in leaves if not isinstance(each, Handle)]:
        raise TypeError(
            f"{name} must hold only tensors and None, not {strangers[0]}; use singe.tensor"
        )
    return leaves


def _filled(tree: Any, leaves: Sequence[Any]) -> Any:
    """The nesting of `tree`, with `leaves` wherever it does not have None."""
    upcoming = iter(leaves)
    return with_leaves(tree, [None if each is None else next(upcoming) for each in leaves_of(tree)])


def _next_carries(name: str, first: Any, next: Any) -> list[Tensor]:
    """The tensors of `next`, in the order of those of `first`."""
    if isinstance(first, dict) and isinstance(next, dict) and first.keys() == next.keys():
        return [x for key in first for x in _next_carries(name, first[key], next[key])]
    if (
        isinstance(first, tuple | list)
        and isinstance(next, tuple | list)
        and len(first) == len(next)
    ):
        return [x for pair in zip(first, next) for x in _next_carries(name, *pair)]
    if isinstance(first, Handle) and isinstance(next, Handle) and first._spec.matches(next._spec):
        return [next]  # type: ignore[list-item]
    if first is None and next is None:
        return []
    old, new = (
        each._spec if isinstance(each, Handle) else _outline(each) for each in (first, next)
    )
    raise ShapeError(
        f"{name}'s step changed its carry from {old} to {new}; each turn must keep its nesting, "
        "shapes and dtypes, so start with a buffer of the full size and write into that"
    )


def _outline(tree: Any) -> str:
    parts = (
        f" of {list(tree) if isinstance(tree, dict) else len(tree)}"
        if isinstance(tree, tuple | list | dict)
        else ""
    )
    return "None" if tree is None else f"a {type(tree).__name__}{parts}"


def _length(stacks: Sequence[Tensor], length: int | None) -> int:
    if not all(each.ndim for each in stacks):
        raise ShapeError("each of scan's xs needs an axis 0 to go along")
    lengths = [each.shape[0] for each in stacks] + ([] if length is None else [as_size(length)])
    if not lengths:
        raise ShapeError("scan has no xs to go along; give it xs, or its turns as `length`")
    if lengths[0] < 0 or any(each != lengths[0] for each in lengths):
        raise ShapeError(
            f"scan needs one length from 0 up, of its xs or as `length`; it has {lengths}"
        )
    return lengths[0]
