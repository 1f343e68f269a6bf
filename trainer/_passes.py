"""One pass over a loader: watching it without stalling the device, and evaluation."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator

import singe
from singe.data._seeding import random_state_kept
from singe.nn._modes import in_eval_mode
from singe.trainer._display import Display
from singe.trainer._feed import Feed
from singe.trainer._metrics.collection import MetricSet
from singe.trainer._parts import Parts
from singe.trainer._state import TrainingState

_POLL_SECONDS = 0.25


@contextlib.contextmanager
def watched(
    display: Display, title: str, feed: Feed, metrics: MetricSet
) -> Iterator[Callable[[], bool]]:
    """Gives a function to call after each step, which shows progress and says whether it did.

    Reading a figure waits for the device, so that is only now and then.
    """
    due = time.monotonic() + _POLL_SECONDS
    with display.progress(title, feed.done(), feed.length(), metrics) as show:

        def tick() -> bool:
            nonlocal due
            if is_due := time.monotonic() >= due:
                show(feed.done())
                due = time.monotonic() + _POLL_SECONDS
            return is_due

        yield tick


def evaluate(
    state: TrainingState,
    parts: Parts,
    title: str,
    feed: Feed,
    epoch: int | None,
    is_cut_short: Callable[[], bool] = lambda: False,
) -> dict[str, float] | None:
    """The figures of one pass, or None if it was cut short. Training is left as it was."""
    step, checked = parts.evaluation, 0

    def check() -> None:
        nonlocal checked
        if state.device.type != "cpu":
            singe.cuda.synchronize(state.device)
        first, checked = checked + 1, feed.done()
        if not step.metrics.loss.is_finite():
            where = f"one of the batches {first} to" if first < checked else "batch"
            raise FloatingPointError(
                f"the loss is not finite ({step.metrics.loss.compute()}) in {title}, at "
                f"{where} {checked}; look for NaN in the data"
            )

    step.metrics.reset()
    with (
        in_eval_mode(state.model),
        random_state_kept(),
        watched(parts.display, title, feed, step.metrics) as tick,
        contextlib.closing(feed.groups(epoch)) as groups,
    ):
        for (batch,) in groups:
            if is_cut_short():
                return None
            step(batch)
            if tick() or state.device.type == "cpu":
                check()
    check()
    return step.metrics.figures()
