"""Puts back what a trace changes in the attributes of modules, and in the objects they hold."""

from __future__ import annotations

import collections
import contextlib
import types
from collections.abc import Iterable, Iterator
from typing import Any

from singe import Tensor, nn
from singe.record.onnx._export.nodes import Traced
from singe.record.onnx._export.sizes import Dim

Container = dict[Any, Any] | list[Any] | collections.deque[Any]
Saved = list[tuple[Container, list[Any]]]

_CONTAINERS = (dict, list, collections.deque)
_NOT_HELPERS = (nn.Module, Tensor, type, types.ModuleType, types.FunctionType, types.MethodType)
_DEPTH = 4  # enough for `cache.layers[0].keys`, without wandering through the whole program


@contextlib.contextmanager
def attributes_kept(root: nn.Module) -> Iterator[None]:
    """Other threads may use what a module holds, such as a queue or a logger.

    So beyond its own lists and dicts, only what came to hold parts of the trace is put back.
    """
    namespaces = [vars(each) for each in root.modules()]
    attributes = {id(x): x for each in namespaces for x in each.values()}.values()
    own = _saved([*namespaces, *(each for each in attributes if isinstance(each, _CONTAINERS))])
    held = [_saved(_containers_in([each])) for each in attributes]
    try:
        yield
    finally:
        for changed in map(_changed, held):
            if any(_has_symbols(container) for container, _ in changed):
                _restore(changed)
        _restore(_changed(own))


def _containers_in(things: Iterable[Any]) -> list[Container]:
    """The lists, dicts and objects' namespaces among them, and within those."""
    found: dict[int, Container] = {}
    for _ in range(_DEPTH):
        inner: list[Any] = []
        for each in things:
            if not isinstance(each, _CONTAINERS + _NOT_HELPERS):
                each = getattr(each, "__dict__", each)
            if isinstance(each, tuple):
                inner += each
            elif isinstance(each, _CONTAINERS) and id(each) not in found:
                found[id(each)] = each
                inner += _contents(each)
        things = inner
    return [*found.values()]


def _has_symbols(container: Container) -> bool:
    items = [x for each in _containers_in([container]) for x in _contents(each)]
    items += [x for each in items if isinstance(each, tuple) for x in each]
    return any(isinstance(x._value if isinstance(x, Tensor) else x, Traced | Dim) for x in items)


def _contents(container: Container) -> list[Any]:
    """A list's items, or a dict's keys and then its values."""
    return [*container, *container.values()] if isinstance(container, dict) else [*container]


def _saved(containers: Iterable[Container]) -> Saved:
    return [(each, _contents(each)) for each in containers]


def _changed(saved: Saved) -> Saved:
    """The others must not be touched: they may be read-only, as a config is."""
    return [(each, old) for each, old in saved if [*map(id, _contents(each))] != [*map(id, old)]]


def _restore(saved: Saved) -> None:
    for container, contents in saved:
        container.clear()
        if isinstance(container, dict):
            container.update(zip(contents, contents[len(contents) // 2 :]))
        else:
            container.extend(contents)
