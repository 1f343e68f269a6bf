"""`save_onnx`."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx

from singe._engine.modes import modes
from singe.record._atomic import File
from singe.record.onnx._export import files
from singe.record.onnx._export.capture import Capturer
from singe.record.onnx._export.model import built
from singe.record.onnx._export.modules import Modules
from singe.record.onnx._export.probing import general_trace
from singe.record.onnx._export.signature import DynamicAxes, Signature
from singe.record.onnx._export.verifying import verify

_OPSETS = range(14, onnx.defs.onnx_opset_version() + 1)
_DEFAULT_OPSET = 21  # the first with int4

# The other arguments of `torch.onnx.export`. Hints choose how it works, and not what the file does.
_HINTS = {"do_constant_folding", "dynamo", "fallback", "optimize", "verbose", "autograd_inlining"}
_ONLY: dict[str, tuple[Any, ...]] = {
    "export_params": (True,),
    "training": ("EVAL",),
    "operator_export_type": ("ONNX",),
    **dict.fromkeys(
        [
            "artifacts_dir",
            "custom_opsets",
            "custom_translation_table",
            "dump_exported_program",
            "dynamic_shapes",
            "export_modules_as_functions",
            "keep_initializers_as_inputs",
            "profile",
            "report",
            "verify",
        ],
        (False,),
    ),
}
_ADVICE = {
    "dynamic_shapes": "give dynamic_axes",
    "training": "leave it out, since a model is exported in evaluation mode",
}


def save_onnx(
    model: Callable[..., Any],
    args: Any = (),
    f: File | None = None,
    kwargs: Mapping[str, Any] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    dynamic_axes: DynamicAxes | None = None,
    *,
    opset_version: int | None = None,
    external_data: bool | None = None,
    **options: Any,
) -> None:
    """Write what `model(*args, **kwargs)` computes in evaluation mode as an ONNX file.

    The model is left as it was, and so is the file if the export fails.

    Args:
        model: A Module or a function, on any device.
        args: An example: a tensor, or a tuple of arguments. Their tensors, which may be in tuples,
            lists, dicts and dataclasses, become the file's inputs. Numbers, strings and None are
            fixed.
        f: A path, or a file that is open for writing bytes.
        kwargs: The example's keyword arguments. Without it, a dict at the end of `args` is those.
        input_names: For the first inputs, in order. The rest are named after their parameters.
        output_names: For the first outputs. The rest are named after their keys, or "output".
        dynamic_axes: The axes that may have any size, as in `{"x": {0: "batch"}}` or `{"x": [0]}`.
        opset_version: From 14 up; by default 21.
        external_data: Whether the weights go to a second file, `f` + ".data". By default they do
            past 2 GB.
        options: Others of `torch.onnx.export`. Those that would change the file are refused.

    Raises:
        ExportError: With the model's line, if that branches on a tensor's value, fixes a dynamic
            size, keeps state between calls, or uses an op that ONNX lacks.
    """
    _check_options(options)
    opset = _DEFAULT_OPSET if opset_version is None else opset_version
    if opset not in _OPSETS:
        raise ValueError(f"opset_version must be from {_OPSETS[0]} to {_OPSETS[-1]}, not {opset}")
    if not callable(model):
        raise TypeError(f"save_onnx takes a Module or a function, not {type(model).__name__}")
    if not (isinstance(f, str | os.PathLike) or hasattr(f, "write")):
        raise TypeError(f"save_onnx's third argument is a path or an open file, not {f!r}")
    for name, given in {"kwargs": kwargs, "dynamic_axes": dynamic_axes}.items():
        if not isinstance(given, Mapping | None):
            raise TypeError(f"{name} must be a dict, not {given!r}")
    names = [_names("input_names", input_names), _names("output_names", output_names)]
    args = args if isinstance(args, tuple) else (args,)
    if kwargs is None and args and isinstance(args[-1], dict):
        args, kwargs = args[:-1], args[-1]

    modes.recorder.flush()
    signature = Signature(model, args, kwargs or {}, names[0], names[1], dynamic_axes or {})
    assert f is not None
    with contextlib.closing(Modules(model)) as modules:
        modules.evaluate(*modules.roots.values())
        with contextlib.closing(Capturer(model, modules, signature, opset)) as capturer:
            trace = general_trace(capturer)
            proto, initializers = built(capturer, trace)
            verify(capturer, trace)
            files.write(proto, initializers, f, external_data)


def _names(argument: str, names: Sequence[str] | None) -> list[str]:
    if isinstance(names, str) or not all(isinstance(each, str) and each for each in names or ()):
        raise TypeError(f"{argument} must be a list of names, not {names!r}")
    return list(names or ())


def _check_options(options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        if name not in _HINTS and name not in _ONLY:
            raise TypeError(f"save_onnx has no argument {name!r}")
        if name in _ONLY and value is not None and getattr(value, "name", value) not in _ONLY[name]:
            advice = _ADVICE.get(name, "leave it out")
            raise NotImplementedError(f"singe can't export with {name}={value!r}; {advice}")
