"""One docstring for a family of layers, or for a layer and the function that it calls."""

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)

_ARGUMENT = re.compile(r"^    (\w+(?:, \w+)*): .*\n(?:        .*\n)*", re.MULTILINE)


def docstring_for(cls: type, source: Any) -> str:
    """The docstring of `source`, without the arguments that `cls` does not take."""
    taken = inspect.signature(cls).parameters.keys()
    text, heading, arguments = f"{inspect.getdoc(source) or ''}\n".partition("\nArgs:\n")
    kept = [each[0] for each in _ARGUMENT.finditer(arguments) if taken & each[1].split(", ")]
    return (text + heading + "".join(kept) if kept else text).rstrip()


def with_details_of(relative: type) -> Callable[[Class], Class]:
    """Add to a class's docstring all of a relative's but its first paragraph."""

    def decorate(cls: Class) -> Class:
        _, _, details = docstring_for(cls, relative).partition("\n\n")
        cls.__doc__ = f"{inspect.getdoc(cls)}\n\n{details}"
        return cls

    return decorate
