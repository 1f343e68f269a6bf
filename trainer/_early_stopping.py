"""Ending a run that no longer improves. It follows from the history, so it needs no state."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class EarlyStopping:
    """Stop once `patience` epochs in a row have not bettered `monitor` by more than `min_delta`.

    The metric's `higher_is_better` gives the direction.
    """

    monitor: str = "valid/loss"
    patience: int = 3
    min_delta: float = 0.0

    def __post_init__(self) -> None:
        if self.patience < 0 or self.min_delta < 0:
            raise ValueError(f"patience and min_delta must not be negative, but got {self}")

    def _is_due(self, values: Sequence[float], higher_is_better: bool) -> bool:
        waited = len(values) - best_epoch(values, higher_is_better, self.min_delta)
        return waited >= max(self.patience, 1)


def best_epoch(values: Sequence[float], higher_is_better: bool, min_delta: float = 0.0) -> int:
    """The last epoch, counted from 1, that improved on those before it; 0 if all are NaN."""
    epoch, best = 0, -math.inf
    for number, value in enumerate(values, 1):
        score = value if higher_is_better else -value
        if score > best + min_delta:
            epoch, best = number, score
    return epoch
