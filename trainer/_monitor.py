"""Which of a run's figures there are, and which epoch was best."""

from __future__ import annotations

from collections.abc import Mapping

from singe.trainer._early_stopping import best_epoch
from singe.trainer._metrics.collection import MetricSet
from singe.trainer._state import TrainingState, follows_plateau


class Monitor:
    def __init__(self, state: TrainingState, measured: Mapping[str, MetricSet]) -> None:
        """`measured` has the metrics of "train" and, if there is validation, of "valid"."""
        self._state, self._validates = state, "valid" in measured
        self.metrics = {
            f"{split}/{name}": metric
            for split, metrics in measured.items()
            for name, metric in metrics.by_name.items()
        }
        self.name = "valid/loss" if self._validates else "train/loss"
        """The figure that decides which epoch is best."""
        if state.early_stopping:
            self.name = state.early_stopping.monitor
            self._require("EarlyStopping", self.name)
        if follows_plateau(state):
            self._require("ReduceLROnPlateau", "valid/loss")

    def best_epoch(self, name: str | None = None) -> int:
        return best_epoch(*self._course(name or self.name))

    def has_stalled(self) -> bool:
        stopping = self._state.early_stopping
        return stopping is not None and stopping._is_due(*self._course(self.name))

    def _course(self, name: str) -> tuple[list[float], bool]:
        return self._state.history.get(name, []), bool(self.metrics[name].higher_is_better)

    def _require(self, follower: str, name: str) -> None:
        if name not in self.metrics:
            raise ValueError(
                f"{follower} follows {name!r}, but this run has only {[*self.metrics]}"
                + ("" if self._validates else "; pass fit a validation loader")
            )
