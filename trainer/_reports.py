"""The files that mirror a run's history: JSON Lines, the picture, and TensorBoard's events.

Each is known for singe's own by its content or its name, and no other file is written over.
"""

from __future__ import annotations

import json
import math
import os
import time
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from singe._extras import needs
from singe.record._atomic import atomic_write

History = Mapping[str, Sequence[float]]


def tensorboard_writer() -> Any:
    """TensorBoard's own writer class."""
    try:
        from tensorboard.summary.writer.event_file_writer import EventFileWriter
    except ImportError as error:
        raise ImportError(f"tensorboard=True {needs('tensorboard')}") from error
    return EventFileWriter


class Reports:
    """They follow the checkpoints, and start again from one, so a kill leaves no gap or repeat."""

    def __init__(self, folder: Path, tensorboard: bool, resume: bool) -> None:
        self._lines = _Lines(folder / "metrics.jsonl")
        self._picture = _Picture(folder / "curves.png")
        self._events = _Events(folder / "tensorboard", tensorboard)
        self._epochs: dict[_Report, int] = {}  # that each has been given
        if resume and not tensorboard:  # the run's events stay, as none will take their place
            self._epochs[self._events] = 0

    def exist(self) -> bool:
        """Whether a run has left its figures here."""
        return self._lines.is_ours() and self._lines.path.stat().st_size > 0

    def require_free_names(self) -> None:
        for report in (self._lines, self._picture):
            if report.is_foreign():
                raise FileExistsError(
                    f"{report.path} is not a Learner's, which needs that name; move the file, "
                    "or choose another directory"
                )

    def update(self, history: History, epochs: int) -> None:
        """A report that fails is not worth a run, so it warns, and starts again the next time."""
        for report in (self._lines, self._picture, self._events):
            done = self._epochs.pop(report, None)
            try:
                if done is None:
                    report.clear()
                if new := range((done or 0) + 1, epochs + 1):
                    report.add(history, new)
                self._epochs[report] = epochs
            except Exception as error:
                warnings.warn(f"{report.path} is not kept up to date: {error}", stacklevel=1)

    def close(self) -> None:
        try:
            self._events.close()
        except Exception as error:
            warnings.warn(f"{self._events.path} is not complete: {error}", stacklevel=1)


class _Report:
    def __init__(self, path: Path) -> None:
        self.path = path

    def is_ours(self) -> bool:
        """Whether the file is there, and a Learner wrote it."""
        raise NotImplementedError

    def add(self, history: History, epochs: range) -> None:
        raise NotImplementedError

    def is_foreign(self) -> bool:
        return os.path.lexists(self.path) and not self.is_ours()

    def clear(self) -> None:
        self._require_ours()
        self.path.unlink(missing_ok=True)

    def _require_ours(self) -> None:
        if self.is_foreign():
            raise FileExistsError("it holds what no Learner wrote, so it is left alone")


class _Lines(_Report):
    def is_ours(self) -> bool:
        if not self.path.is_file():
            return False
        with open(self.path, "rb") as file:
            starts = ((line, b'{"epoch": %d, "train/loss": ' % n) for n, line in enumerate(file, 1))
            # A kill may have cut the last line short.
            return all(line[: len(start)] == start[: len(line)] for line, start in starts)

    def clear(self) -> None:
        self._require_ours()
        self.path.write_bytes(b"")

    def add(self, history: History, epochs: range) -> None:
        with open(self.path, "a") as file:
            for epoch in epochs:
                row = {k: v if math.isfinite(v) else None for k, v in _row(history, epoch).items()}
                file.write(json.dumps({"epoch": epoch, **row}) + "\n")


class _Picture(_Report):
    def is_ours(self) -> bool:
        from singe.trainer._curves import is_curves

        return is_curves(self.path)

    def add(self, history: History, epochs: range) -> None:
        from singe.trainer._curves import draw_curves

        self._require_ours()
        with atomic_write(self.path) as file:
            draw_curves(history, file)


class _Events(_Report):
    """A folder, which other writers may share."""

    _SUFFIX = ".singe-learner"

    def __init__(self, path: Path, is_on: bool) -> None:
        super().__init__(path)
        self._is_on = is_on
        self._writer: Any = None

    def clear(self) -> None:
        self.close()
        for stale in self.path.glob(f"events.out.tfevents.*{self._SUFFIX}"):
            stale.unlink()

    def add(self, history: History, epochs: range) -> None:
        if not self._is_on:
            return
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.plugins.scalar.summary_v2 import scalar_pb

        if self._writer is None:
            self._writer = tensorboard_writer()(str(self.path), filename_suffix=self._SUFFIX)
        for epoch in epochs:
            for name, value in _row(history, epoch).items():
                summary = scalar_pb(name, value)
                self._writer.add_event(Event(wall_time=time.time(), step=epoch, summary=summary))
        self._writer.flush()

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            writer.close()


def _row(history: History, epoch: int) -> dict[str, float]:
    return {name: values[epoch - 1] for name, values in history.items() if len(values) >= epoch}
