"""How a sparse tensor refuses an op that it does not have, by that op's name."""

import sys
from collections.abc import Callable, Iterable
from typing import NoReturn

from singe._tensor import Tensor
from singe._types.errors import SparseError


def refuse(name: str) -> NoReturn:
    raise SparseError(name) from None


def op_being_called() -> str:
    """The outermost public function of singe on the stack: the one that the user called."""
    name, frame = "this op", sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("singe."):
        called = frame.f_code.co_qualname.removesuffix(".__init__").rpartition(".")[2]
        if not called.startswith(("_", "<", "forward", "renaming")):
            name = called
        frame = frame.f_back
    return name


def refuse_the_rest(cls: type, kept: Iterable[str]) -> None:
    """Make indexing raise, and each method that `cls` only inherits, apart from those `kept`."""
    for name in set(dir(Tensor)) - set(vars(cls)) - set(kept):
        if not name.startswith("_") and callable(getattr(Tensor, name)):
            setattr(cls, name, _refusing(name))
    for name in ("__getitem__", "__setitem__"):
        setattr(cls, name, _refusing("indexing"))


def _refusing(name: str) -> Callable[..., NoReturn]:
    return lambda self, *args, **options: refuse(name)
