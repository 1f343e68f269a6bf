"""`len`, `min` and `max`, as a model sees them while it is traced."""

from __future__ import annotations

import builtins
import contextlib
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

    Python would make a plain int of the first, and a branch of the others.
    """
    with _lock:
        before = {name: getattr(builtins, name) for name in ("len", "min", "max")}
        vars(builtins).update(len=_length, min=_extreme(_min), max=_extreme(_max))
        try:
            yield
        finally:
            vars(builtins).update(before)


def _length(sized: Any, /) -> Any:
    return sized.__len__() if issubclass(type(sized), Tensor) else _len(sized)


def _extreme(builtin: Callable[..., Any]) -> Callable[..., Any]:
    def extreme(*arguments: Any, **options: Any) -> Any:
        if not arguments or "key" in options or (options and _len(arguments) > 1):
            return builtin(*arguments, **options)
        items = arguments if _len(arguments) > 1 else tuple(arguments[0])
        kinds = set(map(type, items))
        if Dim not in kinds or not kinds <= {Dim, int, float}:
            return builtin(items, **options)
        trace, result = next(each.trace for each in items if type(each) is Dim), items[0]
        for item in items[1:]:
            pair = (result, item)
            if not any(isinstance(each, Dim) for each in pair):
                result = builtin(pair)
            elif all(isinstance(each, int) for each in pair):
                result = trace.compute(builtin, *pair)
            else:  # a float, whichever wins
                result = trace.compute(builtin, result * 1.0, item * 1.0)
        return result

    return extreme
