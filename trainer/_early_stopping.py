"""Ending a run that no longer improves. It follows from the history, so it needs no state."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class EarlyStopping:
    """Stop a run whose validations no longer improve.

    Args:
        monitor: The figure to follow; by default the Learner's `monitor`, or else the validation
            loss. The metric's `higher_is_better` gives the direction.
        patience: It stops once so many validations in a row have not improved.
        min_delta: The margin by which a figure must beat the best.
    """

    monitor: str | None = None
    patience: int = 3
    min_delta: float = 0.0

    def __post_init__(self) -> None:
        if self.patience < 0 or self.min_delta < 0:
            raise ValueError(f"patience and min_delta must not be negative, but got {self}")
