"""One call of `fit`: its epochs and steps, and what it does when it is stopped or fails."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Iterable, Iterator
from typing import Any

import singe
from singe._ranks import world
from singe.trainer._feed import Feed
from singe.trainer._guard import Fault
from singe.trainer._interrupts import Interrupts
from singe.trainer._monitor import Monitor
from singe.trainer._parallel.ranks import (
    require_alike,
    share_random_state,
    share_tensors,
    share_trained,
)
from singe.trainer._parts import Parts
from singe.trainer._passes import evaluate, watched
from singe.trainer._progress import Progress
from singe.trainer._rollback import Rollback
from singe.trainer._snapshots import TensorSnapshot
from singe.trainer._state import TrainingState, follows_plateau, weights


class Run:
    """Every rank takes the same path through it."""

    def __init__(
        self, state: TrainingState, parts: Parts, train: Iterable[Any], valid: Iterable[Any] | None
    ) -> None:
        self.state, self.parts, self.ranks = state, parts, world()
        self.train = parts.feed(train, state.accumulate)
        self.valid = None if valid is None else parts.feed(valid)
        feeds, measured = {"train": self.train}, {"train": parts.training.metrics}
        if self.valid:
            feeds["valid"], measured["valid"] = self.valid, parts.evaluation.metrics
        self.monitor = Monitor(state, measured)
        self.progress = Progress(state, parts, feeds, self.monitor)
        self.rollback = Rollback(state, self.train, measured["train"], bool(parts.directory))
        self.interrupts = Interrupts()
        self._has_fault = False  # whether this rank has seen the guard tripped
        self._is_whole = True  # whether the state is that after some step

    def fit(self, epochs: int, resume: bool, overwrite: bool) -> None:
        state, monitor = self.state, self.monitor
        with contextlib.ExitStack() as stack:
            with self.ranks.together():
                self._begin(stack, resume, overwrite)
            stack.callback(self._leave)
            with self.interrupts, singe.enable_grad():
                try:
                    with self.ranks.together():
                        self._epochs(epochs)
                except BaseException as error:
                    self._salvage(error)
                    raise
                if state.averaging:  # the validation figures are those of the average
                    state.averaging._apply()
                    share_trained(state.model)
        best = {name: monitor.best_epoch(name) for name in monitor.metrics}
        figures = {name: state.history[name] for name in best if name in state.history}
        self.parts.display.summary(figures, best)

    def _begin(self, stack: contextlib.ExitStack, resume: bool, overwrite: bool) -> None:
        state = self.state
        if self.ranks.is_parallel:
            require_alike(self.progress.first_settings)
            share_tensors(weights(state))
            share_random_state()
        self.progress.open(stack, resume, overwrite)

    def _leave(self) -> None:
        self.parts.settings_left = self.progress.settings()

    # Epochs

    def _epochs(self, epochs: int) -> None:
        if self.progress.calls.due:
            self._call_back()
            self.progress.save()
        while self.state.epoch < epochs and not self._has_stalled():
            if self._must_pause() or not self._epoch(f"epoch {self.state.epoch + 1}/{epochs}"):
                self._pause()
                break
        if not self.parts.directory:  # else saving has seen to it
            self.progress.contents.require_finite()

    def _epoch(self, title: str) -> bool:
        """Train, validate and save. Gives False if it had to pause on the way."""
        start = time.perf_counter()
        if not self._train(title):
            return False
        if self.ranks.is_parallel and not self.progress.is_saved():
            self.progress.save()  # what fails on one rank alone ends the job with no time to save
        trained = self.parts.training.metrics.figures()
        figures = {f"train/{name}": value for name, value in trained.items()}
        if self.valid:
            if (validated := self._validate(self.valid, f"validation of {title}")) is None:
                return False
            figures |= {f"valid/{name}": value for name, value in validated.items()}
        self._end_epoch(figures)
        self.parts.display.epoch(title, figures, time.perf_counter() - start)
        return True

    def _validate(self, feed: Feed, title: str) -> dict[str, float] | None:
        """Gives None if it had to pause. Then, or after an error, a resumed run starts it again."""
        state, start, figures = self.state, feed.state_dict(), None
        try:
            with _averaged(state):
                figures = evaluate(state, self.parts, title, feed, state.epoch, self._must_pause)
        finally:
            if figures is None:
                feed.load_state_dict(start)
            feed.rewind()
        return figures

    def _end_epoch(self, figures: dict[str, float]) -> None:
        state, progress = self.state, self.progress
        state.epoch += 1
        self.train.rewind()
        for name, value in figures.items():
            state.history.setdefault(name, []).append(value)
        if self.monitor.best_epoch() == state.epoch:
            progress.best = progress.name()
        progress.calls.announce("on_epoch_end", state.callbacks)
        if follows_plateau(state):
            state.scheduler.step(figures["valid/loss"])
        elif state.scheduler_interval == "epoch":
            state.scheduler.step()
        self._call_back()
        progress.save()

    def _call_back(self) -> None:
        """Make the calls that are due. The best checkpoint keeps the weights as validated."""
        state, progress = self.state, self.progress
        is_best = self.parts.directory and progress.calls.due and progress.best == progress.name()
        named = weights(state) if is_best else {}
        before = TensorSnapshot(named.values())
        try:
            progress.calls.make(state.callbacks, state)
        finally:
            if written := before.written():
                changed = {name: written[each] for name, each in named.items() if each in written}
                progress.validated = changed | progress.validated

    # Steps

    def _train(self, title: str) -> bool:
        """The rest of the epoch's steps. Gives False if it has to pause."""
        step = self.parts.training
        if not self.train.batches:
            step.metrics.reset()
            self.state.model.train()
        step.prepare()
        self.progress.validated = {}
        try:
            self._steps(title)
        except BaseException as error:
            if fault := self._take_back(error):
                raise self._explained(fault, title) from error
            raise
        if fault := self._take_back(None):
            raise self._explained(fault, title)
        share_trained(self.state.model)
        return not self._must_pause()

    def _steps(self, title: str) -> None:
        """Until the loader ends, the run has to pause, or the guard is found tripped."""
        state, step, every = self.state, self.parts.training, self.state.checkpoint_every
        watch = watched(self.parts.display, title, self.train, step.metrics)
        with watch as tick, contextlib.closing(self.train.groups(state.epoch)) as groups:
            while not self._must_pause():
                self.rollback.mark(step.buffers)
                if not (group := next(groups, None)):
                    return
                step(group)
                if not (step.runs_ahead or self._is_sound()):
                    return
                self._end_step()
                if every and state.step % every == 0 and self._is_sound():
                    self.progress.save()
                if tick():
                    self._is_sound()  # the ranks look at moments of their own, and then confer

    def _end_step(self) -> None:
        state = self.state
        state.step += 1
        self.progress.calls.announce("on_step_end", state.callbacks)
        if state.scheduler_interval == "step":
            state.scheduler.step()
        self.progress.calls.make(state.callbacks, state)

    def _is_sound(self) -> bool:
        """Wait for the device, and say whether every step so far was good."""
        self._has_fault = self.parts.training.guard.read() is not None
        if not self._has_fault:
            self.rollback.forget()
        return not self._has_fault

    # Failing

    def _take_back(self, error: BaseException | None) -> Fault | None:
        """Return to the last good step, after the steps have ended or `error` has ended them."""
        step, self._is_whole = self.parts.training, False
        if step.is_torn or _is_from_a_kernel(error) or self.interrupts.is_forced:
            return None
        if fault := step.guard.read():
            self.rollback.back_to(fault.step - 1)
            self.progress.calls.due = []
        elif error is not None:
            self.rollback.back_to(self.state.step)
        self.rollback.forget()
        self._is_whole = True
        return fault

    def _explained(self, fault: Fault, title: str) -> FloatingPointError:
        self._is_whole = False
        self.progress.contents.require_finite()  # or else that is the cause
        self._is_whole = True
        names = {each: name for name, each in reversed(weights(self.state).items())}
        where = f"in {title}, at step {fault.step}"
        if math.isfinite(fault.loss):
            cause = f"{fault.describe(names)} {where}"
            fix = "Look for a root, a logarithm or a division at zero"
        else:
            cause = f"the loss is not finite ({fault.loss}) {where}"
            cause += f", and {fault.describe(names)}" if fault.culprits else ""
            fix = "Look for NaN in the data, lower the learning rate, or set clip_norm"
        return FloatingPointError(f"{cause}. The weights are those from before that step. {fix}")

    def _salvage(self, error: BaseException) -> None:
        """Save what was finished before `error`, which has reached all ranks."""
        progress, directory = self.progress, self.parts.directory
        # An earlier run is not given up for one that failed within its first pass.
        is_worth_it = not progress.is_replacing or self.train.is_spent or self.state.epoch > 0
        can_save = self._is_whole and is_worth_it and not self.interrupts.is_forced
        with self.ranks.together():
            views = self.ranks.gather("failing", (can_save, progress.name()))
            if not directory or set(views) != {(True, progress.name())}:
                return
            try:
                if not progress.is_saved():
                    progress.save()
            except Exception as failure:
                if repr(failure) != repr(error):
                    error.add_note(f"Saving {progress.moment()} raised {failure!r}.")
        if self.state.step and progress.is_saved():
            error.add_note(f"Saved {progress.moment()}; resume=True continues {directory.path}.")

    # Stopping

    def _has_stalled(self) -> bool:
        if has_stalled := self.monitor.has_stalled():
            self.parts.display.say(
                f"Stopping early after epoch {self.state.epoch}: "
                f"{self.monitor.name} was best in epoch {self.monitor.best_epoch()}"
            )
        return has_stalled

    def _must_pause(self) -> bool:
        interrupts, is_ending = self.interrupts, self.state.is_stopping or self._has_fault
        if not self.ranks.is_parallel:
            return interrupts.pending is not None or is_ending
        # A signal reaches each rank at a moment of its own, so they ask each other.
        own = (interrupts.pending, is_ending)
        signals, endings = zip(*self.ranks.gather(f"at step {self.state.step}", own))
        interrupts.relayed = next(filter(None, signals), None)
        return any(signals) or any(endings)

    def _pause(self) -> None:
        progress, directory = self.progress, self.parts.directory
        if not progress.is_saved():
            progress.save()
        saved = f"; resume=True continues {directory.path}" if directory and self.state.step else ""
        self.parts.display.say(f"Stopped {progress.moment()}{saved}")


@contextlib.contextmanager
def _averaged(state: TrainingState) -> Iterator[None]:
    """In this block the model holds the average of its weights, if the run keeps one."""
    if state.averaging is None:
        yield
        return
    with state.averaging._applied():
        share_trained(state.model)
        yield


def _is_from_a_kernel(error: BaseException | None) -> bool:
    """A GPU reports a bad index some steps late, by when the run has counted those steps."""
    notes = getattr(error, "__notes__", ())
    return isinstance(error, IndexError) and any(note.startswith("A kernel") for note in notes)
