"""`len`, `min` and `max`, as a model sees them while it is traced."""

from __future__ import annotations

import builtins
import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

from singe import Tensor
from singe.record.onnx._export.sizes import Dim

_len, _min, _max = len, min, max
_lock = threading.RLock()


@contextlib.contextmanager
def symbolic_builtins() -> Iterator[None]:
    """A block in which `len` of a tensor, `min` and `max` keep a `Dim`. All else is as ever.

    Python would make a plain int of the first, and a branch of the others. Builtins belong to the
    whole process, so traces take turns, and other threads' calls go straight to the originals.
    """
    with _lock:
        before = {name: getattr(builtins, name) for name in ("len", "min", "max")}
        try:
            vars(builtins).update(len=_length, min=_extreme(_min), max=_extreme(_max))
            yield
        finally:
            vars(builtins).update(before)


def _length(sized: Any, /) -> Any:
    return sized.__len__() if issubclass(type(sized), Tensor) else _len(sized)


def _extreme(builtin: Callable[..., Any]) -> Callable[..., Any]:
    tracer = threading.get_ident()

    def pairwise(a: Any, b: Any) -> Any:
        kinds = {type(a), type(b)}
        if Dim not in kinds or not kinds <= {Dim, int, float}:
            return builtin(a, b)
        if isinstance(a, float) or isinstance(b, float):  # so is the result, whichever wins
            a, b = a * 1.0, b * 1.0
        return next(x for x in (a, b) if type(x) is Dim).trace.compute(builtin, a, b)

    @functools.wraps(builtin)
    def extreme(*arguments: Any, **options: Any) -> Any:
        is_plain = options.keys() <= ({"default"} if _len(arguments) == 1 else set())
        if threading.get_ident() != tracer or not arguments or not is_plain:
            return builtin(*arguments, **options)
        items = iter(arguments if arguments[1:] else arguments[0])
        for first in items:
            return functools.reduce(pairwise, items, first)
        return builtin((), **options)

    return extreme
