"""Where a run stands, and its way to and from the directory."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping
from typing import NamedTuple

from singe import Tensor
from singe._ranks import world
from singe.trainer._callbacks import Calls
from singe.trainer._feed import Feed
from singe.trainer._model_state import extra_state_of
from singe.trainer._monitor import Monitor
from singe.trainer._parts import Parts
from singe.trainer._reporting.reports import Reports
from singe.trainer._saving.changes import adapt, can_be_changed
from singe.trainer._saving.checkpoint import Saved
from singe.trainer._saving.contents import Contents, optimizing_parts, require_savable
from singe.trainer._saving.directory import RunDirectory, checkpoint_name
from singe.trainer._saving.settings import (
    Settings,
    differences,
    listing,
    metric_settings,
    settings_of,
    summary_of,
)
from singe.trainer._state import TrainingState


class Opening(NamedTuple):
    """What `fit` is to do if the directory already holds a run."""

    resume: bool
    overwrite: bool
    allow_changes: bool


class Progress:
    """Every rank makes the same calls, but only rank 0 touches the directory."""

    def __init__(
        self,
        state: TrainingState,
        parts: Parts,
        feeds: Mapping[str, Feed],
        monitor: Monitor,
        reports: Reports,
    ) -> None:
        self._state, self._parts, self._feeds = state, parts, feeds
        self._monitor, self._reports = monitor, reports
        self._saved_at = (0, 0, 0)  # nothing is lost with a run that has not begun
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
        return self._saved_at == self._position()

    def open(self, stack: contextlib.ExitStack, opening: Opening) -> None:
        """Hold the directory until `stack` closes, and take up its run or begin a new one."""
        state, directory, ranks = self._state, self._parts.directory, world()
        saved = None
        if directory:
            self._require_savable()
            open_run = functools.partial(self._open, directory, stack, opening)
            saved, self.is_replacing = ranks.from_first("opening the run", open_run)
        if directory and saved:
            self._resume(directory, saved, opening.allow_changes)
            ranks.from_first("resuming", lambda: directory.go_on_from(self.name(), self.best))
            self._report()
            self._parts.display.say(f"Resuming {directory.path} {self.moment()}")
        else:
            state.epoch, state.step = 0, 0
            if state.averaging:
                state.averaging._follow(state.model)
        state.history = self._reports.log.history
        stack.enter_context(self._reports.running(summary_of(self.first_settings)))
        stack.callback(lambda: setattr(self._parts, "settings_left", self.settings()))

    def save(self) -> None:
        if directory := self._parts.directory:
            self._parts.training.metrics.collect()
            world().from_first("saving", lambda: self._save(directory))
            self._saved_at, self.is_replacing = self._position(), False
            world().from_first("reporting", self._report)

    def _position(self) -> tuple[int, int, int]:
        return self._state.step, self._state.epoch, self._reports.log.last_validated

    def _require_savable(self) -> None:
        """Before there is any work to lose. A metric or a callback can be left out instead."""
        loaders = {f"{name} loader": feed for name, feed in self._feeds.items()}
        for name, part in (optimizing_parts(self._state) | loaders).items():
            require_savable(f"the {name}", part.state_dict())
        require_savable("the model", extra_state_of(self._state.model))

    def _open(
        self, directory: RunDirectory, stack: contextlib.ExitStack, opening: Opening
    ) -> tuple[Saved | None, bool]:
        stack.enter_context(directory.held())
        files = self._reports.open_files(directory.path, opening.resume)
        if not (directory.has_checkpoints() or files.exist()):
            files.require_free_names()
            return None, False
        if opening.resume:
            return directory.newest()[1], False
        if opening.overwrite:
            files.are_anothers = True
            return None, True
        raise FileExistsError(
            f"{directory.path} already holds a run: pass resume=True to continue it, "
            "overwrite=True to replace it, or choose another directory"
        )

    def _resume(self, directory: RunDirectory, saved: Saved, allow_changes: bool) -> None:
        state, now, first = self._state, self.first_settings, saved["settings"]
        if not saved["log"]["epochs"]:  # nothing has been validated, so its data may be mended
            loaders = tuple(f"{name} loader" for name in self._feeds if name != "train")
            first = first | {name: now[name] for name in now if name.startswith(loaders)}
        # A schedule or a callback moves settings, so those that the run itself made are fine.
        left = self._parts.settings_left
        changes = differences(now, first, saved["last_settings"], left or first)
        if left and allow_changes:  # since this Learner's last `fit`, perhaps back to the first
            changes |= differences(now, left)
        if changes:
            self._require_allowed(directory, changes, first, allow_changes)
            self._parts.display.say(f"These settings have changed:\n{listing(changes)}")
            adapt(saved, changes.keys(), state, self._feeds, self._monitor.name)
            kept = (first.keys() & now.keys()) - changes.keys() if left else ()  # `now` has moved
            first = {name: first[name] for name in kept}
        self.contents.restore(saved)
        self._reports.load_state_dict(saved)
        for name, feed in reversed([*self._feeds.items()]):  # one loader may serve as both
            feed.load_state_dict(saved[f"{name}_loader"])
        self.first_settings, self.best = now | first, saved["best"]
        self._monitor.outdated, self._monitor.changed_at = saved["outdated"], saved["changed_at"]
        self.calls.due, self.validated = saved["calls"], saved["validated"]
        self._saved_at = self._position()

    def _require_allowed(
        self, directory: RunDirectory, changes: dict[str, str], first: Settings, is_allowed: bool
    ) -> None:
        now = self.first_settings
        fixed = {name: changes[name] for name in changes if not can_be_changed(name, first, now)}
        if fixed or not is_allowed:
            raise ValueError(
                f"can't resume the run in {directory.path}, whose settings differ:\n"
                f"{listing(fixed or changes)}\nPut them back, or "
                + ("" if fixed else "pass allow_changes=True to go on with these, or ")
                + "start a new run in another directory"
            )

    def _save(self, directory: RunDirectory) -> None:
        loaders = {f"{name}_loader": feed.state_dict() for name, feed in self._feeds.items()}
        saved = self.contents.capture() | self._reports.state_dict() | loaders | {
            "settings": self.first_settings,
            "last_settings": self.settings(),
            "best": self.best,
            "directions": self._monitor.directions,
            "outdated": self._monitor.outdated,
            "changed_at": self._monitor.changed_at,
            "calls": self.calls.due,
            "validated": self.validated,
        }  # fmt: skip
        if self.is_replacing:
            directory.replace_run(self.name(), saved, self.best)
        else:
            directory.save(self.name(), saved, self.best)

    def _report(self) -> None:
        self._reports.follow_checkpoint()
        if failure := self.contents.failure:
            failure.add_note(f"All else is saved {self.moment()}.")
            raise failure
