"""A model's tensors by name, and putting back whatever a trace changes in the model."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

from singe import Tensor, nn
from singe._engine.dispatch import snapshot, value_of
from singe._engine.value import Value
from singe._ops.random import default_generator
from singe.nn._uninitialized import is_lazy
from singe.record.onnx._export.errors import model_line, refusal
from singe.record.onnx._export.nodes import Block, Traced, Write, needed

Container = dict[Any, Any] | list[Any]


class State:
    """`names` has the value of each parameter, buffer and other tensor attribute of the modules."""

    def __init__(self, model: Any) -> None:
        self._roots = _roots_of(model)
        self._values: dict[Tensor, Value] = {}
        self.names: dict[Value, str] = {}
        for name, tensor in self._tensors():
            if is_lazy(tensor):
                raise ValueError(f"{name} has no values yet; call the model once first")
            if tensor.is_meta:
                raise ValueError(f"{name} is on the meta device; load its values first")
            if tensor not in self._values:  # a tied one has the first of its names
                self._values[tensor] = snapshot(tensor)
                self.names.setdefault(self._values[tensor], name)
        self.parameters = {x for each, x in self._values.items() if isinstance(each, nn.Parameter)}

    def _modules(self) -> Iterator[tuple[str, nn.Module]]:
        for name, root in self._roots.items():
            yield from root.named_modules(prefix=name)

    def _tensors(self) -> Iterator[tuple[str, Tensor]]:
        for path, module in self._modules():
            for name, each in (module._parameters | module._buffers | vars(module)).items():
                if isinstance(each, Tensor) and not each.is_sparse:
                    yield f"{path}.{name}".lstrip("."), each

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[None]:
        """A block in evaluation mode, after which the modules' attributes are as they were.

        So a cache that the model fills in the block doesn't keep tensors that have no values.
        """
        attributes = [x for _, each in self._modules() for x in (vars(each), *vars(each).values())]
        saved = [(each, _contents(each)) for each in attributes if isinstance(each, dict | list)]
        held = [(each, value_of(each), each._alias) for each in self._values]
        random_state = default_generator.get_state()
        try:
            for root in self._roots.values():
                root.eval()
            for tensor, value, _ in held:
                if value.is_exported:  # each op would take a nameless copy of what NumPy shares
                    tensor._value, tensor._alias = self._values[tensor], None
            yield
        finally:
            default_generator.set_state(random_state)
            for container, contents in saved:
                _restore(container, contents)
            for tensor, value, alias in held:
                if value.is_exported or isinstance(tensor._value, Traced):
                    tensor._value, tensor._alias = value, alias

    def check_unchanged(self, block: Block, writes: Sequence[Write]) -> None:
        """Refuse a model whose next call would find a tensor changed that this one read."""
        lines = {write.old: write.line for write in writes if write.owner() is not None}
        now = dict(self._tensors())
        for old, name in self.names.items():
            if name in now and isinstance(new := value_of(now[name]), Traced) and new is not old:
                lines.setdefault(old, new.node.line if new.node else model_line())
        read = {each for node in needed(block.nodes, block.outputs) for each in node.operands}
        for old, line in lines.items():
            if old in read:
                what = repr(self.names[old]) if old in self.names else "a tensor from outside"
                raise refusal(
                    f"the model changes {what}, which it also reads, and an ONNX graph keeps no "
                    "state between calls; take the tensor as an input, and return the new one",
                    line,
                )


def _roots_of(model: Any) -> dict[str, nn.Module]:
    """The module itself, that of a bound method, or those that a function names."""
    if isinstance(model, functools.partial):
        return _roots_of(model.func)
    if isinstance(owner := getattr(model, "__self__", model), nn.Module):
        return {"": owner}
    if not inspect.isfunction(function := inspect.unwrap(model)):
        return {}
    around = inspect.getclosurevars(function)
    named = {**around.globals, **around.nonlocals}
    return {name: each for name, each in named.items() if isinstance(each, nn.Module)}


def _contents(container: Container) -> list[Any]:
    """A list's items, or a dict's keys and then its values."""
    return [*container, *container.values()] if isinstance(container, dict) else [*container]


def _restore(container: Container, contents: list[Any]) -> None:
    """One that is unchanged is not touched: it may be read-only, as a config is."""
    if [*map(id, _contents(container))] == [*map(id, contents)]:
        return
    if isinstance(container, dict):
        container.clear()
        container.update(zip(contents, contents[len(contents) // 2 :]))
    else:
        container[:] = contents
