"""A model's tensors by name, which a trace may read but not change."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from singe import Tensor, nn
from singe._engine.dispatch import snapshot, value_of
from singe._engine.value import Value
from singe.nn._uninitialized import is_lazy
from singe.record.onnx._export.attributes import attributes_kept
from singe.record.onnx._export.errors import model_line, refusal
from singe.record.onnx._export.modules import Modules
from singe.record.onnx._export.nodes import Block, Traced, Write, needed


class State:
    """`names` has the value of each parameter, buffer and other tensor attribute of the modules."""

    def __init__(self, modules: Modules) -> None:
        self._modules = modules
        self._values: dict[Tensor, Value] = {}
        self.names: dict[Value, str] = {}
        self.parameters: set[Value] = set()

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[None]:
        """A block after which the modules' attributes are as they were.

        So a cache that the model fills in the block doesn't keep tensors that have no values.
        """
        with contextlib.ExitStack() as stack:

            def borrow(prefix: str, root: nn.Module) -> None:
                stack.enter_context(attributes_kept(root))
                for name, tensor in _tensors({prefix: root}):
                    if not isinstance(tensor._value, Traced):  # unless a trace made the module
                        self._borrow(name, tensor, stack)

            for prefix, root in self._modules.roots.items():
                borrow(prefix, root)
            with self._modules.watched(borrow):
                yield

    def _borrow(self, name: str, tensor: Tensor, stack: contextlib.ExitStack) -> None:
        if tensor not in self._values:  # a tied one has the first of its names
            self._values[tensor] = snapshot(tensor)
            self.names.setdefault(self._values[tensor], name)
            if isinstance(tensor, nn.Parameter):
                self.parameters.add(self._values[tensor])
        value = value_of(tensor)
        stack.callback(_give_back, tensor, value, tensor._alias)
        if value.is_exported:  # each op would take a nameless copy of what NumPy shares
            tensor._value, tensor._alias = self._values[tensor], None

    def check_unchanged(self, block: Block, writes: Sequence[Write]) -> None:
        """Refuse a model whose next call would find a tensor changed that this one read."""
        lines = {write.old: write.line for write in writes if write.owner() is not None}
        now = dict(_tensors(self._modules.roots))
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


def _tensors(roots: Mapping[str, nn.Module]) -> Iterator[tuple[str, Tensor]]:
    for prefix, root in roots.items():
        for path, module in root.named_modules(prefix=prefix):
            for key, each in (module._parameters | module._buffers | vars(module)).items():
                if not isinstance(each, Tensor) or each.is_sparse:
                    continue
                name = f"{path}.{key}".lstrip(".")
                if is_lazy(each):
                    raise ValueError(f"{name} has no values yet; call the model once first")
                if each.is_meta:
                    raise ValueError(f"{name} is on the meta device; load its values first")
                yield name, each


def _give_back(tensor: Tensor, value: Value, alias: Any) -> None:
    if value.is_exported or isinstance(tensor._value, Traced):
        tensor._value, tensor._alias = value, alias
