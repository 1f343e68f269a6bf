"""One call of `fit`: its steps and validations, and what it does when it is stopped or fails."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Mapping

import singe
from singe._ranks import world
from singe._text import printable
from singe.data._seeding import random_state_kept
from singe.trainer._callbacks import notify
from singe.trainer._feed import Feed
from singe.trainer._goal import Goal
from singe.trainer._guard import Fault
from singe.trainer._in_flight import InFlight
from singe.trainer._interrupts import Interrupts
from singe.trainer._log import Figures, by_full_name
from singe.trainer._monitor import Monitor
from singe.trainer._parallel.ranks import (
    require_alike,
    share_random_state,
    share_tensors,
    share_trained,
)
from singe.trainer._parts import Parts
from singe.trainer._passes import evaluate, watched
from singe.trainer._reporting.reports import Reports
from singe.trainer._rollback import Rollback
from singe.trainer._saving.progress import Opening, Progress
from singe.trainer._snapshots import TensorSnapshot
from singe.trainer._state import TrainingState, is_plateau, schedulers, weights


class Run:
    """A run is made of rounds: train until a validation is due, validate, and save.

    Where it stands follows from what a checkpoint holds. Every rank takes the same path through it.
    """

    def __init__(
        self, state: TrainingState, parts: Parts, train: Feed, valid: Mapping[str, Feed], goal: Goal
    ) -> None:
        self.state, self.parts, self.ranks = state, parts, world()
        self.train, self.valid, self.goal = train, valid, goal
        self.monitor = Monitor(state, parts.training.metrics, parts.evaluation.metrics, [*valid])
        self.reports = Reports(state, parts.display, self.monitor, goal.total_steps(train))
        self.progress = Progress(
            state, parts, {"train": train, **valid}, self.monitor, self.reports
        )
        rollback = Rollback(state, train, parts.training.metrics, bool(parts.directory))
        self.in_flight = InFlight(state, parts.training, rollback, self.reports.add_step)
        self.interrupts = Interrupts()
        self._is_whole = True  # whether the state is that after some step

    def fit(self, opening: Opening) -> None:
        state = self.state
        with contextlib.ExitStack() as stack:
            with self.ranks.together():
                self._begin(stack, opening)
            with self.interrupts, singe.enable_grad():
                try:
                    with self.ranks.together():
                        self._rounds()
                except BaseException as error:
                    self._salvage(error)
                    raise
                if state.averaging:  # the validation figures are those of the average
                    state.averaging._apply()
                    share_trained(state.model)
            state.model.eval()
            with self.ranks.together():
                notify(state.callbacks, "on_fit_end", state)
        self.parts.display.summary(self.monitor.standings(self.reports.log))

    def _begin(self, stack: contextlib.ExitStack, opening: Opening) -> None:
        state = self.state
        if self.ranks.is_parallel:
            require_alike(self.progress.first_settings)
            share_tensors(weights(state))
            share_random_state()
        self.progress.open(stack, opening)
        stack.callback(self.train.close)
        with random_state_kept():  # a resumed run makes this call again
            notify(state.callbacks, "on_fit_start", state)

    # Rounds

    def _rounds(self) -> None:
        if self.progress.calls.due:
            self._call_back()
            self.progress.save()
        while self._is_validation_due() or not self._is_over():
            if self._must_pause() or not self._round():
                self._pause()
                break
        if not self.parts.directory:  # else saving has seen to it
            self.progress.contents.require_finite()

    def _is_validation_due(self) -> bool:
        step, every = self.state.step, self.state.validate_every
        is_a_stop = self.train.is_spent or step == self.goal.steps or (every and step % every == 0)
        return bool(is_a_stop) and step > self.reports.log.last_validated

    def _round(self) -> bool:
        """Gives False if it had to pause on the way."""
        start, title = time.perf_counter(), self.goal.title(self.state)
        if not self._train(title):
            return False
        # A stream may show its end only after its last step has been validated.
        figures = self._validate(title) if self._is_validation_due() else {}
        if figures is None:
            return False
        place = self.goal.place(self.state, self.train)
        self._end_round(figures)
        self.parts.display.validation(place, figures, time.perf_counter() - start)
        return True

    def _end_round(self, figures: Figures) -> None:
        state, progress = self.state, self.progress
        ended = ["validation"] if figures else []
        if figures:
            self.reports.add_validation(figures)
        if self.train.is_spent:
            state.epoch += 1
            self.train.rewind()
            ended.append("epoch")
        if figures and self.monitor.is_at_its_best():
            progress.best = progress.name()
        events = [f"on_{each}_end" for each in ended if self.valid or each == "epoch"]
        progress.calls.announce(events, state.callbacks)
        for scheduler in schedulers(state, *ended):
            if is_plateau(scheduler):
                scheduler.step(self.monitor.for_plateaus())
            else:
                scheduler.step()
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

    # Training

    def _train(self, title: str) -> bool:
        """Gives False if it has to pause."""
        state, step = self.state, self.parts.training
        if not self.train.batches:
            state.model.train()
        if state.step == self.reports.log.last_validated:
            step.metrics.reset()
        step.prepare()
        self.progress.validated = {}
        try:
            self._steps(title)
            self.in_flight.wait()
        except BaseException as error:
            if fault := self._take_back(error):
                raise self._explained(fault, title) from error
            raise
        if fault := self._take_back(None):
            raise self._explained(fault, title)
        share_trained(state.model)
        return not self._must_pause()

    def _steps(self, title: str) -> None:
        """Until a validation is due, the loader ends, the run has to pause, or a step is bad."""
        state, step, in_flight = self.state, self.parts.training, self.in_flight
        done, total = self.goal.counted(state, self.train)
        with watched(self.parts.display, title, done, total, step) as tick:
            while not self._must_pause():
                if self._is_validation_due():
                    return self.train.look_for_end(state.epoch)
                in_flight.begin_step()
                if not (group := self.train.next_group(state.epoch)):
                    return
                step(group)
                if not in_flight.end_step():
                    return
                self._end_step()
                if self._is_checkpoint_due() and in_flight.wait():
                    self.progress.save()
                if tick() and step.runs_ahead:
                    in_flight.glance()  # the ranks look at moments of their own, and then confer

    def _end_step(self) -> None:
        state = self.state
        state.step += 1
        self.progress.calls.announce(["on_step_end"], state.callbacks)
        for scheduler in schedulers(state, "step"):
            scheduler.step()
        self.progress.calls.make(state.callbacks, state)

    def _is_checkpoint_due(self) -> bool:
        every = self.state.checkpoint_every
        return bool(every and self.state.step % every == 0) and not self._is_validation_due()

    # Validating

    def _validate(self, title: str) -> Figures | None:
        """A row of the history, or None if it had to pause. A resumed run then starts it again."""
        if self.ranks.is_parallel and not self.progress.is_saved():
            self.progress.save()  # what fails on one rank alone ends the job with no time to save
        measured = {"train": self.parts.training.metrics.figures()}
        with _averaged(self.state) if self.valid else contextlib.nullcontext():
            for split, feed in self.valid.items():
                name = "validation" if split == "valid" else f"validation ({printable(split)})"
                if (figures := self._evaluate(feed, f"{name} of {title}")) is None:
                    return None
                measured[split] = figures
        return by_full_name(measured)

    def _evaluate(self, feed: Feed, title: str) -> Figures | None:
        state, start, figures = self.state, feed.state_dict(), None
        try:
            figures = evaluate(state, self.parts, title, feed, state.epoch, self._must_pause)
        finally:
            if figures is None:
                feed.load_state_dict(start)
            feed.rewind()
        return figures

    # Failing

    def _take_back(self, error: BaseException | None) -> Fault | None:
        """Return to the last good step. Gives the fault, unless `error` already tells of it."""
        step, self._is_whole = self.parts.training, False
        # An update that follows a fault changes nothing, so it can't have been made in part.
        if self.interrupts.is_forced or (step.is_torn and not step.guard.read()):
            return None
        if fault := self.in_flight.take_back():
            self.progress.calls.due = []
        self._is_whole = True
        return None if fault and fault.is_bad_index and isinstance(error, IndexError) else fault

    def _explained(self, fault: Fault, title: str) -> Exception:
        self._is_whole = False
        self.progress.contents.require_finite()  # or else that is the cause
        self._is_whole = True
        names = {each: name for name, each in reversed(weights(self.state).items())}
        return fault.as_error(f"in {title}, at step {fault.step}", names)

    def _salvage(self, error: BaseException) -> None:
        """Save what was finished before `error`, which has reached all ranks."""
        progress, directory = self.progress, self.parts.directory
        # An earlier run is not given up for one that failed within its first round.
        has_trained = self._is_validation_due() or bool(self.state.history)
        is_worth_it = has_trained or not progress.is_replacing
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

    def _is_over(self) -> bool:
        if self.goal.is_reached(self.state):
            return True
        if reason := self.monitor.reason_to_stop():
            self.parts.display.say(f"Stopping early {self.progress.moment()}: {reason}")
        return bool(reason)

    def _must_pause(self) -> bool:
        interrupts, is_ending = self.interrupts, self.state.is_stopping or self.in_flight.has_fault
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
