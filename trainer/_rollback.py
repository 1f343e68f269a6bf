"""Taking back the host's part of steps that failed: counters, rates, generators, the loader."""

from __future__ import annotations

import functools
from collections.abc import Callable

from singe.data._seeding import random_state, set_random_state
from singe.trainer._feed import Feed
from singe.trainer._metrics.collection import MetricSet
from singe.trainer._snapshots import Container, Snapshot, attributes_of
from singe.trainer._state import TrainingState


class Rollback:
    """It holds a mark from before each step that is not yet known to be good.

    Tensors that a step writes in place are not its concern: the step's guard keeps those.
    """

    def __init__(self, state: TrainingState, feed: Feed, metrics: MetricSet, saves: bool) -> None:
        self._state, self._feed, self._metrics, self._saves = state, feed, metrics, saves
        self._marks: dict[int, list[Callable[[], object]]] = {}  # by the steps complete

    def mark(self, buffers: list[Container]) -> None:
        """`buffers` has each module's table of them, since a step may put a new tensor there."""
        state, optimizer = self._state, self._state.optimizer
        groups = optimizer.param_groups
        containers = [optimizer.state, *optimizer.state.values(), groups, *groups, *buffers]
        undo: list[Callable[[], object]] = []
        if state.scheduler_interval == "step":
            scheduler = state.scheduler
            undo.append(functools.partial(scheduler.load_state_dict, scheduler.state_dict()))
        if self._saves:  # only a resumed run needs the rest
            stateful = [each for each in state.callbacks if hasattr(each, "state_dict")]
            for owner in (state.scaler, *self._metrics.by_name.values(), *stateful):
                containers += attributes_of(owner)
            undo.append(functools.partial(self._feed.load_state_dict, self._feed.state_dict()))
            undo.append(functools.partial(set_random_state, random_state()))
        self._marks[state.step] = [*undo, Snapshot(containers).restore]

    def forget(self) -> None:
        """All steps so far were good."""
        self._marks.clear()

    def back_to(self, step: int) -> None:
        """Return to when `step` steps were complete, if another has begun since."""
        for undo in self._marks.get(step, ()):
            undo()
        self._state.step = step
        self.forget()
