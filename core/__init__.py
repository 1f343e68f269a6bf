"""singe: a deep-learning training framework on NumPy and CuPy, with PyTorch's names."""

import importlib as _importlib
import typing as _typing
from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi

from numpy import newaxis as newaxis

from singe import _backends as _backends
from singe._compile import *
from singe._engine.autocast import autocast as autocast
from singe._engine.composite import composite as composite
from singe._engine.jit import defer as defer
from singe._engine.jit import jit as jit
from singe._ops.arrangement import *
from singe._ops.complex_numbers import *
from singe._ops.conversion import *
from singe._ops.creation import *
from singe._ops.cumulative import *
from singe._ops.distances import *
from singe._ops.einsum import *
from singe._ops.exchange import *
from singe._ops.grad_mode import *
from singe._ops.gradients import *
from singe._ops.grids import *
from singe._ops.indexing import *
from singe._ops.information import *
from singe._ops.legacy import *
from singe._ops.logic import *
from singe._ops.matrices import *
from singe._ops.norms import *
from singe._ops.parts import *
from singe._ops.pointwise import *
from singe._ops.printing import *
from singe._ops.products import *
from singe._ops.random import *
from singe._ops.ranking import *
from singe._ops.reductions import *
from singe._ops.sampling import *
from singe._ops.searching import *
from singe._ops.shape import *
from singe._ops.signal import *
from singe._ops.softmaxes import *
from singe._ops.sorting import *
from singe._ops.special import *
from singe._ops.statistics import *
from singe._ops.subscript import *
from singe._ops.transcendental import *
from singe._out import accept_out as _accept_out
from singe._settings import *
from singe._tensor import Tensor as Tensor
from singe._types.device import Device as _Device
from singe._types.dtypes import Dtype as dtype  # noqa: F401
from singe._types.dtypes import bfloat16 as bfloat16
from singe._types.dtypes import bool_ as _bool
from singe._types.dtypes import complex64 as complex64
from singe._types.dtypes import float16 as float16
from singe._types.dtypes import float32 as float32
from singe._types.dtypes import float64 as float64
from singe._types.dtypes import int8 as int8
from singe._types.dtypes import int16 as int16
from singe._types.dtypes import int32 as int32
from singe._types.dtypes import int64 as int64
from singe._types.dtypes import promote_types as promote_types
from singe._types.dtypes import uint8 as uint8
from singe._types.errors import OutOfMemoryError as OutOfMemoryError
from singe._types.shape import Size as Size

if _typing.TYPE_CHECKING:  # imported lazily below, but some ops call them
    from singe import fft as fft
    from singe import linalg as linalg

__version__ = "0.1.0"

device = _Device
bool, short, int, long = _bool, int16, int32, int64
half, float, double, cfloat = float16, float32, float64, complex64
_accept_out(globals())

_SUBMODULES = {
    "accelerator", "amp", "autograd", "backends", "cuda", "data", "distributions", "fft", "linalg",
    "models", "nn", "optim", "profiler", "quantization", "record", "segment", "special", "trainer",
    "utils", "vision",
}  # fmt: skip


def __getattr__(name: str) -> _typing.Any:
    """Submodules, `save` and `load` are imported on first use, to keep `import singe` quick."""
    if name in _SUBMODULES:
        return _importlib.import_module(f"singe.{name}")
    if name in ("save", "load"):
        return getattr(_importlib.import_module("singe.record"), name)
    raise AttributeError(f"module 'singe' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*{*globals(), *_SUBMODULES, "save", "load"}]
