"""The containers that samples and batches are made of: reading them, and making their like."""

import copy
import dataclasses
from collections import UserDict
from collections.abc import Callable, Iterable, Mapping
from types import SimpleNamespace
from typing import Any


def named_items(container: Any) -> Mapping[Any, Any] | None:
    """What a mapping, a dataclass or a namespace holds. None for anything else."""
    if isinstance(container, (dict, Mapping)):  # dict is the quicker check
        return container
    if isinstance(container, SimpleNamespace):
        return vars(container)
    if dataclasses.is_dataclass(type(container)):
        names = [field.name for field in dataclasses.fields(container)]
        return {name: getattr(container, name) for name in names if hasattr(container, name)}
    return None


def items_in(container: Any) -> Iterable[Any]:
    """What a container holds, or nothing if it is none."""
    if isinstance(container, (list, tuple)):
        return container
    named = container if isinstance(container, dict) else named_items(container)
    return () if named is None else named.values()


def map_items(container: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    """A like container of `function(item, *arguments)`. What is no container is left as it is."""
    if isinstance(container, (list, tuple)):
        items = [function(item, *arguments) for item in container]
        return getattr(container, "_make", type(container))(items)
    if (named := named_items(container)) is None:
        return container
    return with_items(container, {key: function(item, *arguments) for key, item in named.items()})


def with_items(model: Any, items: dict[Any, Any]) -> Any:
    """A container of the class of `model`, with these in place of its `named_items`."""
    if type(model) is dict:
        return items
    if isinstance(model, Mapping):
        return _like_mapping(model, items)
    twin = copy.copy(model)  # as its constructor may take other things, or convert them again
    for name, item in items.items():
        object.__setattr__(twin, name, item)  # it may be frozen
    return twin


def _like_mapping(model: Mapping[Any, Any], items: dict[Any, Any]) -> Any:
    if not isinstance(model, dict | UserDict):  # a copy of it could share its store
        try:
            return type(model)(items)  # type: ignore[call-arg]
        except TypeError:
            return items
    twin = copy.copy(model)
    for key, item in items.items():
        twin[key] = item
    if getattr(model, "__dict__", None) is model:  # a common way to make keys attributes
        twin.__dict__ = twin  # type: ignore[assignment]
    return twin
