"""Loads NVIDIA's libraries from wherever pip put them, so that a machine needs only the driver."""

from __future__ import annotations

import functools
import importlib
import os
import sys
from typing import Any


@functools.cache
def frontend() -> Any:
    """cuDNN's Python package."""
    from cuda.pathfinder import load_nvidia_dynamic_lib

    # It and cuDNN open these by name alone, which finds only what is loaded or in a system folder.
    runtime = load_nvidia_dynamic_lib("cudart").abs_path
    for name in ("nvrtc", "cublasLt", "cudnn"):
        load_nvidia_dynamic_lib(name)
    # Left to search, it gives up when a toolkit of the other major version has a runtime too.
    if runtime:
        os.environ.setdefault("CUDNN_FRONTEND_CUDART_LIB_NAME", runtime)
    hides_torch = "torch" not in sys.modules  # which it would import, for seconds, if it could
    if hides_torch:
        sys.modules["torch"] = None  # type: ignore[assignment]
    try:
        cudnn = importlib.import_module("cudnn")
        cudnn.datatypes.is_torch_available()  # it remembers the answer
        return cudnn
    finally:
        if hides_torch:
            del sys.modules["torch"]
