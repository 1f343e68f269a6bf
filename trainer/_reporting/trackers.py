"""Loggers for MLflow and for Weights & Biases. A resumed run goes on in the same run of theirs."""

from __future__ import annotations

import importlib
import itertools
import re
import threading
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_KEY_TAG = "singe_run"
_MOST_METRICS, _MOST_PARAMS = 1000, 100  # that MLflow takes in one request
_CLOSING_SECONDS = 60.0


class MLflowLogger:
    """Sends a run's settings and figures to MLflow, on a thread of its own.

    What the server has not yet taken is sent again later, after a resume too.

    Args:
        experiment: Its name. It is made if need be. By default MLflow's own choice, "Default".
        run_name: By default the name of the Learner's directory.
        tracking_uri: By default MLflow's, as from MLFLOW_TRACKING_URI.
        tags: For the run.

    Attributes:
        run_id: MLflow's, once the run has been made there.
    """

    def __init__(
        self,
        experiment: str | None = None,
        run_name: str | None = None,
        tracking_uri: str | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        self._mlflow = _library("mlflow", "MLflowLogger")
        self._uri = tracking_uri or self._mlflow.get_tracking_uri()
        self._experiment, self._run_name, self._tags = experiment, run_name, dict(tags or {})
        self.run_id: str | None = None
        self._start_anew()

    def _start_anew(self) -> None:
        self._key = uuid.uuid4().hex  # a tag, since MLflow's id may come after a checkpoint
        self._settings: dict[str, Any] = {}
        self._unsent: list[tuple[str, float, int, int]] = []  # as MLflow's `Metric` takes them
        self._client: Any = None
        self._there: set[tuple[str, int, str]] = set()  # what it had when this run was resumed
        self._sender = threading.Thread()
        self._failure: Exception | None = None

    def log_settings(self, settings: Mapping[str, Any]) -> None:
        """They become the run's parameters. One that a resume changes becomes a tag."""
        self._settings = dict(settings)

    def log(self, step: int, values: Mapping[str, float]) -> None:
        """It raises if the last attempt to send failed."""
        now = int(1000 * time.time())
        self._unsent += [(_for_mlflow(name), float(x), now, step) for name, x in values.items()]
        failure = self._failure
        if not self._sender.is_alive():
            self._start_sending(is_last=False)
        if failure is not None:
            raise failure

    def close(self) -> None:
        """Send the rest and end the run. It waits a minute at most."""
        deadline = time.monotonic() + _CLOSING_SECONDS
        if self._sender.is_alive():
            self._sender.join(_CLOSING_SECONDS)
        if not self._sender.is_alive():
            self._start_sending(is_last=True)
            self._sender.join(deadline - time.monotonic())
        if self._sender.is_alive():
            raise TimeoutError(f"MLflow does not answer; {len(self._unsent)} values are not sent")
        failure = self._failure
        self._start_anew()
        if failure is not None:
            raise failure

    def state_dict(self) -> dict[str, Any]:
        """Which run this is, and what is still to be sent."""
        return {"key": self._key, "unsent": self._unsent.copy()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on with the run of a `state_dict`."""
        self._start_anew()
        self._key, self._unsent = state["key"], list(state["unsent"])

    def _start_sending(self, is_last: bool) -> None:
        self._sender = threading.Thread(target=self._send, args=[is_last], daemon=True)
        self._sender.start()

    def _send(self, is_last: bool) -> None:
        try:
            client = self._client = self._client or self._connect()
            while batch := self._unsent[:_MOST_METRICS]:
                metrics = itertools.starmap(self._mlflow.entities.Metric, batch)
                new = [each for each in metrics if _identity(each) not in self._there]
                client.log_batch(self.run_id, metrics=new, synchronous=True)
                del self._unsent[: len(batch)]
            if is_last:
                client.set_terminated(self.run_id)
            self._failure = None
        except Exception as error:
            self._failure = error

    def _connect(self) -> Any:
        """Make the run, or find it again and learn what it holds."""
        client, entities = self._mlflow.MlflowClient(self._uri), self._mlflow.entities
        wanted = self._experiment or self._mlflow.environment_variables.MLFLOW_EXPERIMENT_NAME.get()
        found = client.get_experiment_by_name(wanted := wanted or "Default")
        experiment = found.experiment_id if found else client.create_experiment(wanted)
        if runs := client.search_runs([experiment], f"tags.{_KEY_TAG} = '{self._key}'"):
            run = runs[0]
            client.update_run(run.info.run_id, status="RUNNING")
        else:
            name = self._run_name or _name_from(self._settings) or self._key[:8]
            run = client.create_run(experiment, None, self._tags | {_KEY_TAG: self._key}, name)
        self.run_id, old = run.info.run_id, run.data.params
        histories = (client.get_metric_history(self.run_id, name) for name in run.data.metrics)
        self._there = set(map(_identity, itertools.chain.from_iterable(histories)))
        settings = {_for_mlflow(name): str(value) for name, value in self._settings.items()}
        params = [entities.Param(*pair) for pair in settings.items() if pair[0] not in old]
        for start in range(0, len(params), _MOST_PARAMS):
            client.log_batch(self.run_id, params=params[start : start + _MOST_PARAMS])
        for name in old.keys() & settings.keys():
            if old[name] != settings[name]:
                client.set_tag(self.run_id, name, settings[name])
        return client


class WandbLogger:
    """Sends a run's settings and figures to Weights & Biases.

    If the script has already begun a run of its own, that is used, and is left open.

    Args:
        project: Its name there.
        name: The run's; by default that of the Learner's directory.
        options: For `wandb.init`.

    Attributes:
        run: That of `wandb`, from the start of `fit` on.
    """

    def __init__(self, project: str | None = None, name: str | None = None, **options: Any) -> None:
        self._wandb = _library("wandb", "WandbLogger")
        self._options = {"project": project, "name": name, **options}
        self._id: str | None = None
        self._is_open = self._is_own = False
        self._first_step = 0
        self._failure: Exception | None = None
        self.run: Any = None

    def log_settings(self, settings: Mapping[str, Any]) -> None:
        """They go in the run's config."""
        self._open(settings).config.update(dict(settings), allow_val_change=True)

    def log(self, step: int, values: Mapping[str, float]) -> None:
        """Steps that a resumed run already holds are passed over."""
        run = self._open({})
        if step >= self._first_step:
            run.log(dict(values), step=step)

    def close(self) -> None:
        """End the run, if this logger began it."""
        was_open, self._is_open, self._id, self._failure = self._is_open, False, None, None
        if was_open and self._is_own:
            self.run.finish()

    def state_dict(self) -> dict[str, Any]:
        """Which run this is."""
        return {"id": self._id}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on with the run of a `state_dict`."""
        self._id = state["id"]

    def _open(self, settings: Mapping[str, Any]) -> Any:
        if self._failure is not None:  # each attempt can take minutes
            raise self._failure
        if not self._is_open:
            options = {"resume": "allow", **self._options}
            options["id"] = self._id or options.get("id")
            options["name"] = options["name"] or _name_from(settings)
            self._is_own = self._wandb.run is None
            try:
                self.run = self._wandb.run or self._wandb.init(**options)
            except Exception as error:
                self._failure = error
                raise
            self._id, self._is_open = self.run.id, True
            self._first_step = self.run.step if self.run.resumed else 0
        return self.run


def _library(name: str, user: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(f"{user} needs {name}: run `pip install {name}`") from error


def _name_from(settings: Mapping[str, Any]) -> str | None:
    return Path(settings.get("directory") or "").name or None


def _for_mlflow(name: str) -> str:
    """It takes few characters, and no name that is not a plain relative path."""
    parts = re.sub(r"[^/\w.\- ]", "_", name).split("/")
    return "/".join(part if part.strip(".") else "_" for part in parts)[:250]


def _identity(metric: Any) -> tuple[str, int, str]:
    return metric.key, metric.step, repr(metric.value)
