"""A checkpoint's keys as the rows of a tree, made without reading any tensor."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from singe.record._stand_in import StandIn
from singe.record._stored import StoredTensor
from singe.record._tree import CONTAINERS, KeyPath, children, dotted, find, flatten

_ITEMS_SHOWN = 12
_TEXT_SHOWN = 60


@dataclass(frozen=True)
class Row:
    """One key, which holds a tensor, another value (in brief), or else further rows."""

    key: str
    is_last: tuple[bool, ...]  # Among its siblings, for each ancestor and then for itself.
    tensor: StoredTensor | None = None
    value: str | None = None


def outline(root: Any) -> list[Row]:
    """The rows under `root`. Only containers that lead to tensors are opened."""
    branches = {path[:end] for path, _ in find(root) for end in range(len(path))}

    def rows(node: Any, path: KeyPath, is_last: tuple[bool, ...]) -> Iterator[Row]:
        # A saved module is shown as its state dict.
        entries = list(flatten(node).items() if isinstance(node, StandIn) else children(node))
        for index, (key, child) in enumerate(entries):
            name, position = dotted((key,)), (*is_last, index == len(entries) - 1)
            if isinstance(child, StoredTensor):
                yield Row(name, position, tensor=child)
            elif (*path, key) in branches:
                yield Row(name, position)
                yield from rows(child, (*path, key), position)
            else:
                yield Row(name, position, value=_summary(child))

    if isinstance(root, StoredTensor):
        return [Row("", (True,), tensor=root)]
    if not isinstance(root, CONTAINERS):
        return [Row("", (True,), value=_brief(root))]
    return list(rows(root, (), ()))


def _summary(value: Any) -> str:
    """One line, with the first few items of a container."""
    if isinstance(value, StandIn) or not isinstance(value, CONTAINERS):
        return _brief(value)
    is_dict = isinstance(value, dict)
    items = [
        f"{_brief(key)}: {_brief(item)}" if is_dict else _brief(item)
        for key, item in islice(children(value), _ITEMS_SHOWN)
    ]
    text = ", ".join(items + ["..."] * (len(value) > _ITEMS_SHOWN))
    return f"{{{text}}}" if is_dict else f"[{text}]"


def _brief(value: Any) -> str:
    if isinstance(value, StandIn):
        return f"<{value.saved_class}>"
    if isinstance(value, np.ndarray):
        return f"<array {list(value.shape)} {value.dtype}>"
    if isinstance(value, (*CONTAINERS, set, frozenset, slice)):
        return f"<{type(value).__name__}>"
    if isinstance(value, str | bytes):
        return repr(value[:_TEXT_SHOWN]) + "..." * (len(value) > _TEXT_SHOWN)
    return str(value)[:_TEXT_SHOWN]
