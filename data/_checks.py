"""Argument checks and error wording shared by the package."""

from collections.abc import Callable
from numbers import Integral
from typing import Any


def whole_number(name: str, value: Any, minimum: int) -> int:
    """Return `value` as an int, or raise if it is not a whole number of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or value < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, but got {value!r}")
    return int(value)


def position_in(dataset: Any, index: int) -> int:
    """Resolve a negative index, and raise IndexError for one past either end."""
    length = len(dataset)
    if not -length <= index < length:
        raise IndexError(f"index {index} is out of range for a dataset of {length} samples")
    return int(index) % length


def failure(subject: str, error: Exception) -> Exception:
    """Restate `error` to name the sample it came from, in its own type where that is possible."""
    message = f"{subject} failed to load: {type(error).__name__}: {error}"
    # A StopIteration would pass for the end of the epoch.
    kind: Callable[[str], Exception] = (
        RuntimeError if isinstance(error, StopIteration) else type(error)
    )
    try:
        restated = kind(message)
        return restated if subject in str(restated) else RuntimeError(message)
    except Exception:
        return RuntimeError(message)
