"""What must be the same for a checkpoint to continue a run, and how to say what is not."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from singe import nn
from singe._text import printable
from singe.trainer._metrics.labels import LabelMetric
from singe.trainer._model_state import tensors_of
from singe.trainer._saving.fingerprints import SAMPLES, are_alike
from singe.trainer._state import TrainingState, optimizers, param_groups, schedules

Settings = dict[str, str]  # a description of each setting, and its value as JSON
_MOST_SHOWN = 8
_SEED_IT = "if the data are split or made at random, set a seed first"
_DETAILS = re.compile(  # of the model, the data's fingerprints, and where a schedule stands
    r"^(model|layer|metrics?) | (params|param_names|samples|indices|weights|has state_dict)$"
    r"|^schedule.* (_|last_epoch$|base_lrs$)|^metrics$"
)
_RATES_AGAIN = (" initial_lr", " _last_lr", " base_lrs")
_PLAIN = (bool, int, float, str, tuple, type(None))


def settings_of(state: TrainingState, parts: Mapping[str, Any]) -> Settings:
    """The settings of the Learner, its model, optimizer and schedule, and of other `parts`."""
    kinds = (f"{type(x).__name__} with {len(x.param_groups)} groups" for x in optimizers(state))
    schedulers = [scheduler for scheduler, _ in schedules(state)]
    positions = [scheduler.state_dict() for scheduler in schedulers]
    names = {parameter: name for name, parameter in state.model.named_parameters()}
    groups = [
        {**group, "params": " ".join(names.get(each, str(each.shape)) for each in group["params"])}
        for group in param_groups(state)
    ]
    nested = {
        **parts,
        "optimizer": ", ".join(kinds),
        "optimizer group": groups,
        "scheduler": ", ".join(type(each).__name__ for each in schedulers) or None,
        "schedule": positions[0] if len(positions) == 1 else dict(enumerate(positions)),
        "scheduler_interval": state.scheduler_interval,
        "accumulate": state.accumulate,
        "precision": state.precision,
        "clip_norm": state.clip_norm,
        "averaging": state.averaging and repr(state.averaging),
    }
    return dict(_flattened(dict(_model_settings(state.model)) | nested, ""))


def metric_settings(metric: object) -> dict[str, Any]:
    """The options of a metric of classes. Any other's attributes may be its counts."""
    if not (isinstance(metric, LabelMetric) and type(metric).__module__.startswith("singe.")):
        return {}
    return {key: value for key, value in vars(metric).items() if key[0] != "_"}


def differences(now: Settings, saved: Settings, *also_fine: Settings) -> dict[str, str]:
    """How each setting differs that has neither its saved value nor that of one in `also_fine`.

    Only the model's parts must be on both sides, as a later release may add an option anywhere.
    """
    found = {}
    for name in saved | now:
        is_compared = name.startswith("model") or (name in now and name in saved)
        old, new = saved.get(name, "absent"), now.get(name, "absent")
        if not is_compared or any(now.get(name) == each.get(name) for each in (saved, *also_fine)):
            continue
        is_of_data = " loader " in name
        if is_of_data and name.endswith(SAMPLES):
            if not are_alike(json.loads(old), json.loads(new)):
                found[name] = f"most are others; {_SEED_IT}"
        elif is_of_data and name.endswith("indices"):
            found[name] = f"they are others; {_SEED_IT}"
        else:
            found[name] = f"was {old:.200}, is now {new:.200}"
    return found


def listing(differences: Mapping[str, str]) -> str:
    """A rate that differs is named once, though a schedule keeps it in several places."""
    has_rate = any(name.endswith(" lr") for name in differences)
    names = [name for name in differences if not (has_rate and name.endswith(_RATES_AGAIN))]
    lines = [printable(f"  {name}: {differences[name]}") for name in names]
    if len(lines) > _MOST_SHOWN:
        lines[_MOST_SHOWN:] = [f"  and {len(lines) - _MOST_SHOWN} more"]
    return "\n".join(lines)


def summary_of(settings: Settings) -> dict[str, Any]:
    """Those that a person compares runs by, as values."""
    return {name: json.loads(text) for name, text in settings.items() if not _DETAILS.search(name)}


def _model_settings(model: nn.Module) -> Iterator[tuple[str, Any]]:
    for name, tensor in tensors_of(model).items():
        is_frozen = isinstance(tensor, nn.Parameter) and not tensor.requires_grad
        spec = f"{tensor.dtype.name} {tuple(tensor.shape)}"
        yield f"model {name}", f"{spec} frozen" if is_frozen else spec
    for name, module in model.named_modules():
        # The attributes of a user's own module may be anything, such as a count of its calls.
        if type(module).__module__.startswith("singe.nn"):
            yield f"model layer {name}", type(module).__name__
            for key, value in vars(module).items():
                if key[0] != "_" and key != "training" and isinstance(value, _PLAIN):
                    yield f"layer {name} {key}", value


def _flattened(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, list) and value and isinstance(value[0], Mapping):
        value = dict(enumerate(value))
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _flattened(item, f"{name} {key}".strip())
    else:
        whole = int(value) if isinstance(value, float) and value.is_integer() else value
        yield name, json.dumps(whole, default=_plain)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else type(value).__name__
