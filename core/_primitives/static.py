"""The decorator that declares an op's static arguments."""

import dataclasses
from typing import Any, TypeVar, dataclass_transform

Class = TypeVar("Class", bound=type)


@dataclass_transform(frozen_default=True)
def static(cls: Class) -> Class:
    """A frozen dataclass, except that only the type checker refuses a write.

    Python compiles each method of a dataclass as it is imported, and this needs three, not six.
    Its instances, which every call of an op makes, also take half the time to build.
    """
    setattr(cls, "__repr__", _describe)  # noqa: B010
    dataclasses.dataclass(repr=False, unsafe_hash=True)(cls)
    return cls


def _describe(self: Any) -> str:
    fields = (f"{each.name}={getattr(self, each.name)!r}" for each in dataclasses.fields(self))
    return f"{type(self).__qualname__}({', '.join(fields)})"
