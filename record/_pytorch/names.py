"""PyTorch's names for singe's layers, optimizers and functions, in both directions."""

import functools
import re
from typing import Any

from singe import _out_functions, nn, optim
from singe.nn.utils import _spectral_norm, _weight_norm, prune

# A module of PyTorch's, as a file may spell it, and the module of singe that has its members.
_MODULES: dict[str, tuple[str, Any]] = {
    "torch.nn": (r"torch\.nn(\.modules\.\w+|\.parallel\.data_parallel)?", nn),
    "torch.nn.functional": (r"torch\.(nn\.functional|_C\._nn)", nn.functional),
    "torch.nn.utils.prune": (r"torch\.nn\.utils\.prune", prune),
    "torch.nn.utils.rnn": (r"torch\.nn\.utils\.rnn", nn.utils.rnn),
    "torch.nn.utils.spectral_norm": (r"torch\.nn\.utils\.spectral_norm", _spectral_norm),
    "torch.nn.utils.weight_norm": (r"torch\.nn\.utils\.weight_norm", _weight_norm),
    "torch.optim.lr_scheduler": (r"torch\.optim\.lr_scheduler", optim.lr_scheduler),
    "torch.optim.swa_utils": (r"torch\.optim\.swa_utils", optim.swa_utils),
    "torch.optim": (r"torch\.optim(\.\w+)?", optim),
    "torch": (r"torch(\._C\._VariableFunctionsClass)?", _out_functions),
}
_RENAMED = {"NonDynamicallyQuantizableLinear": "Linear", "log_sigmoid": "logsigmoid"}
_ONLY_IN_SINGE = {
    "Adan", "DeformConv2d", "FakeQuantize", "LAMB", "Lamb", "LazyModuleMixin", "Lion", "LoRALinear",
    "NoamLR", "PositionalEncoding", "RNNTLoss", "RotaryEncoding", "StochasticDepth",
    "deform_conv2d", "nth_element", "positional_encoding", "rnnt_loss", "rotary_encoding",
    "sort_by_key", "sort_by_value", "stochastic_depth",
}  # fmt: skip


def from_pytorch(dotted: str) -> Any:
    """singe's counterpart of a class or function that PyTorch saved by this name, or None."""
    module, _, name = dotted.rpartition(".")
    for pattern, ours in _MODULES.values():
        if re.fullmatch(pattern, module) and not name.startswith("_"):
            return vars(ours).get(_RENAMED.get(name, name))
    return None


def to_pytorch(value: Any) -> str | None:
    """The dotted name of PyTorch's counterpart of a class or function, if it has one."""
    return _pytorch_names().get(id(value))


def is_tensor_function(value: Any) -> bool:
    """Whether it is one of singe's functions that do nothing but compute on tensors."""
    return id(value) in _functions(nn.functional) or id(value) in _functions(_out_functions)


@functools.cache
def _functions(module: Any) -> dict[int, str]:
    """The names of its public functions, by their ids."""
    names = getattr(module, "__all__", dir(module))
    return {id(getattr(module, name)): name for name in names if not name.startswith("_")}


def _classes(module: Any) -> dict[int, str]:
    """Those that it exports or defines, and not those that it only uses."""
    exported = getattr(module, "__all__", ())
    return {
        id(each): name
        for name, each in vars(module).items()
        if isinstance(each, type)
        and name[0] != "_"
        and (name in exported or each.__module__.startswith(module.__name__))
    }


@functools.cache
def _pytorch_names() -> dict[int, str]:
    names: dict[int, str] = {}
    for theirs, (_, ours) in _MODULES.items():
        members = _functions(ours) if ours in (nn.functional, _out_functions) else _classes(ours)
        for key, name in members.items():
            if name not in _ONLY_IN_SINGE:
                names.setdefault(key, f"{theirs}.{name}")
    return names
