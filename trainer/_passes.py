"""One pass over a loader: watching it without stalling the device, and evaluation."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import singe
from singe.data._seeding import random_state_kept
from singe.nn._modes import in_eval_mode
from singe.trainer._feed import Feed
from singe.trainer._metrics.collection import MetricSet

if TYPE_CHECKING:
    from singe.trainer._learner import Learner

_POLL_SECONDS = 0.25


class Watch:
    """Reading a figure waits for the device, so the loss and the bar are read only now and then."""

    def __init__(self, learner: Learner, title: str, feed: Feed, metrics: MetricSet) -> None:
        self._learner, self._title, self._feed, self._metrics = learner, title, feed, metrics
        self._checked = feed.done()  # the steps known to have had a finite loss
        self._is_reading_free = learner.device.type == "cpu"

    @contextlib.contextmanager
    def shown(self) -> Iterator[Callable[[], None]]:
        """Gives the function to call after each step."""
        feed, due = self._feed, time.monotonic() + _POLL_SECONDS
        display = self._learner._display
        with display.progress(self._title, feed.done(), feed.length(), self._metrics) as show:

            def tick() -> None:
                nonlocal due
                if time.monotonic() >= due:
                    self.check()
                    show(feed.done())
                    due = time.monotonic() + _POLL_SECONDS
                elif self._is_reading_free:
                    self.check()

            yield tick

    def check(self) -> None:
        """Wait for the device, and raise if any step so far went wrong."""
        if not self._is_reading_free:
            singe.cuda.synchronize(self._learner.device)
        first, last = self._checked + 1, self._feed.done()
        if not self._metrics.loss._is_finite():
            where = f"step {last}" if first >= last else f"one of the steps {first} to {last}"
            raise FloatingPointError(
                f"the loss is not finite ({self._metrics.loss.compute()}) in {self._title}, at "
                f"{where}; nothing since the last checkpoint is saved. Look for NaN in the data, "
                "lower the learning rate, or set clip_norm"
            )
        self._checked = last


def evaluate(
    learner: Learner,
    title: str,
    feed: Feed,
    epoch: int | None,
    is_cut_short: Callable[[], bool] = lambda: False,
) -> dict[str, float] | None:
    """The figures of one pass, or None if it was cut short. Training is left as it was."""
    step = learner._evaluation
    step.metrics.reset()
    watch = Watch(learner, title, feed, step.metrics)
    with in_eval_mode(learner.model), random_state_kept(), watch.shown() as tick:
        for (batch,) in feed.groups(epoch):
            if is_cut_short():
                return None
            step(batch)
            tick()
    watch.check()
    return step.metrics.figures()
