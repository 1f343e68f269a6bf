"""Functions that are written once and made several times, as for 1, 2 and 3 dimensions."""

from collections.abc import Sequence

from singe.nn._functions.formula import Function, float32_in_autocast

Sizes = int | Sequence[int]  # one for all axes, or one for each


def named(name: str, function: Function) -> Function:
    """One of a family of functions, such as the 2-d one, under its public name."""
    function.__name__ = function.__qualname__ = name
    return function


def named_pooling(name: str, rank: int, function: Function) -> Function:
    """The pooling function of one rank. As in PyTorch, the CPU's autocast widens volumes."""
    function = named(f"{name}{rank}d", function)
    return float32_in_autocast("cpu")(function) if rank == 3 else function
