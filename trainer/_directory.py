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
    """Only rank 0 calls its methods."""

    def __init__(self, path: Path, device: str) -> None:
        self.path = path.absolute()
        self.folder = self.path / "checkpoints"
        self._device = device
        self._needed: set[str | None] = set()  # the newest checkpoint, and the best as of then

    def open(
        self, stack: contextlib.ExitStack, resume: bool, overwrite: bool
    ) -> tuple[Path, dict[str, Any]] | None:
        """Lock it until `stack` closes. Give the checkpoint to resume from, or else clear it."""
        stack.enter_context(self._locked())
        if self._holds_run():
            if resume:
                return self.newest()
            if not overwrite:
                raise FileExistsError(
                    f"{self.path} already holds a run: pass resume=True to continue it, "
                    "overwrite=True to replace it, or choose another directory"
                )
        self._clear()
        return None

    def newest(self) -> tuple[Path, dict[str, Any]]:
        """The newest checkpoint that is sound, with a warning for each that is not."""
        faults: list[str] = []
        for path in self._checkpoints():
            try:
                state = _checkpoint.read(path, self._device)
            except RecordError as error:
                if not _is_damage(error):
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

    def best(self) -> dict[str, Any]:
        """The checkpoint that the newest one names as the best."""
        path, state = self.newest()
        if state["best"] is None:
            raise FileNotFoundError(f"no epoch in {self.path} is best yet; load 'last'")
        if state["best"] == path.name:
            return state
        return _checkpoint.read(self.folder / state["best"], self._device)

    def go_on_from(self, path: Path, best: str | None) -> None:
        """Set aside the damaged checkpoints that are newer than `path`."""
        checkpoints = self._checkpoints()
        for damaged in checkpoints[: checkpoints.index(path)]:
            damaged.replace(damaged.with_suffix(".damaged"))
        self._needed = {path.name, best}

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
        for path in self._checkpoints():
            if path.name not in kept:
                path.unlink()

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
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

    def _holds_run(self) -> bool:
        lines = self.path / METRICS_FILE
        return bool(self._checkpoints() or (lines.is_file() and lines.stat().st_size))

    def _checkpoints(self) -> list[Path]:
        """Newest first."""
        matches = filter(None, (_CHECKPOINT.fullmatch(each.name) for each in self.folder.glob("*")))
        by_age = sorted(matches, key=lambda match: (int(match[1]), int(match[2])), reverse=True)
        return [self.folder / match[0] for match in by_age]

    def _clear(self) -> None:
        """Remove the run's checkpoints, oldest first so that a kill leaves a run that resumes."""
        for path in reversed(self._checkpoints()):
            path.unlink()
        self._needed = set()


def _is_damage(error: RecordError) -> bool:
    """Whether the fault is in the file, and not in this release or this machine."""
    is_machines = isinstance(error.__cause__, OSError | MemoryError)
    return not (is_machines or isinstance(error, _checkpoint.NewerCheckpointError))
