"""The functions of `cuda.bindings` return a status, followed by their results."""

from typing import Any

from cuda.bindings import driver


def results_of(returned: tuple[Any, ...]) -> tuple[Any, ...]:
    status, results = returned[0], returned[1:]
    if status:
        raise RuntimeError(f"CUDA failed with {status!r}")
    return results


def newest(name: str) -> Any:
    """The driver's function as CUDA 13 has it. CUDA 12 calls that form `name_v2`."""
    return getattr(driver, f"{name}_v2", None) or getattr(driver, name)
