"""One call of `fit`: where it starts, its epochs, and when it saves."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import singe
from singe._ranks import world
from singe.trainer import _state
from singe.trainer._directory import checkpoint_name
from singe.trainer._early_stopping import best_epoch
from singe.trainer._feed import Feed
from singe.trainer._interrupts import Interrupts
from singe.trainer._parallel.ranks import (
    require_alike,
    share_random_state,
    share_tensors,
    share_trained,
)
from singe.trainer._passes import Watch, evaluate
from singe.trainer._reports import Reports
from singe.trainer._settings import Settings, differences, settings_of

if TYPE_CHECKING:
    from singe.trainer._learner import Learner


class Run:
    """Every rank takes the same path through it, but only rank 0 touches the directory."""

    def __init__(self, learner: Learner, train: Iterable[Any], valid: Iterable[Any] | None) -> None:
        self.learner, self.ranks = learner, world()
        self.train = learner._feed(train, learner.accumulate)
        self.valid = None if valid is None else learner._feed(valid)
        self.directory = learner._directory
        self.interrupts = Interrupts()
        self.best: str | None = None  # the name of its checkpoint

        measured = {"train": learner._training.metrics}
        if self.valid:
            measured["valid"] = learner._evaluation.metrics
        self.higher_is_better = {
            f"{split}/{name}": bool(metric.higher_is_better)
            for split, metrics in measured.items()
            for name, metric in metrics.by_name.items()
        }
        self.monitor = "valid/loss" if self.valid else "train/loss"  # decides which epoch is best
        if learner.early_stopping:
            self.monitor = learner.early_stopping.monitor
            self._require("EarlyStopping", self.monitor)
        if learner._follows_plateau():
            self._require("ReduceLROnPlateau", "valid/loss")
        self.first_settings = self.settings()

    def _require(self, follower: str, name: str) -> None:
        if name not in self.higher_is_better:
            raise ValueError(
                f"{follower} follows {name!r}, but this run has only {[*self.higher_is_better]}"
                + ("" if self.valid else "; pass fit a validation loader")
            )

    def settings(self) -> Settings:
        parts = {
            "train loader": self.train.settings(),
            "valid loader": self.valid and self.valid.settings(),
            "metrics": sorted(self.higher_is_better),
            "monitor": self.monitor,
        }
        return settings_of(self.learner, parts)

    def fit(self, epochs: int, resume: bool, overwrite: bool) -> None:
        learner, reports = self.learner, None
        with contextlib.ExitStack() as stack:
            self._begin(stack, resume, overwrite)
            stack.callback(self._note_how_it_was_left)
            if self.directory and self.ranks.rank == 0:
                reports = Reports(self.directory.path, learner.tensorboard)
                stack.callback(reports.close)
                reports.start(learner.history, learner.epoch)
            with self.interrupts, singe.enable_grad():
                while learner.epoch < epochs and not self._has_stalled():
                    if self._must_pause() or not self._epoch(epochs):
                        self._pause()
                        break
                    if reports:
                        reports.add(learner.history, learner.epoch)
        best = {name: self._best_epoch(name) for name in self.higher_is_better}
        figures = {name: learner.history[name] for name in best if name in learner.history}
        learner._display.summary(figures, best)

    # Starting

    def _begin(self, stack: contextlib.ExitStack, resume: bool, overwrite: bool) -> None:
        learner, directory = self.learner, self.directory
        if self.ranks.is_parallel:
            require_alike(self.first_settings)
            share_tensors(_state.weights(learner))
            share_random_state()
        if learner.averaging is not None:
            learner.averaging._follow(learner.model)
        if directory:
            open_run = functools.partial(directory.open, stack, resume, overwrite)
            if saved := self.ranks.from_first("opening the run", open_run):
                path, state = saved
                self._resume(state)
                self.ranks.from_first("resuming", lambda: directory.go_on_from(path, self.best))
                return
        learner.epoch, learner.step, learner.history = 0, 0, {}

    def _resume(self, state: dict[str, Any]) -> None:
        """A schedule or a callback moves settings, so those that the run itself made are fine."""
        learner = self.learner
        moved = [state["last_settings"], learner._settings_left or state["settings"]]
        if found := differences(self.first_settings, state["settings"], *moved):
            raise ValueError(
                f"can't resume the run in {learner.directory}, whose settings differ:\n{found}\n"
                "Put them back, or start a new run in another directory"
            )
        _state.restore(learner, state)
        if self.valid:
            self.valid.load_state_dict(state["valid_loader"])
        self.train.load_state_dict(state["train_loader"])
        self.first_settings, self.best = state["settings"], state["best"]
        learner._display.say(f"Resuming {learner.directory} {self._moment()}")

    def _note_how_it_was_left(self) -> None:
        self.learner._settings_left = self.settings()

    # Epochs

    def _epoch(self, epochs: int) -> bool:
        """Train, validate and save. Gives False if it had to pause on the way."""
        learner, start = self.learner, time.perf_counter()
        title = f"epoch {learner.epoch + 1}/{epochs}"
        if not self._train(title):
            return False
        figures = {f"train/{name}": value for name, value in learner.running_metrics().items()}
        if self.valid:
            if (validated := self._validate(self.valid, f"validation of {title}")) is None:
                return False
            figures |= {f"valid/{name}": value for name, value in validated.items()}

        learner.epoch += 1
        self.train.rewind()
        for name, value in figures.items():
            learner.history.setdefault(name, []).append(value)
        if learner._follows_plateau():
            learner.scheduler.step(figures["valid/loss"])
        elif learner.scheduler_interval == "epoch":
            learner.scheduler.step()
        if self._best_epoch(self.monitor) == learner.epoch:
            self.best = checkpoint_name(learner.step, learner.epoch)
        for hook in self._hooks("on_epoch_end"):
            hook(learner)
        self._save()
        learner._display.epoch(title, figures, time.perf_counter() - start)
        return True

    def _train(self, title: str) -> bool:
        """The rest of the epoch's steps. Gives False if it has to pause."""
        learner, step = self.learner, self.learner._training
        if not self.train.batches:
            step.metrics.reset()
        step.prepare()
        hooks, every = self._hooks("on_step_end"), learner.checkpoint_every
        watch = Watch(learner, title, self.train, step.metrics)
        groups = self.train.groups(learner.epoch)
        with watch.shown() as tick, contextlib.closing(groups):
            while not self._must_pause() and (group := next(groups, None)):
                step(group)
                learner.step += 1
                tick()
                if learner.scheduler_interval == "step":
                    learner.scheduler.step()
                for hook in hooks:
                    hook(learner)
                if every and learner.step % every == 0:
                    watch.check()
                    self._save()
        watch.check()
        share_trained(learner.model)
        return not self._must_pause()

    def _validate(self, feed: Feed, title: str) -> dict[str, float] | None:
        """Gives None if it had to pause; the resumed run then validates from the start."""
        learner, start = self.learner, feed.state_dict()
        with contextlib.ExitStack() as stack:
            if learner.averaging:
                stack.enter_context(learner.averaging._applied())
                share_trained(learner.model)
            figures = evaluate(learner, title, feed, learner.epoch, self._must_pause)
        if figures is None:
            feed.load_state_dict(start)
        feed.rewind()
        return figures

    def _hooks(self, name: str) -> list[Any]:
        return [getattr(each, name) for each in self.learner.callbacks if hasattr(each, name)]

    def _best_epoch(self, name: str) -> int:
        return best_epoch(self.learner.history.get(name, []), self.higher_is_better[name])

    # Stopping and saving

    def _has_stalled(self) -> bool:
        stopping, values = self.learner.early_stopping, self.learner.history.get(self.monitor, [])
        if not (stopping and stopping._is_due(values, self.higher_is_better[self.monitor])):
            return False
        self.learner._display.say(
            f"Stopping early after epoch {len(values)}: "
            f"{self.monitor} was best in epoch {self._best_epoch(self.monitor)}"
        )
        return True

    def _must_pause(self) -> bool:
        interrupts, learner = self.interrupts, self.learner
        if not self.ranks.is_parallel:
            return interrupts.pending is not None or learner._is_stopping
        # A signal reaches each rank at a moment of its own, so they ask each other.
        own = (interrupts.pending, learner._is_stopping)
        signals, stops = zip(*self.ranks.gather(f"at step {learner.step}", own))
        interrupts.relayed = next(filter(None, signals), None)
        return any(signals) or any(stops)

    def _pause(self) -> None:
        self._save()
        saved = f"; resume=True continues {self.learner.directory}" if self.directory else ""
        self.learner._display.say(f"Stopped {self._moment()}{saved}")

    def _moment(self) -> str:
        epoch, step = self.learner.epoch, self.learner.step
        place = f"in epoch {epoch + 1}" if self.train.batches else f"after epoch {epoch}"
        return f"{place}, at step {step}"

    def _save(self) -> None:
        if directory := self.directory:
            self.learner._training.metrics.collect()
            name = checkpoint_name(self.learner.step, self.learner.epoch)
            self.ranks.from_first("saving", lambda: directory.save(name, self._state(), self.best))

    def _state(self) -> dict[str, Any]:
        return _state.capture(self.learner) | {
            "train_loader": self.train.state_dict(),
            "valid_loader": self.valid and self.valid.state_dict(),
            "settings": self.first_settings,
            "last_settings": self.settings(),
            "best": self.best,
        }
