"""What a run shows: bars in a terminal or a notebook, and plain lines in a log file."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from singe._ranks import world
from singe.trainer._metrics.collection import MetricSet

_LOG_SECONDS = 30.0


def formatted(value: float) -> str:
    if abs(value) >= 1000:
        return f"{value:,.0f}" if abs(value) < 1e9 else f"{value:.3e}"
    return f"{value:.2e}" if 0 < abs(value) < 0.001 else f"{value:.4f}"


def _listed(figures: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {formatted(value)}" for name, value in figures.items())


class Display:
    """Lines go to standard output, and bars to standard error. Only rank 0 shows any."""

    def __init__(self, is_on: bool) -> None:
        self._is_on = is_on and world().rank == 0

    def say(self, text: str) -> None:
        """For what the user must learn even with `progress=False`."""
        if world().rank == 0:
            print(text, flush=True)

    @contextlib.contextmanager
    def progress(
        self, title: str, done: int, total: int | None, metrics: MetricSet
    ) -> Iterator[Callable[[int], None]]:
        """Gives a function to call now and then with the number of steps done."""
        if not self._is_on:
            yield lambda done: None
        elif sys.stderr.isatty() or "ipykernel" in sys.modules:
            from tqdm.auto import tqdm

            options = {"leave": False, "dynamic_ncols": True, "mininterval": 0, "miniters": 1}
            with tqdm(desc=title, initial=done, total=total, unit="step", **options) as bar:

                def advance(done: int) -> None:
                    bar.set_postfix_str(_listed(metrics.compute(only_live=True)), refresh=False)
                    bar.update(done - bar.n)

                yield advance
        else:
            due = time.monotonic() + _LOG_SECONDS

            def log(done: int) -> None:
                nonlocal due
                if time.monotonic() >= due:
                    due = time.monotonic() + _LOG_SECONDS
                    figures = _listed(metrics.compute(only_live=True))
                    self.say(f"{title}, step {done}{f'/{total}' if total else ''}: {figures}")

            yield log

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
            rows.append((name, formatted(values[-1]), formatted(values[epoch - 1]), str(epoch)))
        first, *widths = (max(map(len, column)) for column in zip(*rows))
        lines = [
            "  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in rows
        ]
        self.say("\n".join(["", lines[0], "-" * len(lines[0]), *lines[1:], ""]))
