"""Process-wide choices between speed and exactness."""

import operator
import os

from singe._engine import modes, program
from singe._threads import thread_count

__all__ = [
    "are_deterministic_algorithms_enabled",
    "get_float32_matmul_precision",
    "get_num_threads",
    "set_float32_matmul_precision",
    "set_num_threads",
    "use_deterministic_algorithms",
]


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Make GPU results repeat bit for bit, across processes too, at some cost in speed.

    It rules out atomic additions, cuDNN's nondeterministic engines, and choices made by timing.
    Every op has such a form, so `warn_only` has nothing to warn of.
    """
    modes.configure(deterministic=bool(mode))


def are_deterministic_algorithms_enabled() -> bool:
    """The mode that `use_deterministic_algorithms` set."""
    return program.settings.deterministic


def set_float32_matmul_precision(precision: str) -> None:
    """With "high" or "medium", a GPU may multiply float32 matrices in TF32; not with "highest"."""
    if precision not in ("highest", "high", "medium"):
        raise ValueError(f"the precision is 'highest', 'high' or 'medium', not {precision!r}")
    modes.configure(matmul_tf32=precision != "highest")


def get_float32_matmul_precision() -> str:
    """It is "high" if products may use TF32, and otherwise "highest"."""
    return "high" if program.settings.matmul_tf32 else "highest"


def set_num_threads(count: int) -> None:
    """Limit the threads of jit's CPU kernels and of large products, here and in child processes."""
    if operator.index(count) < 1:
        raise ValueError(f"the number of threads must be 1 or more, not {count}")
    os.environ["OMP_NUM_THREADS"] = str(operator.index(count))


def get_num_threads() -> int:
    """The most threads that one of jit's CPU kernels uses."""
    return thread_count()
