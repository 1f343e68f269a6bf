"""What a run shows: bars in a terminal or a notebook, and plain lines in a log file."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from singe._ranks import world
from singe.data._bars import can_show_bars, progress_bar
from singe.trainer._metrics.collection import MetricSet

_LOG_SECONDS = 30.0

Show = Callable[[int], None]


class Display:
    """Lines go to standard output, and a terminal's bars to standard error. Only rank 0 prints."""

    def __init__(self, is_on: bool) -> None:
        self._is_on = is_on and world().rank == 0

    def say(self, text: str) -> None:
        """For what the user must learn even with `progress=False`."""
        if world().rank == 0:
            print(text, flush=True)

    def progress(
        self, title: str, done: int, total: int | None, metrics: MetricSet
    ) -> contextlib.AbstractContextManager[Show]:
        """A block that gives a function to call now and then with the number of steps done."""
        if not self._is_on:
            return contextlib.nullcontext(lambda done: None)
        if can_show_bars():
            return _bar(title, done, total, metrics)
        return contextlib.nullcontext(_logger(title, total, metrics))

    def epoch(self, title: str, figures: Mapping[str, float], seconds: float) -> None:
        if self._is_on:
            self.say(f"{title}: {_listed(figures)} ({seconds:.2f} s)")

    def summary(self, history: Mapping[str, Sequence[float]], best: Mapping[str, int]) -> None:
        """A table of each metric's last value, its best, and the epoch of that."""
        if not (self._is_on and history):
            return
        rows = [("metric", "last", "best", "at epoch")]
        for name, values in history.items():
            epoch = best[name] or len(values)
            last, at_best = _formatted(values[-1]), _formatted(values[epoch - 1])
            rows.append((name, last, at_best, str(epoch)))
        self.say(f"\n{_table(rows)}\n")


@contextlib.contextmanager
def _bar(title: str, done: int, total: int | None, metrics: MetricSet) -> Iterator[Show]:
    at_every_call = {"mininterval": 0, "miniters": 1}
    with progress_bar(desc=title, initial=done, total=total, unit="step", **at_every_call) as bar:

        def advance(done: int) -> None:
            bar.set_postfix_str(_listed(metrics.compute(only_live=True)), refresh=False)
            bar.update(done - bar.n)

        yield advance


def _logger(title: str, total: int | None, metrics: MetricSet) -> Show:
    due = time.monotonic() + _LOG_SECONDS

    def log(done: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _LOG_SECONDS
            steps = f"{done}/{total}" if total else done
            print(f"{title}, step {steps}: {_listed(metrics.compute(only_live=True))}", flush=True)

    return log


def _table(rows: Sequence[Sequence[str]]) -> str:
    """Names to the left, figures to the right, and a rule under the first row."""
    name_width, *widths = (max(map(len, column)) for column in zip(*rows))
    header, *body = (
        "  ".join([name.ljust(name_width), *map(str.rjust, figures, widths)])
        for name, *figures in rows
    )
    return "\n".join([header, "-" * len(header), *body])


def _listed(figures: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {_formatted(value)}" for name, value in figures.items())


def _formatted(value: float) -> str:
    if abs(value) >= 1000:
        return f"{value:,.0f}" if abs(value) < 1e9 else f"{value:.3e}"
    return f"{value:.2e}" if 0 < abs(value) < 0.001 else f"{value:.4f}"
