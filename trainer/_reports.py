"""The files that mirror a run's history: JSON Lines, the picture, and TensorBoard's events."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from singe._extras import needs
from singe.record._atomic import atomic_write
from singe.trainer._directory import METRICS_FILE

History = Mapping[str, Sequence[float]]


def tensorboard_writer() -> Any:
    """TensorBoard's own writer class."""
    try:
        from tensorboard.summary import Writer
    except ImportError as error:
        raise ImportError(f"tensorboard=True {needs('tensorboard')}") from error
    return Writer


class Reports:
    """They start again from the checkpoint's history, so a kill leaves no gap and no repeat."""

    def __init__(self, folder: Path, tensorboard: bool) -> None:
        self._lines, self._picture = folder / METRICS_FILE, folder / "curves.png"
        self._events = folder / "tensorboard"
        self._has_events = tensorboard
        self._writer: Any = None

    def start(self, history: History, epochs: int) -> None:
        for stale in (*self._events.glob("events.out.tfevents.*"), self._picture):
            stale.unlink(missing_ok=True)
        if self._has_events:
            self._writer = tensorboard_writer()(str(self._events))
        with atomic_write(self._lines) as file:
            file.writelines(_line(history, epoch) for epoch in range(1, epochs + 1))
        if epochs:
            self._show(history, range(1, epochs + 1))

    def add(self, history: History, epoch: int) -> None:
        with open(self._lines, "ab") as file:
            file.write(_line(history, epoch))
        self._show(history, [epoch])

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()

    def _show(self, history: History, epochs: Sequence[int]) -> None:
        from singe.trainer._curves import draw_curves

        with atomic_write(self._picture) as file:
            draw_curves(history, file)
        if self._writer is not None:
            for epoch in epochs:
                for name, value in _row(history, epoch).items():
                    self._writer.add_scalar(name, value, epoch)
            self._writer.flush()


def _row(history: History, epoch: int) -> dict[str, float]:
    return {name: values[epoch - 1] for name, values in history.items() if len(values) >= epoch}


def _line(history: History, epoch: int) -> bytes:
    row = {name: v if math.isfinite(v) else None for name, v in _row(history, epoch).items()}
    return json.dumps({"epoch": epoch, **row}).encode() + b"\n"
