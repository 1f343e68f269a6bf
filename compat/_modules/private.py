"""PyTorch's private helpers and base classes, which libraries use all the same."""

import copy
import math
import re
from collections.abc import Callable, Iterable
from typing import Any

import singe
from singe import Tensor, nn
from singe._engine.exporting import is_exporting
from singe._types.symbols import Symbol
from singe.compat._catalog import provide
from singe.nn._layers import conv, dropout, norm
from singe.nn._loading import EXTRA_STATE, LoadReport
from singe.nn._uninitialized import is_lazy
from singe.optim._optimizer import required

Message = Callable[[], str] | str | None


def _assert(condition: object, message: str = "") -> None:
    if not condition:
        raise AssertionError(message)


def _check_with(error: type[Exception], condition: object, message: Message = None) -> None:
    if isinstance(condition, Tensor) and is_exporting():
        return  # an ONNX graph has no assertions
    if not (condition.all() if isinstance(condition, Tensor) else condition):
        text = message() if callable(message) else message
        raise error(text or "a condition that should hold does not")


def _check(condition: object, message: Message = None) -> None:
    _check_with(RuntimeError, condition, message)


def _is_symbol(number: object) -> bool:
    """Whether it is a dynamic size in an export, which `float` and `int` would fix."""
    return isinstance(number, Symbol)


def _sym_float(number: Any) -> Any:
    return number * 1.0 if _is_symbol(number) else float(number)


def _sym_int(number: Any) -> Any:
    return math.trunc(number) if _is_symbol(number) else int(number)


def _softmax_backward_data(grad: Tensor, output: Tensor, dim: int, dtype: singe.dtype) -> Tensor:
    return (output * (grad - (grad * output).sum(dim, keepdim=True))).to(dtype)


def _ntuple(count: int) -> Callable[[Any], tuple[Any, ...]]:
    return lambda value: tuple(value) if isinstance(value, Iterable) else (value,) * count


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    return nn.init._calculate_fan_in_and_fan_out(tensor)[["fan_in", "fan_out"].index(mode.lower())]


def _get_clones(module: nn.Module, count: int) -> nn.ModuleList:
    return nn.ModuleList(copy.deepcopy(module) for _ in range(count))


def _consume_prefix(state_dict: dict[str, Any], prefix: str) -> None:
    for key in [key for key in state_dict if key.startswith(prefix)]:
        state_dict[key.removeprefix(prefix)] = state_dict.pop(key)


class _Loss(nn.Module):
    def __init__(self, size_average: Any = None, reduce: Any = None, reduction: str = "mean"):
        super().__init__()
        self.reduction = nn.L1Loss(size_average, reduce, reduction).reduction


class _WeightedLoss(_Loss):
    def __init__(self, weight: Tensor | None = None, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.register_buffer("weight", weight)


def _get_activation_fn(name: str) -> Any:
    return getattr(nn.functional, name)


provide("torch", _assert=_assert, _assert_async=_check, _check=_check, _check_tensor_all=_check)
provide("torch", _check_with=_check_with, _check_tensor_all_with=_check_with)
provide("torch", _sample_dirichlet=lambda alpha: singe.distributions.Dirichlet(alpha).sample())
provide("torch", _shape_as_tensor=lambda x: singe.tensor(x.shape))
provide("torch", _softmax_backward_data=_softmax_backward_data)
provide("torch", sym_float=_sym_float, sym_int=_sym_int)
# An export replaces these two builtins, so they are looked up at each call.
provide("torch", sym_max=lambda a, b: max(a, b), sym_min=lambda a, b: min(a, b))
provide("torch.nn.init", _calculate_correct_fan=_calculate_correct_fan)
provide("torch.nn.modules.batchnorm", _BatchNorm=norm._BatchNorm, _NormBase=norm._TrackingNorm)
provide("torch.nn.modules.conv", _ConvNd=conv._Filters)
provide("torch.nn.modules.dropout", _DropoutNd=dropout._Dropout)
provide("torch.nn.modules.instancenorm", _InstanceNorm=norm._InstanceNorm)
provide("torch.nn.modules.loss", _Loss=_Loss, _WeightedLoss=_WeightedLoss)
provide("torch.nn.modules.module", _EXTRA_STATE_KEY_SUFFIX=EXTRA_STATE)
provide("torch.nn.modules.module", _IncompatibleKeys=LoadReport)
provide("torch.nn.modules.transformer", _get_activation_fn=_get_activation_fn)
provide("torch.nn.modules.transformer", _get_clones=_get_clones)
provide("torch.nn.modules.utils", _ntuple=_ntuple, _single=_ntuple(1), _pair=_ntuple(2))
provide("torch.nn.modules.utils", _triple=_ntuple(3), _quadruple=_ntuple(4))
provide("torch.nn.modules.utils", consume_prefix_in_state_dict_if_present=_consume_prefix)
provide("torch.nn.parameter", is_lazy=is_lazy)
provide("torch.optim.lr_scheduler", _LRScheduler=singe.optim.lr_scheduler.LRScheduler)
provide("torch.optim.optimizer", required=required)
provide("torch.utils.data._utils.collate", np_str_obj_array_pattern=re.compile("[SaUO]"))
