"""Metrics of the machine. Unlike the others, they differ from one run to the next."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Mapping
from typing import Any

import singe
from singe.trainer._metrics.base import Loss, Metric
from singe.trainer._output import Output


class Speed(Loss):
    """Samples a second, loading included; or whatever else the Output's `weight` counts.

    Args:
        name: The metric's name in the history.
    """

    higher_is_better = True

    def __init__(self, *, name: str = "speed") -> None:
        self.name = name
        self.reset()

    def reset(self) -> None:
        super().reset()
        self._start = time.perf_counter()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"seconds": time.perf_counter() - self._start}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._start = time.perf_counter() - state["seconds"]

    def _figure(self, *sums: Any) -> Any:
        _, weight = sums
        return weight / (time.perf_counter() - self._start)


class Memory(Metric):
    """The peak so far, in MiB: of the GPU's allocations, or on the CPU of the whole process.

    Args:
        name: The metric's name in the history.
    """

    higher_is_better = False
    is_live = True

    def __init__(self, *, name: str = "memory") -> None:
        self.name = name
        self._device = "cpu"

    def reset(self) -> None:
        pass

    def update(self, output: Output) -> None:
        self._device = output.loss.device

    def merge(self, state: Mapping[str, Any]) -> None:
        """The figure is that of rank 0, whose share is never the smaller."""

    def compute(self) -> float:
        return peak_memory(self._device)


def peak_memory(device: str) -> float:
    """In MiB. It is NaN on a CPU under Windows, which keeps no such count for Python."""
    if device != "cpu":
        return singe.cuda.max_memory_allocated(device) / 2**20
    if sys.platform == "win32":
        return math.nan
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)
