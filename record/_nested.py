"""Turn parsed content into what the user gets: the same nesting, with real tensors."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import singe
from singe._types.dtypes import Dtype, is_differentiable
from singe.record._errors import reading
from singe.record._pytorch.dtypes import SHARED
from singe.record._pytorch.values import Global
from singe.record._record import as_tensor
from singe.record._stand_in import StandIn
from singe.record._stored import Content, StoredTensor
from singe.record._tree import KeyPath, check_depth, descend, dotted


def read_nested(
    content: Content, key: str | None, place: Callable[[Any, str], Any] | None = None
) -> Any:
    """Read everything under `key`. `place` moves a tensor, given where it was saved from."""
    with reading(content.name):
        root = descend(content.root, key)
        content.check(tensors_in(root))
    tensors: dict[Hashable, singe.Tensor] = {}

    def read_once(path: KeyPath, stored: StoredTensor) -> singe.Tensor:
        identity = stored.identity, stored.is_parameter, stored.requires_grad
        if identity not in tensors:
            tensors[identity] = read(path, stored)
        return tensors[identity]

    def read(path: KeyPath, stored: StoredTensor) -> singe.Tensor:
        with reading(f"{content.name}, tensor {dotted(path)!r}"):
            tensor = as_tensor(stored.read())
        if place is not None:
            tensor = place(tensor, stored.location)
        requires_grad = stored.requires_grad and is_differentiable(tensor.dtype)
        if stored.is_parameter:
            return singe.nn.Parameter(tensor, requires_grad=requires_grad)
        return tensor.requires_grad_() if requires_grad else tensor

    return replace_tensors(root, read_once)


def tensors_in(root: Any) -> dict[str, StoredTensor]:
    """Every tensor under `root`, even those that are in no state dict, by a name for messages."""
    found: dict[str, StoredTensor] = {}

    def note(path: KeyPath, stored: StoredTensor) -> StoredTensor:
        name = dotted(path)
        found[f"{name} ({len(found)})" if name in found else name] = stored
        return stored

    replace_tensors(root, note)
    return found


def replace_tensors(root: Any, convert: Callable[[KeyPath, StoredTensor], Any]) -> Any:
    """A copy of `root` with its tensors converted. Shared and circular references stay so."""
    copies: dict[int, Any] = {}

    def visit(node: Any, path: KeyPath) -> Any:
        if isinstance(node, StoredTensor):
            return convert(path, node)
        if isinstance(node, Global):
            is_dtype = node.name.removeprefix("torch.") in SHARED
            return Dtype(SHARED[node.last]) if is_dtype else StandIn(node.name)
        if not isinstance(node, dict | list | deque | tuple | set | frozenset | StandIn):
            return node
        if id(node) not in copies:
            check_depth(len(path))
            fill(node, path)
        return copies[id(node)]

    def fill(node: Any, path: KeyPath) -> None:
        """Mutable copies are noted before they are filled, which ends a cycle."""
        inside = node
        if isinstance(node, StandIn):  # A subclass of dict or list becomes a plain one.
            inside = node._entries or node._items or node
        new: Any
        if isinstance(inside, dict):
            new = copies[id(node)] = type(inside)()
            fill_dict(new, inside, path)
            if hasattr(inside, "_metadata"):
                new._metadata = visit(inside._metadata, (*path, "_metadata"))
        elif isinstance(inside, list | deque):
            new = deque(maxlen=inside.maxlen) if isinstance(inside, deque) else []
            copies[id(node)] = new
            new.extend(visit_items(inside, path))
        elif isinstance(inside, StandIn):
            new = copies[id(node)] = StandIn(inside.saved_class)
            new.saved_args = visit(inside.saved_args, (*path, "saved_args"))
            new.saved_state = visit(inside.saved_state, (*path, "saved_state"))
            fill_dict(vars(new), vars(inside), path)
        else:
            copies[id(node)] = type(inside)(visit_items(inside, path))

    def visit_items(items: Iterable[Any], path: KeyPath) -> list[Any]:
        return [visit(item, (*path, index)) for index, item in enumerate(items)]

    def fill_dict(new: Any, old: dict[Any, Any], path: KeyPath) -> None:
        for key, value in old.items():
            new[visit(key, (*path, "key"))] = visit(value, (*path, key))

    return visit(root, ())
