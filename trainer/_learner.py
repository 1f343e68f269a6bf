"""The Learner: its options, and what a user can ask of it."""

from __future__ import annotations

import copy
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np

import singe
from singe import nn, optim
from singe._ranks import refuse_torchrun, world
from singe.data._checks import whole_number
from singe.trainer._averaging import WeightAveraging
from singe.trainer._early_stopping import EarlyStopping
from singe.trainer._feed import Feed
from singe.trainer._find_lr import LearningRates, find_lr
from singe.trainer._goal import Goal
from singe.trainer._log import by_full_name
from singe.trainer._metrics.collection import MetricSet
from singe.trainer._options import check_options
from singe.trainer._output import StepFunction
from singe.trainer._parallel.feed import SharedFeed
from singe.trainer._parallel.metrics import SharedMetrics
from singe.trainer._parallel.ranks import share_tensors
from singe.trainer._parallel.steps import SharedEvaluationStep, SharedTrainingStep
from singe.trainer._parts import Parts
from singe.trainer._passes import evaluate, own_epoch
from singe.trainer._predict import predict
from singe.trainer._reporting.display import Display
from singe.trainer._run import Run
from singe.trainer._saving.contents import load_weights, weights_in
from singe.trainer._saving.directory import RunDirectory
from singe.trainer._saving.frozen import read_whole
from singe.trainer._saving.progress import Opening
from singe.trainer._state import TrainingState, weights
from singe.trainer._step import EvaluationStep, TrainingStep

Loader = Iterable[Any]

# The classes that differ when ranks share each batch.
_ALONE = (Feed, TrainingStep, EvaluationStep, MetricSet)
_SHARED = (SharedFeed, SharedTrainingStep, SharedEvaluationStep, SharedMetrics)


class Learner(TrainingState):
    """Trains a model: the loop, its metrics, its display, and checkpoints that resume exactly.

    Under `mpiexec` or `srun`, the ranks share each batch. All of them must make the same calls.

    Args:
        model: It is moved to the device.
        optimizer: Over the parameters to train; or a list of them, each over its own.
        step: `step(model, batch)` gives an `Output` or a loss. The batch is already on the device.
        scheduler: A learning-rate schedule, or a list of them.
        scheduler_interval: When it advances: each optimizer "step", "validation" or "epoch". With
            several schedules, it may be a list too.
        metrics: What to measure beside the loss.
        valid_step: For validation and `evaluate`; by default `step`.
        valid_metrics: Likewise; by default copies of `metrics`.
        directory: Where checkpoints, metrics and curves go. With None, nothing is written.
        device: "auto" takes the GPU if there is one, and says which it took.
        precision: "fp32", "bf16", or "fp16" with loss scaling.
        accumulate: How many batches make one optimizer step.
        clip_norm: The largest norm of all gradients together.
        jit: Whether each step runs as one fused plan.
        validate_every: Validate after every so many optimizer steps, and after each epoch.
        checkpoint_every: Save after every so many optimizer steps, and after each validation.
        log_every: Log the loss, rate and gradient norm of a step in so many; None for never.
        loggers: Objects with `log(step, values)`, such as an `MLflowLogger`.
        monitor: The figure that decides which checkpoint is best, such as "valid/accuracy".
        early_stopping: When to give up.
        callbacks: Objects with methods such as `on_step_end(learner)`.
        progress: Whether to show bars, a line a validation and a closing table. "dashboard" puts
            live curves in the place of the bars.
        averaging: Keep a running average of the weights, which `fit` leaves in the model.
        tensorboard: Whether to write the figures for TensorBoard too.

    Attributes:
        epoch: How many epochs are complete.
        step: How many optimizer steps are complete.
        history: For each of "step", "train/loss", "valid/accuracy" and so on, a value a validation.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizer: optim.Optimizer | Sequence[optim.Optimizer],
        step: StepFunction,
        *,
        scheduler: Any = None,
        scheduler_interval: str | Sequence[str | None] | None = None,
        metrics: Iterable[Any] | None = None,
        valid_step: StepFunction | None = None,
        valid_metrics: Iterable[Any] | None = None,
        directory: str | os.PathLike[str] | None = None,
        device: str = "auto",
        precision: str = "fp32",
        accumulate: int = 1,
        clip_norm: float | None = None,
        jit: bool = True,
        validate_every: int | None = None,
        checkpoint_every: int | None = None,
        log_every: int | None = 50,
        loggers: Iterable[Any] | None = None,
        monitor: str | None = None,
        early_stopping: EarlyStopping | None = None,
        callbacks: Iterable[Any] | None = None,
        progress: bool | Literal["dashboard"] = True,
        averaging: WeightAveraging | None = None,
        tensorboard: bool = False,
    ) -> None:
        refuse_torchrun()
        directory = world().from_first("making a Learner", lambda: directory)
        directory = None if directory is None else Path(directory).expanduser()
        display = Display(progress)
        super().__init__(
            model=model, optimizer=optimizer, device=_chosen_device(device, display),
            scheduler=scheduler, scheduler_interval=scheduler_interval, precision=precision,
            accumulate=accumulate, clip_norm=clip_norm, jit=jit, validate_every=validate_every,
            checkpoint_every=checkpoint_every, log_every=log_every, loggers=list(loggers or ()),
            monitor=monitor, early_stopping=early_stopping, callbacks=list(callbacks or ()),
            averaging=averaging, tensorboard=tensorboard, directory=directory,
        )  # fmt: skip
        check_options(self)
        if len(set(world().gather("choosing a device", self.device.type))) > 1:
            raise ValueError("only some ranks have a GPU; run `singe info` on each machine")
        if precision == "fp16":
            self.scaler = singe.amp.GradScaler(self.device.type)
        model.to(self.device)

        metrics = list(metrics or ())
        valid_metrics = _apart(metrics if valid_metrics is None else valid_metrics, metrics, model)
        feed, training, evaluation, metric_set = _SHARED if world().is_parallel else _ALONE
        self._parts = Parts(
            feed,
            training(self, step, metric_set(metrics)),
            evaluation(self, valid_step or step, metric_set(valid_metrics)),
            display,
            RunDirectory(directory, self) if directory else None,
        )

    def fit(
        self,
        train_loader: Loader,
        valid_loader: Loader | Mapping[str, Loader] | None = None,
        epochs: int | None = None,
        *,
        steps: int | None = None,
        resume: bool = False,
        overwrite: bool = False,
        allow_changes: bool = False,
    ) -> dict[str, list[float]]:
        """Train, and return the history. The model is left in eval mode.

        On Ctrl-C or SIGTERM, it finishes the step, saves, and raises. After an error, it saves what
        was good.

        Args:
            train_loader: Any iterable of batches.
            valid_loader: Another, or a dict of them by name.
            epochs: The total to reach, counting those done before. With no `steps`, by default 1.
            steps: Likewise, of optimizer steps. The run ends at whichever comes first.
            resume: Whether to continue the directory's run, if it has one.
            overwrite: Whether to replace that run. With neither, a run there is refused.
            allow_changes: Whether a resumed run may have other settings or data.
        """
        for name, total in (("epochs", epochs), ("steps", steps)):
            if total is not None:
                whole_number(name, total, 0)
        if resume and overwrite:
            raise ValueError("resume continues a run and overwrite replaces it; pass only one")
        if allow_changes and not resume:
            raise ValueError("allow_changes is for a run that is resumed; pass resume=True too")
        if resume and self.directory is None and self.step:
            raise ValueError("this Learner has no directory, so it kept no checkpoint to resume")
        goal = Goal(1 if epochs is None and steps is None else epochs, steps)
        self.is_stopping = False
        with world().together():
            train = self._parts.feed(train_loader, self.accumulate)
            valid = {name: self._parts.feed(each) for name, each in _by_name(valid_loader).items()}
            run = Run(self, self._parts, train, valid, goal)
        run.fit(Opening(resume, overwrite, allow_changes))
        return copy.deepcopy(self.history)

    def evaluate(self, loader: Loader | Mapping[str, Loader]) -> dict[str, float]:
        """The loss and the validation metrics of the model as it is now, in eval mode.

        Args:
            loader: Batches. For a dict of loaders, the names are as in the history: "clean/loss".
        """
        if isinstance(loader, Mapping):
            measured = {split: self.evaluate(each) for split, each in _by_name(loader).items()}
            return by_full_name(measured)
        with world().together():
            self._share_weights()
            feed, epoch = self._parts.feed(loader), own_epoch(loader)
            return cast(dict[str, float], evaluate(self, self._parts, "evaluation", feed, epoch))

    def predict(self, loader: Loader, function: Callable[[Any, Any], Any] | None = None) -> Any:
        """The predictions for all batches, in eval mode and joined on the CPU.

        Tensors and lists are joined along their first axis, and tuples and dicts field by field.
        Tensors whose other axes differ between batches become a list, with one for each sample.

        Args:
            loader: Batches, in the order that the result should have.
            function: `function(model, batch)` predicts. By default the validation step does.
        """
        with world().together():
            self._share_weights()
            return predict(self, self._parts, loader, function)

    def find_lr(
        self, loader: Loader, start: float = 1e-7, end: float = 10.0, steps: int = 100
    ) -> LearningRates:
        """Train briefly at a rate that grows geometrically, and suggest one.

        The model, the optimizer, the loader and the generators are left as they were.

        Args:
            loader: Training batches.
            start, end: The first and the last rate.
            steps: How many rates to try. It ends sooner if the loss diverges.
        """
        if not 0 < start < end < math.inf:
            raise ValueError(f"find_lr needs 0 < start < end, but got {start} and {end}")
        rates = np.geomspace(start, end, whole_number("steps", steps, 2)).tolist()
        with world().together(), singe.enable_grad():
            self._share_weights()
            return find_lr(self, self._parts, loader, rates)

    def load(self, checkpoint: str | os.PathLike[str] = "best") -> None:
        """Put a checkpoint's weights into the model: their average, if the run kept one.

        Args:
            checkpoint: "best", "last" or a file.
        """
        saved = world().from_first("loading", lambda: self._saved_weights(checkpoint))
        load_weights(self, *saved)

    def running_metrics(self) -> dict[str, float]:
        """The training figures since the last validation. It waits for the device and all ranks."""
        return self._parts.training.metrics.figures()

    def stop(self) -> None:
        """Make `fit` save and return after this step. It is meant for callbacks."""
        self.is_stopping = True

    def _share_weights(self) -> None:
        if world().is_parallel:
            share_tensors(weights(self))

    def _saved_weights(
        self, checkpoint: str | os.PathLike[str]
    ) -> tuple[dict[str, singe.Tensor], list[singe.Tensor]]:
        directory = self._parts.directory
        if checkpoint not in ("best", "last"):
            saved = read_whole(Path(checkpoint).expanduser(), self)
        elif directory is None:
            raise ValueError(f"this Learner has no directory, so no {checkpoint!r} checkpoint")
        else:
            saved = directory.best() if checkpoint == "best" else directory.newest()[1]
        return weights_in(saved, as_validated=checkpoint == "best")


def _by_name(valid: Loader | Mapping[str, Loader] | None) -> Mapping[str, Loader]:
    if not isinstance(valid, Mapping):
        return {} if valid is None else {"valid": valid}
    for name, loader in valid.items():
        if isinstance(loader, singe.Tensor | np.ndarray):
            raise TypeError(
                f"expected a loader of batches, or a dict of loaders, but {name!r} is an array; "
                "put a single batch in a list"
            )
        if not isinstance(name, str) or name in ("", "train"):
            raise ValueError(
                f"a validation set's name is a string other than 'train', not {name!r}"
            )
    return valid


def _chosen_device(device: str, display: Display) -> singe.device:
    if device != "auto":
        return singe.device(device)
    if singe.cuda.is_available():
        display.say(f"Using cuda:0 ({singe.cuda.get_device_name()})")
        return singe.device("cuda")
    display.say("Using the cpu: no GPU can be used (`singe info` says why)")
    return singe.device("cpu")


def _apart(valid_metrics: Iterable[Any], metrics: list[Any], model: nn.Module) -> list[Any]:
    """With a copy of each that training has too, or their figures would mix."""
    in_training = set(map(id, metrics))
    return [_twin(each, model) if id(each) in in_training else each for each in valid_metrics]


def _twin(metric: Any, model: nn.Module) -> Any:
    """A copy with state of its own. Whatever it holds of the model is still the model's."""
    parts = (*model.modules(), *model.parameters(), *model.buffers())
    try:
        return copy.deepcopy(metric, {id(part): part for part in parts})
    except TypeError as error:
        raise TypeError(f"{metric!r} can't be copied for validation; pass valid_metrics") from error
