"""Where a step's time goes, kernel by kernel."""

from __future__ import annotations

import itertools
import json
import os
from collections import defaultdict
from pathlib import Path
from typing import Self

from singe._engine.modes import modes
from singe._planner import timing
from singe._planner.timing import Event

__all__ = ["Event", "profile"]
__dir__ = __all__.copy  # so that dir() leaves out imports and helpers


class profile:
    """A block in which every kernel is timed: on a GPU all of them, on the CPU those of jit.

    Results are the same as without it, but a GPU runs launch by launch, which adds a few
    microseconds to each time. `events` has them in order; printing the profile gives `table()`.
    """

    def __init__(self) -> None:
        self.events: list[Event] = []

    def __enter__(self) -> Self:
        if timing.events is not None:
            raise RuntimeError("a profile is already being taken; end that one first")
        modes.recorder.flush()
        timing.events = self.events
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            modes.recorder.flush()
        finally:
            timing.events = None

    def table(self, row_limit: int = 25) -> str:
        """Kernels by total time, each with the bandwidth or the arithmetic rate that it reached."""
        groups = defaultdict(list)
        for event in self.events:
            groups[event.name].append(event)
        totals = {name: sum(event.seconds for event in group) for name, group in groups.items()}
        whole = sum(totals.values())
        lines = [f"{'ms':>9} {'share':>6} {'calls':>6} {'rate':>15}  kernel"]
        for name in sorted(totals, key=totals.__getitem__, reverse=True)[:row_limit]:
            group, seconds = groups[name], totals[name] or 1e-9
            times = f"{seconds * 1e3:9.3f} {seconds / whole:6.1%} {len(group):6}"
            lines.append(f"{times} {_rate(group, seconds):>15}  {name}")
        lines.append(f"{whole * 1e3:9.3f} {'':6} {len(self.events):6} {'':15}  in all")
        return "\n".join(lines)

    __str__ = table

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the kernels end to end, for chrome://tracing or Perfetto."""
        starts = itertools.accumulate((event.seconds for event in self.events), initial=0.0)
        trace = [
            {
                "name": event.name, "ph": "X", "pid": event.device, "tid": 0, "ts": start * 1e6,
                "dur": event.seconds * 1e6, "args": {"bytes": event.nbytes, "flops": event.flops},
            }
            for event, start in zip(self.events, starts)
        ]  # fmt: skip
        Path(path).write_text(json.dumps({"traceEvents": trace}), encoding="utf-8")


def _rate(events: list[Event], seconds: float) -> str:
    if flops := sum(event.flops for event in events):
        return f"{flops / seconds / 1e12:.2f} TFLOP/s"
    return f"{sum(event.nbytes for event in events) / seconds / 1e9:.0f} GB/s"
