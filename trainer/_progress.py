"""Where a run stands, and its way to and from the directory."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping

from singe import Tensor
from singe._ranks import world
from singe.trainer._callbacks import Calls
from singe.trainer._contents import Contents, Saved, savable_state
from singe.trainer._directory import RunDirectory, checkpoint_name
from singe.trainer._feed import Feed
from singe.trainer._monitor import Monitor
from singe.trainer._parts import Parts
from singe.trainer._reports import Reports
from singe.trainer._settings import Settings, differences, metric_settings, settings_of
from singe.trainer._state import TrainingState


class Progress:
    """Every rank makes the same calls, but only rank 0 touches the directory."""

    def __init__(
        self, state: TrainingState, parts: Parts, feeds: Mapping[str, Feed], monitor: Monitor
    ) -> None:
        self._state, self._parts, self._feeds, self._monitor = state, parts, feeds, monitor
        self._reports: Reports | None = None
        self._saved_as = checkpoint_name(0, 0)  # nothing is lost with a run that has not begun
        self.contents = Contents(state, parts.training.metrics)
        self.first_settings = self.settings()
        self.calls = Calls()
        self.best: str | None = None  # the name of its checkpoint
        self.validated: dict[str, Tensor] = {}  # weights that callbacks changed after validation
        self.is_replacing = False  # whether the first save will remove an earlier run

    def settings(self) -> Settings:
        with_data = self._parts.directory is not None or world().is_parallel
        loaders = {f"{name} loader": feed.settings(with_data) for name, feed in self._feeds.items()}
        metrics = self._monitor.metrics
        others = {
            "metrics": sorted(metrics),
            "metric": {name: metric_settings(metric) for name, metric in metrics.items()},
            "monitor": self._monitor.name,
        }
        return settings_of(self._state, loaders | others)

    def name(self) -> str:
        """That of this moment's checkpoint."""
        return checkpoint_name(self._state.step, self._state.epoch)

    def moment(self) -> str:
        epoch = self._state.epoch
        place = f"in epoch {epoch + 1}" if self._feeds["train"].batches else f"after epoch {epoch}"
        return f"{place}, at step {self._state.step}"

    def is_saved(self) -> bool:
        return self._saved_as == self.name()

    def open(self, stack: contextlib.ExitStack, resume: bool, overwrite: bool) -> None:
        """Hold the directory until `stack` closes, and take up its run or begin a new one."""
        state, directory, ranks = self._state, self._parts.directory, world()
        saved = None
        if directory:
            self._require_savable()
            open_run = functools.partial(self._open, directory, stack, resume, overwrite)
            saved, self.is_replacing = ranks.from_first("opening the run", open_run)
        if directory and saved:
            self._resume(directory, saved)
            ranks.from_first("resuming", lambda: directory.go_on_from(self.name(), self.best))
            self._report()
            self._parts.display.say(f"Resuming {directory.path} {self.moment()}")
        else:
            state.epoch, state.step, state.history = 0, 0, {}
            if state.averaging:
                state.averaging._follow(state.model)

    def save(self) -> None:
        if directory := self._parts.directory:
            self._parts.training.metrics.collect()
            world().from_first("saving", lambda: self._save(directory))
            self._saved_as, self.is_replacing = self.name(), False
            world().from_first("reporting", self._report)

    def _require_savable(self) -> None:
        """Before there is any work to lose. A metric or a callback can be left out instead."""
        loaders = {f"{name} loader": feed for name, feed in self._feeds.items()}
        parts = {"optimizer": self._state.optimizer, "scheduler": self._state.scheduler, **loaders}
        for name, part in parts.items():
            if part is not None:
                savable_state(f"the {name}", part)

    def _open(
        self, directory: RunDirectory, stack: contextlib.ExitStack, resume: bool, overwrite: bool
    ) -> tuple[Saved | None, bool]:
        stack.enter_context(directory.held())
        self._reports = reports = Reports(directory.path, self._state.tensorboard, resume)
        stack.callback(reports.close)
        if not (directory.has_checkpoints() or reports.exist()):
            reports.require_free_names()
            return None, False
        if resume:
            return directory.newest()[1], False
        if overwrite:
            return None, True
        raise FileExistsError(
            f"{directory.path} already holds a run: pass resume=True to continue it, "
            "overwrite=True to replace it, or choose another directory"
        )

    def _resume(self, directory: RunDirectory, saved: Saved) -> None:
        """A schedule or a callback moves settings, so those that the run itself made are fine."""
        first = saved["settings"]
        if not saved["epoch"]:  # nothing has been validated, so its data may have been mended
            now = self.first_settings
            first = first | {name: now[name] for name in now if name.startswith("valid loader")}
        moved = [saved["last_settings"], self._parts.settings_left or first]
        if found := differences(self.first_settings, first, *moved):
            raise ValueError(
                f"can't resume the run in {directory.path}, whose settings differ:\n{found}\n"
                "Put them back, or start a new run in another directory"
            )
        if self._state.averaging:
            self._state.averaging._follow(self._state.model)
        self.contents.restore(saved)
        for name, feed in reversed([*self._feeds.items()]):  # one loader may serve as both
            feed.load_state_dict(saved[f"{name}_loader"])
        self.first_settings, self.best = self.first_settings | first, saved["best"]
        self.calls.due, self.validated = saved.get("calls", []), saved.get("validated", {})
        self._saved_as = self.name()

    def _save(self, directory: RunDirectory) -> None:
        loaders = {f"{name}_loader": feed.state_dict() for name, feed in self._feeds.items()}
        saved = self.contents.capture() | loaders | {
            "settings": self.first_settings,
            "last_settings": self.settings(),
            "best": self.best,
            "calls": self.calls.due,
            "validated": self.validated,
        }  # fmt: skip
        if self.is_replacing:
            directory.replace_run(self.name(), saved, self.best)
        else:
            directory.save(self.name(), saved, self.best)

    def _report(self) -> None:
        if self._reports:
            self._reports.update(self._state.history, self._state.epoch)
        if failure := self.contents.failure:
            failure.add_note(f"All else is saved {self.moment()}.")
            raise failure
