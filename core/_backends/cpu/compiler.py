"""Builds C++ with the system's compiler and loads it."""

from __future__ import annotations

import ctypes
import functools
import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from singe._backends import diskcache

# No contraction into FMA: a value that two kernels both compute must come out the same in each.
_FLAGS = (
    "-std=c++17", "-O3", "-shared", "-fPIC", "-w", "-fwrapv", "-ffp-contract=off",
    "-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing",
    "-march=native" if platform.machine() in ("x86_64", "AMD64") else "-mcpu=native",
)  # fmt: skip


@functools.cache
def find_compiler() -> str | None:
    """The path of the C++ compiler, which CXX may name. Without one, plans run on NumPy."""
    return shutil.which(os.environ.get("CXX") or "c++")


def load(source: str) -> ctypes.CDLL:
    processor = np.show_config("dicts")["SIMD Extensions"]  # machines may share a cache
    with tempfile.TemporaryDirectory() as scratch:
        library = Path(scratch, "kernels.so")
        key = f"{find_compiler()} {_FLAGS} {processor} {source}"
        library.write_bytes(diskcache.cached("cpu", key, lambda: _build(source, library)))
        return ctypes.CDLL(str(library))


def _build(source: str, target: Path) -> bytes:
    compiler = str(find_compiler())
    is_clang = b"clang" in subprocess.run([compiler, "--version"], capture_output=True).stdout
    # GCC's elimination of partial redundancies turns selects into branches, which don't vectorize.
    extras = [] if is_clang else ["-fno-tree-pre"]
    command = [compiler, *_FLAGS, *extras, "-x", "c++", "-", "-o", str(target)]
    result = subprocess.run(command, input=source, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(
            f"{find_compiler()} can't build singe's kernels; set CXX to another C++17 compiler, "
            f"or to 'none' to run on NumPy:\n{result.stderr[:2000]}"
        )
    return target.read_bytes()
