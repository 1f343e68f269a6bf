"""PyTorch's flags: `cudnn.allow_tf32`, `cudnn.deterministic` and `cuda.matmul.allow_tf32`.

`cpu.allow_int8` is singe's own: whether a quantized Linear may round its input, to use integers.
`mps.is_available()`, which programs ask when they choose a device, is always False.
"""

import contextlib as _contextlib
from collections.abc import Iterator as _Iterator
from types import SimpleNamespace as _Namespace
from typing import Any as _Any

from singe import cuda as _cuda
from singe._engine import modes as _modes
from singe._engine import program as _program

__all__ = ["cpu", "cuda", "cudnn", "mps"]


def _flag(setting: str) -> _Any:
    return property(
        lambda self: getattr(_program.settings, setting),
        lambda self, value: _modes.configure(**{setting: bool(value)}),
    )


def _precision(setting: str) -> _Any:
    """The flag's newer spelling, "tf32" or "ieee"."""

    def choose(self: object, precision: str) -> None:
        if precision not in ("tf32", "ieee", "none"):
            raise ValueError(f"fp32_precision is 'tf32', 'ieee' or 'none', not {precision!r}")
        _modes.configure(**{setting: precision == "tf32"})

    return property(lambda self: "tf32" if getattr(_program.settings, setting) else "ieee", choose)


class _Cudnn:
    __slots__ = ("benchmark", "enabled")
    allow_tf32 = _flag("conv_tf32")
    deterministic = _flag("deterministic")
    fp32_precision = _precision("conv_tf32")
    conv = property(lambda self: self)

    def __init__(self) -> None:
        self.benchmark = self.enabled = True  # speed hints: singe always tunes, and chooses itself

    def is_available(self) -> bool:
        return _cuda.is_available()

    def version(self) -> int | None:
        from singe._backends.cuda.loading import frontend

        return frontend().backend_version() if _cuda.is_available() else None

    @_contextlib.contextmanager
    def flags(
        self,
        enabled: bool = False,
        benchmark: bool = False,
        *,
        deterministic: bool = False,
        allow_tf32: bool = True,
    ) -> _Iterator[None]:
        """Set all the flags for a block. As in PyTorch, one that isn't given takes its default."""
        before = self.enabled, self.benchmark, self.deterministic, self.allow_tf32
        given = enabled, benchmark, deterministic, allow_tf32
        self.enabled, self.benchmark, self.deterministic, self.allow_tf32 = given
        try:
            yield
        finally:
            self.enabled, self.benchmark, self.deterministic, self.allow_tf32 = before


class _Matmul:
    __slots__ = ()
    allow_tf32 = _flag("matmul_tf32")
    fp32_precision = _precision("matmul_tf32")


class _Cpu:
    __slots__ = ()
    allow_int8 = _flag("cpu_int8")

    def get_cpu_capability(self) -> str:
        """The widest vectors that this CPU has, by PyTorch's names."""
        from numpy._core._multiarray_umath import __cpu_features__ as has

        return "AVX512" if has.get("AVX512_SKX") else "AVX2" if has.get("AVX2") else "DEFAULT"


cpu = _Cpu()
cudnn = _Cudnn()
cuda = _Namespace(matmul=_Matmul(), is_built=_cuda.is_available)
mps = _Namespace(is_available=lambda: False, is_built=lambda: False)
