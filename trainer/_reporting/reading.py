"""A run's figures and settings from its directory alone, also while it trains."""

from __future__ import annotations

import contextlib
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from singe.record import RecordError
from singe.trainer._log import Log, add_row
from singe.trainer._monitor import Standing, standings
from singe.trainer._reporting.files import METRICS_FILE, STEPS_FILE
from singe.trainer._reporting.panels import panels_of
from singe.trainer._reporting.status import STATUS_FILE, Activity, Status
from singe.trainer._saving import checkpoint
from singe.trainer._saving.directory import checkpoints_in
from singe.trainer._saving.settings import summary_of


class StoredRun(NamedTuple):
    """Without a checkpoint there are no settings, and only a loss has a best."""

    folder: Path
    log: Log
    step: int
    settings: dict[str, Any]
    standings: list[Standing]

    def status(self, title: str) -> Status:
        panels = panels_of(self.log.steps, self.log.validations())
        return Status(
            str(self.folder), Activity(title), self.step, None, {}, self.standings, panels
        )


def is_run(folder: Path) -> bool:
    has_files = any((folder / name).is_file() for name in (METRICS_FILE, STEPS_FILE, STATUS_FILE))
    return has_files or bool(checkpoints_in(folder / "checkpoints"))


def read_run(folder: Path) -> StoredRun:
    if not is_run(folder):
        cause = "holds no run" if folder.is_dir() else "is not a folder"
        raise FileNotFoundError(f"{folder} {cause}; give the `directory` of a Learner")
    log, saved = Log(), _newest_outline(folder)
    if saved:
        log.load_state_dict(saved["log"] | {"steps": {}})
    else:
        for row in _rows(folder / METRICS_FILE, "epoch"):
            epoch = int(row.pop("epoch"))
            log.add_validation(int(row.pop("step", epoch)), epoch, row)
    for row in _rows(folder / STEPS_FILE, "step", "loss"):  # which is ahead of the checkpoint
        add_row(log.steps, int(row.pop("step")), row)
    losses = {name: False for name in log.history if name.endswith("/loss")}
    found = standings(
        log.validations(), losses | saved.get("directions", {}), saved.get("outdated", 0)
    )
    step = max(saved.get("step", 0), log.last_logged, log.last_validated)
    return StoredRun(folder, log, step, summary_of(saved.get("settings", {})), found)


def _newest_outline(folder: Path) -> dict[str, Any]:
    for path in checkpoints_in(folder / "checkpoints"):
        # The run may just have removed it.
        with contextlib.suppress(RecordError, FileNotFoundError):
            return checkpoint.outline(path)
    return {}


def _rows(path: Path, *needed: str) -> Iterator[dict[str, float]]:
    """A last line that is still being written is passed over."""
    *lines, _ = path.read_bytes().split(b"\n") if path.is_file() else [b""]
    for number, line in enumerate(lines, 1):
        try:
            row = json.loads(line)
            yield {
                name: math.nan if row[name] is None else float(row[name])
                for name in (*needed, *row)
            }
        except (ValueError, TypeError, KeyError):
            raise ValueError(f"line {number} of {path} is not one that a Learner wrote") from None
