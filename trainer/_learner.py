"""The Learner: its options, and what a user can ask of it."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast

import singe
from singe import nn, optim
from singe._ranks import refuse_torchrun, world
from singe.data import DataLoader
from singe.data._checks import whole_number
from singe.trainer import _checkpoint, _passes
from singe.trainer._averaging import WeightAveraging
from singe.trainer._callbacks import check_callbacks
from singe.trainer._contents import load_weights, weights_in
from singe.trainer._directory import RunDirectory
from singe.trainer._display import Display
from singe.trainer._early_stopping import EarlyStopping
from singe.trainer._feed import Feed
from singe.trainer._metrics.collection import MetricSet
from singe.trainer._output import StepFunction
from singe.trainer._parallel.feed import SharedFeed
from singe.trainer._parallel.metrics import SharedMetrics
from singe.trainer._parallel.ranks import share_tensors
from singe.trainer._parallel.steps import SharedEvaluationStep, SharedTrainingStep
from singe.trainer._parts import Parts
from singe.trainer._reports import tensorboard_writer
from singe.trainer._run import Run
from singe.trainer._state import TrainingState, follows_plateau, optimized, weights
from singe.trainer._step import PRECISIONS, EvaluationStep, TrainingStep

# The classes that differ when ranks share each batch.
_ALONE = (Feed, TrainingStep, EvaluationStep, MetricSet)
_SHARED = (SharedFeed, SharedTrainingStep, SharedEvaluationStep, SharedMetrics)


class Learner(TrainingState):
    """Trains a model: the loop, its metrics, its display, and checkpoints that resume exactly.

    Under `mpiexec` or `srun`, the ranks share each batch. All of them must make the same calls.

    Args:
        model: It is moved to the device.
        optimizer: Over the parameters to train.
        step: `step(model, batch)` gives an `Output` or a loss. The batch is already on the device.
        scheduler: A learning-rate schedule.
        scheduler_interval: When the schedule advances: each optimizer "step", or each "epoch".
        metrics: What to measure beside the loss.
        valid_step: For validation and `evaluate`; by default `step`.
        valid_metrics: Likewise; by default copies of `metrics`.
        directory: Where checkpoints, metrics and curves go. With None, nothing is written.
        device: "auto" takes the GPU if there is one, and says which it took.
        precision: "fp32", "bf16", or "fp16" with loss scaling.
        accumulate: How many batches make one optimizer step.
        clip_norm: The largest norm of all gradients together.
        jit: Whether each step runs as one fused plan.
        checkpoint_every: Save after every so many optimizer steps, as well as after each epoch.
        early_stopping: When to give up. Its metric also decides which checkpoint is the best.
        callbacks: Objects with `on_step_end(learner)`, `on_epoch_end(learner)` or both.
        progress: Whether to show bars, a line an epoch and a closing table.
        averaging: Keep a running average of the weights, which `fit` leaves in the model.
        tensorboard: Whether to write the history for TensorBoard too.

    Attributes:
        epoch: How many epochs are complete.
        step: How many optimizer steps are complete.
        history: For each of "train/loss", "valid/accuracy" and so on, one value an epoch.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizer: optim.Optimizer,
        step: StepFunction,
        *,
        scheduler: Any = None,
        scheduler_interval: str | None = None,
        metrics: Iterable[Any] | None = None,
        valid_step: StepFunction | None = None,
        valid_metrics: Iterable[Any] | None = None,
        directory: str | os.PathLike[str] | None = None,
        device: str = "auto",
        precision: str = "fp32",
        accumulate: int = 1,
        clip_norm: float | None = None,
        jit: bool = True,
        checkpoint_every: int | None = None,
        early_stopping: EarlyStopping | None = None,
        callbacks: Iterable[Any] | None = None,
        progress: bool = True,
        averaging: WeightAveraging | None = None,
        tensorboard: bool = False,
    ) -> None:
        refuse_torchrun()
        directory = world().from_first("making a Learner", lambda: directory)
        self.directory = None if directory is None else Path(directory).expanduser()
        display = Display(progress)
        super().__init__(
            model=model, optimizer=optimizer, device=_chosen_device(device, display),
            scheduler=scheduler, scheduler_interval=scheduler_interval, precision=precision,
            accumulate=accumulate, clip_norm=clip_norm, jit=jit, checkpoint_every=checkpoint_every,
            early_stopping=early_stopping, callbacks=list(callbacks or ()), averaging=averaging,
            tensorboard=tensorboard,
        )  # fmt: skip
        self._check_options()
        self._check_schedule()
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
            RunDirectory(self.directory, self.device) if self.directory else None,
        )

    def fit(
        self,
        train_loader: Iterable[Any],
        valid_loader: Iterable[Any] | None = None,
        epochs: int = 1,
        *,
        resume: bool = False,
        overwrite: bool = False,
    ) -> dict[str, list[float]]:
        """Train until `epochs` are complete in all, and return the history.

        `resume` continues the directory's run, if it has one. Otherwise a run there is refused,
        unless `overwrite` is true. On Ctrl-C or SIGTERM, it finishes the step, saves, and raises.
        After an error, it saves the last good step.
        """
        whole_number("epochs", epochs, 0)
        if resume and overwrite:
            raise ValueError("resume continues a run and overwrite replaces it; pass only one")
        if resume and self.directory is None and self.step:
            raise ValueError("this Learner has no directory, so it kept no checkpoint to resume")
        self.is_stopping = False
        with world().together():
            run = Run(self, self._parts, train_loader, valid_loader)
        run.fit(epochs, resume, overwrite)
        return copy.deepcopy(self.history)

    def evaluate(self, loader: Iterable[Any]) -> dict[str, float]:
        """The loss and the validation metrics of the model as it is now, in eval mode."""
        with world().together():
            if world().is_parallel:
                share_tensors(weights(self))
            # Naming the epoch starts it again, where a loaded position would leave only its rest.
            epoch = loader.state_dict()["epoch"] if isinstance(loader, DataLoader) else None
            feed = self._parts.feed(loader)
            figures = _passes.evaluate(self, self._parts, "evaluation", feed, epoch)
            return cast(dict[str, float], figures)

    def load(self, checkpoint: str | os.PathLike[str] = "best") -> None:
        """Put the weights of the "best" or the "last" checkpoint, or of a file, into the model.

        If the run averaged its weights, these are the average.
        """
        saved = world().from_first("loading", lambda: self._saved_weights(checkpoint))
        load_weights(self, *saved)

    def running_metrics(self) -> dict[str, float]:
        """The training figures of this epoch so far. It waits for the device, and for all ranks."""
        return self._parts.training.metrics.figures()

    def stop(self) -> None:
        """Make `fit` save and return after this step. It is meant for callbacks."""
        self.is_stopping = True

    def _saved_weights(
        self, checkpoint: str | os.PathLike[str]
    ) -> tuple[dict[str, singe.Tensor], list[singe.Tensor]]:
        directory = self._parts.directory
        if checkpoint not in ("best", "last"):
            saved = _checkpoint.read(Path(checkpoint).expanduser(), self.device)
        elif directory is None:
            raise ValueError(f"this Learner has no directory, so no {checkpoint!r} checkpoint")
        else:
            saved = directory.best() if checkpoint == "best" else directory.newest()[1]
        return weights_in(saved, as_validated=checkpoint == "best")

    def _check_options(self) -> None:
        if self.precision not in PRECISIONS:
            raise ValueError(f"precision is one of {[*PRECISIONS]}, not {self.precision!r}")
        whole_number("accumulate", self.accumulate, 1)
        if self.clip_norm is not None and not self.clip_norm > 0:
            raise ValueError(f"clip_norm must be above 0, or None, not {self.clip_norm}")
        if self.checkpoint_every is not None:
            whole_number("checkpoint_every", self.checkpoint_every, 1)
        if self.tensorboard:
            tensorboard_writer()  # raises now if it is not installed
        for option in ("checkpoint_every", "tensorboard"):
            if getattr(self, option) and self.directory is None:
                raise ValueError(f"{option} needs a directory to write to")
        check_callbacks(self.callbacks)
        trainable = {each for each in self.model.parameters() if each.requires_grad}
        if trainable and trainable.isdisjoint(optimized(self)):
            raise ValueError("the optimizer has none of the model's parameters; is it another's?")

    def _check_schedule(self) -> None:
        scheduler, interval = self.scheduler, self.scheduler_interval
        if scheduler is None:
            if interval is not None:
                raise ValueError("scheduler_interval needs a scheduler")
        elif interval not in ("step", "epoch"):
            raise ValueError(
                f"with a scheduler, scheduler_interval must be 'step' or 'epoch', not {interval!r}"
            )
        elif getattr(scheduler, "optimizer", self.optimizer) is not self.optimizer:
            raise ValueError("the scheduler was made for another optimizer")
        elif follows_plateau(self) and (interval, scheduler.mode) != ("epoch", "min"):
            raise ValueError(
                "ReduceLROnPlateau follows 'valid/loss', so it needs mode='min' and "
                "scheduler_interval='epoch'"
            )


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
