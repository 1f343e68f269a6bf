"""PyTorch's flags: `cudnn.allow_tf32`, `cudnn.deterministic` and `cuda.matmul.allow_tf32`.

`mps.is_available()`, which programs ask when they choose a device, is always False.
"""

from types import SimpleNamespace as _Namespace
from typing import Any as _Any

from singe._engine import modes as _modes
from singe._engine import program as _program

__all__ = ["cuda", "cudnn", "mps"]


def _flag(setting: str) -> _Any:
    return property(
        lambda self: getattr(_program.settings, setting),
        lambda self, value: _modes.configure(**{setting: bool(value)}),
    )


class _Cudnn:
    __slots__ = ("benchmark",)
    allow_tf32 = _flag("conv_tf32")
    deterministic = _flag("deterministic")

    def __init__(self) -> None:
        self.benchmark = True  # a speed hint: jit always tunes


class _Matmul:
    __slots__ = ()
    allow_tf32 = _flag("matmul_tf32")


cudnn = _Cudnn()
cuda = _Namespace(matmul=_Matmul())
mps = _Namespace(is_available=lambda: False, is_built=lambda: False)
