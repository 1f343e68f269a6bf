"""Switches that are never on, and hints to compilers that singe doesn't need."""

import contextlib
import enum
import importlib
import types
import typing
from typing import Any

import singe
from singe._engine.exporting import is_exporting
from singe.compat._catalog import provide
from singe.compat._missing import missing


def never(*args: Any, **kwargs: Any) -> bool:
    return False


def hint(*args: Any, **kwargs: Any) -> None:
    """It would change only the speed, so it does nothing."""


def unchanged(decorated: Any = None, *args: Any, **options: Any) -> Any:
    """A decorator, with or without arguments, that tells a compiler how to treat a function."""
    return decorated if callable(decorated) or isinstance(decorated, property) else unchanged


class _Block(contextlib.nullcontext[None], contextlib.ContextDecorator):
    """A hint that lasts for a block or a function."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()


def _script(obj: Any, *args: Any, **options: Any) -> Any:
    """A scripted function gives what its Python does. A scripted module is a format."""
    return (_script_module if isinstance(obj, singe.nn.Module) else unchanged)(obj)


def _isinstance(obj: Any, kind: Any) -> bool:
    """`isinstance` that also takes an annotation, such as `list[Tensor]`."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType) or isinstance(kind, tuple):
        return any(_isinstance(obj, each) for each in parts or kind)
    if not isinstance(obj, origin or kind):
        return False
    if origin is dict:
        return all(_isinstance(item, tuple[parts]) for item in obj.items())  # type: ignore[valid-type]
    if origin is tuple and ... not in parts:
        return len(obj) == len(parts) and all(map(_isinstance, obj, parts))
    return not origin or all(_isinstance(item, parts[0]) for item in obj)


def _from_onnx(name: str) -> property:
    """Imported on first use, since it needs the `onnx` package."""
    return property(lambda _: getattr(importlib.import_module("singe.record.onnx"), name))


_EXPORT_TYPES = "ONNX ONNX_ATEN ONNX_ATEN_FALLBACK ONNX_FALLTHROUGH"
_script_module = missing("torch.jit.script", "use the module itself, and save its state_dict()")

# Your Python always runs as it is written: nothing scripts, compiles or captures it. Only an export
# traces it, and then libraries must leave out their branches on values.

provide("torch.jit", is_scripting=never, is_tracing=never, script=_script, isinstance=_isinstance)
provide("torch.jit", annotate=lambda kind, value: value, Attribute=lambda value, kind: value)
provide("torch.jit", export=unchanged, ignore=unchanged, interface=unchanged, unused=unchanged)
provide("torch.jit", script_if_tracing=unchanged, _script_if_tracing=unchanged)
provide("torch.jit", _overload=unchanged, _overload_method=unchanged)
provide("torch.fx", wrap=lambda function_or_name: function_or_name)
provide("torch.fx._symbolic_trace", is_fx_tracing=never, is_fx_symbolic_tracing=never)
provide("torch.onnx", is_in_onnx_export=is_exporting, register_custom_op_symbolic=hint)
provide("torch.onnx", export=_from_onnx("save_onnx"), OnnxExporterError=_from_onnx("ExportError"))
provide("torch.onnx", TrainingMode=enum.Enum("TrainingMode", "EVAL PRESERVE TRAINING"))
provide("torch.onnx", OperatorExportTypes=enum.Enum("OperatorExportTypes", _EXPORT_TYPES))
provide("torch.onnx.symbolic_helper", parse_args=unchanged)
provide("torch._C", _get_tracing_state=hint, _log_api_usage_once=hint)
provide("torch._C", DispatchKeySet=lambda key: frozenset([key]))  # named at import, never used
provide("torch.cuda", is_current_stream_capturing=never)
provide("torch.utils._python_dispatch", is_traceable_wrapper_subclass=never)
provide(
    "torch.{compiler _dynamo}",
    is_compiling=is_exporting,
    is_dynamo_compiling=never,
    is_exporting=is_exporting,
    allow_in_graph=unchanged,
    assume_constant_result=unchanged,
    disable=unchanged,
    cudagraph_mark_step_begin=hint,
    graph_break=hint,
    mark_dynamic=hint,
    mark_static=hint,
    mark_static_address=hint,
    reset=hint,
    set_stance=_Block,
)
provide("torch.compiler", compile=singe.compile)
provide("torch._inductor", cudagraph_mark_step_begin=hint)
provide("torch._dynamo._trace_wrapped_higher_order_op", TransformGetItemToIndex=_Block)
provide("torch._dynamo.utils", is_compile_supported=never)

# singe chooses its own kernels and threads.

_SDPBackend = enum.Enum("_SDPBackend", "MATH FLASH_ATTENTION EFFICIENT_ATTENTION CUDNN_ATTENTION")
provide("torch.nn.attention", SDPBackend=_SDPBackend, sdpa_kernel=_Block)
for _kernel in ("cudnn", "flash", "math", "mem_efficient"):
    setattr(singe.backends.cuda, f"enable_{_kernel}_sdp", hint)
singe.backends.cuda.sdp_kernel = _Block
provide("torch.autograd.profiler", record_function=_Block)
provide("torch.profiler", record_function=_Block)
provide("torch.cuda.nvtx", range=_Block, range_push=hint, range_pop=hint, mark=hint)
provide("torch.multiprocessing", set_sharing_strategy=hint)
provide("torch", set_num_interop_threads=hint, get_num_interop_threads=lambda: 1)
provide("torch", set_flush_denormal=never)  # False is PyTorch's answer where it can't
provide("torch.cuda", ipc_collect=hint)

# There is one process, and no accelerator but NVIDIA's.

provide("torch.distributed", is_available=never, is_initialized=never)
provide("torch.distributed", is_torchelastic_launched=never)
provide("torch.{mps mtia xpu}", is_available=never, device_count=lambda: 0)
provide("torch.xpu", is_current_stream_capturing=never)
provide("torch.cpu", is_available=lambda: True, device_count=lambda: 1)
provide("torch.cpu", current_device=lambda: "cpu", synchronize=hint)
