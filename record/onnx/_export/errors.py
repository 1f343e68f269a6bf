"""The error of a model that ONNX can't hold, and the line of the model that it names."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Iterable
from types import FrameType

_LIBRARIES = {*sys.stdlib_module_names, "numpy", "singe"}
_MODELS = ("singe.models.", "singe.examples.")
_SYMBOLS = ("singe._types.symbols", "singe.record.onnx._export.sizes")


class ExportError(RuntimeError):
    """No ONNX graph does what the model does. The message has the cause, the fix and the line."""


def refusal(reason: str, line: str) -> ExportError:
    return ExportError(f"{reason}\n  {line}")


def model_line() -> str:
    """The innermost line of the model's own code that is running."""
    return _first_in_model(traceback.walk_stack(sys._getframe()))


def line_of(error: BaseException) -> str:
    """The innermost line of the model's own code that an error passed through."""
    frames = reversed([*traceback.walk_tb(error.__traceback__)])
    return _first_in_model(frames) or model_line()


def is_asked_by_model() -> bool:
    """Whether it is the model that is using a symbol, rather than one of singe's ops."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
    return _is_in_model(next(each for each in frames if _module(each) not in _SYMBOLS))


def _first_in_model(frames: Iterable[tuple[FrameType, int]]) -> str:
    for frame, number in frames:
        if _is_in_model(frame):
            return f'File "{frame.f_code.co_filename}", line {number}'
    return ""


def _is_in_model(frame: FrameType) -> bool:
    module = _module(frame)
    return module.startswith(_MODELS) or module.partition(".")[0] not in _LIBRARIES


def _module(frame: FrameType) -> str:
    return frame.f_globals.get("__name__", "")
