"""A run's folder: its lock, and which checkpoints it keeps."""

from __future__ import annotations

import contextlib
import os
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from singe.record import RecordError
from singe.trainer import _checkpoint

METRICS_FILE = "metrics.jsonl"
_START_AGAIN = "fit(..., overwrite=True) starts a new run there"
_CHECKPOINT = re.compile(r"step-(\d+)-epoch-(\d+)\.safetensors")
_locks: set[IO[bytes]] = set()


def _forget_locks() -> None:
    """A loader's worker may outlive a killed run, and must not keep its folder locked."""
    while _locks:
        _locks.pop().close()


os.register_at_fork(after_in_child=_forget_locks)


def checkpoint_name(step: int, epoch: int) -> str:
    """The file for the moment when that many steps and epochs are complete."""
    return f"step-{step:08d}-epoch-{epoch:04d}.safetensors"


class RunDirectory:
    def __init__(self, path: Path, device: str) -> None:
        self.path = path.absolute()
        self.folder = self.path / "checkpoints"
        self._device = device
        self._needed: set[str | None] = set()  # the newest checkpoint, and the best as of then

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder against other Learners. The system lets go when the process dies."""
        import fcntl

        self.path.mkdir(parents=True, exist_ok=True)
        with open(self.path / ".lock", "ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise RuntimeError(
                    f"{self.path} is in use by another Learner; wait for it to end, "
                    "or choose another directory"
                ) from None
            _locks.add(file)
            try:
                for unfinished in self.folder.glob(".step-*.tmp"):
                    unfinished.unlink()
                yield
            finally:
                _locks.discard(file)

    def holds_run(self) -> bool:
        lines = self.path / METRICS_FILE
        return bool(self.checkpoints() or (lines.is_file() and lines.stat().st_size))

    def checkpoints(self) -> list[Path]:
        """Newest first."""
        matches = filter(None, (_CHECKPOINT.fullmatch(each.name) for each in self.folder.glob("*")))
        by_age = sorted(matches, key=lambda match: (int(match[1]), int(match[2])), reverse=True)
        return [self.folder / match[0] for match in by_age]

    def read(self, path: Path) -> dict[str, Any]:
        return _checkpoint.read(path, self._device)

    def newest(self) -> tuple[Path, dict[str, Any]]:
        """The newest checkpoint that is sound, with a warning for each that is not."""
        faults: list[str] = []
        for path in self.checkpoints():
            try:
                state = self.read(path)
            except RecordError as error:
                is_damage = not isinstance(error.__cause__, OSError | MemoryError)
                if isinstance(error, _checkpoint.NewerCheckpointError) or not is_damage:
                    raise
                faults.append(str(error))
            else:
                for fault in faults:
                    warnings.warn(f"{fault}; falling back to {path.name}", stacklevel=2)
                return path, state
        if not faults:
            raise FileNotFoundError(f"{self.folder} holds no checkpoint; {_START_AGAIN}")
        raise RecordError(
            "\n".join([f"every checkpoint in {self.path} is damaged; {_START_AGAIN}", *faults])
        )

    def go_on_from(self, path: Path, best: str | None) -> None:
        """Set aside the damaged checkpoints that are newer than `path`."""
        checkpoints = self.checkpoints()
        for damaged in checkpoints[: checkpoints.index(path)]:
            damaged.replace(damaged.with_suffix(".damaged"))
        self._needed = {path.name, best}

    def clear(self) -> None:
        """Remove the run's checkpoints, oldest first so that a kill leaves a run that resumes."""
        for path in reversed(self.checkpoints()):
            path.unlink()
        self._needed = set()

    def save(self, name: str, state: Mapping[str, Any], best: str | None) -> None:
        """Write a checkpoint. Keep it, the one before it, and the best that each of them names."""
        try:
            _checkpoint.write(self.folder / name, state)
        except OSError as error:
            error.add_note(f"Saving {self.folder / name} failed. Earlier checkpoints are intact.")
            raise
        if name in self._needed:  # the same moment again: the one before it must stay
            return
        kept, self._needed = self._needed | {name, best}, {name, best}
        for path in self.checkpoints():
            if path.name not in kept:
                path.unlink()
