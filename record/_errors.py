"""The one error that a bad file raises, its wording, and the limits past which one is refused."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

# docs/records.md states these limits.
MAX_DEPTH = 128
MAX_NAME_LENGTH = 4096
MAX_REPEATED_ENTRIES = 500_000
MAX_AXES = 64
MAX_TENSOR_BYTES = 64 << 30
MAX_JSON_BYTES = 100_000_000  # The safetensors library's own limit.
MAX_PICKLE_BYTES = 2 << 30
# Tensors may outgrow their file (compressed, expanded or sparse) by this much and no more.
FREE_BYTES = 1 << 30
MAX_GROWTH = 1100


class RecordError(Exception):
    """A checkpoint can't be read or written as asked. The message names the file and the cause."""


class MissingRecordError(RecordError, FileNotFoundError):
    """No such file. Code written for `torch.load` catches this as FileNotFoundError."""


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn whatever goes wrong while parsing `name` into a RecordError that names it."""
    try:
        yield
    except RecordError as error:
        raise type(error)(f"{name}: {error}") from error.__cause__
    except FileNotFoundError as error:
        raise MissingRecordError(f"{name}: no such file") from error
    except OSError as error:
        raise RecordError(f"{name}: {error.strerror or error}") from error
    except MemoryError as error:
        raise RecordError(f"{name}: there is not enough memory to read it") from error
    except Exception as error:  # Damaged bytes can make a parser fail in any way.
        cause = f"{type(error).__name__}: {error!s:.200}"
        raise RecordError(f"{name}: the file is damaged ({cause})") from error


def listing(names: Iterable[str], most: int = 20) -> str:
    """The first few names, quoted, for an error message."""
    rest = iter(names)
    shown = ", ".join(repr(name[:200]) for name in islice(rest, most))
    hidden = sum(1 for _ in rest)
    return f"{shown} and {hidden} more" if hidden else shown or "none"


def suggestion(name: str, names: Iterable[str]) -> str:
    """A hint at the nearest of `names`, or nothing."""
    nearest = difflib.get_close_matches(name, list(names), n=1)
    return f" (did you mean {nearest[0]!r}?)" if nearest else ""
