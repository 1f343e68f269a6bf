"""Ops that find positions, which NumPy or CuPy must do whole. Values follow by a gather."""

from __future__ import annotations

from types import ModuleType
from typing import Any

import numpy as np

from singe._engine.opaque import Opaque
from singe._primitives.static import static
from singe._types import dtypes
from singe._types.spec import Spec


@static
class Argsort(Opaque):
    """The stable ascending order along the last axis, with NaN last."""

    def infer(self, x: Spec) -> Spec:
        return x.like(dtype=dtypes.int64)

    def run(self, xp: ModuleType, x: Any) -> Any:
        if x.size == 0:
            return xp.zeros(x.shape, np.int64)
        return xp.argsort(xp.ascontiguousarray(x), axis=-1, kind="stable").astype(np.int64)


@static
class Argwhere(Opaque):
    """The index of each true element, a row each."""

    def run(self, xp: ModuleType, x: Any) -> Any:
        return xp.argwhere(x).astype(np.int64)
