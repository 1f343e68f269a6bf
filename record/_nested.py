"""Turn parsed content into what the user gets: the same nesting, with real tensors."""

import copy
from collections import deque
from collections.abc import Callable, Hashable
from typing import Any

import singe
from singe.record._pytorch.dtypes import SHARED
from singe.record._pytorch.values import Global
from singe.record._record import as_tensor
from singe.record._stand_in import StandIn
from singe.record._stored import Content, StoredTensor
from singe.record._tree import check_depth, dotted

Path = tuple[Any, ...]


def read_nested(content: Content, root: Any, place: Callable[[Any, str], Any] | None = None) -> Any:
    """Read every tensor under `root`. `place` moves one, given where it was saved from."""
    tensors: dict[Hashable, singe.Tensor] = {}

    def read(_: Path, stored: StoredTensor) -> Any:
        key = stored.identity, stored.is_parameter, stored.requires_grad
        if key not in tensors:
            tensor = as_tensor(stored.read())
            tensor = tensor if place is None else place(tensor, stored.location)
            if stored.is_parameter:
                tensor = singe.nn.Parameter(tensor, requires_grad=stored.requires_grad)
            tensors[key] = tensor.requires_grad_() if stored.requires_grad else tensor
        return tensors[key]

    content.check(tensors_in(root))
    return replace_tensors(root, read)


def tensors_in(root: Any) -> dict[str, StoredTensor]:
    """Every tensor under `root`, even those that are in no state dict, by a name for messages."""
    found: dict[str, StoredTensor] = {}

    def note(path: Path, stored: StoredTensor) -> StoredTensor:
        name = dotted(path)
        found[f"{name} ({len(found)})" if name in found else name] = stored
        return stored

    replace_tensors(root, note)
    return found


def replace_tensors(root: Any, convert: Callable[[Path, StoredTensor], Any]) -> Any:
    """A copy of `root` with its tensors converted. Shared and circular references stay so."""
    copies: dict[int, Any] = {}

    def visit(node: Any, path: Path) -> Any:
        if isinstance(node, StoredTensor):
            return convert(path, node)
        if isinstance(node, Global):
            is_dtype = node.name.removeprefix("torch.") in SHARED
            return SHARED[node.last] if is_dtype else StandIn(node.name)
        if not isinstance(node, dict | list | deque | tuple | set | frozenset | StandIn):
            return node
        if id(node) not in copies:
            check_depth(len(path))
            fill(node, path)
        return copies[id(node)]

    def fill(node: Any, path: Path) -> None:
        """Mutable copies are noted before they are filled, which ends a cycle."""
        inside = (node._entries or node._items or node) if isinstance(node, StandIn) else node
        if isinstance(inside, dict):
            new = copies[id(node)] = type(inside)()
            fill_dict(new, inside, path)
        elif isinstance(inside, list | deque):
            new = copies[id(node)] = copy.copy(inside)
            new.clear()
            new.extend([visit(item, (*path, index)) for index, item in enumerate(inside)])
        elif isinstance(inside, StandIn):
            new = copies[id(node)] = StandIn(inside.saved_class)
            new.saved_args = visit(inside.saved_args, (*path, "saved_args"))
            new.saved_state = visit(inside.saved_state, (*path, "saved_state"))
            fill_dict(vars(new), vars(inside), path)
        else:
            items = [visit(item, (*path, index)) for index, item in enumerate(inside)]
            copies[id(node)] = type(inside)(items)

    def fill_dict(new: Any, old: dict[Any, Any], path: Path) -> None:
        for key, value in old.items():
            new[visit(key, (*path, "key"))] = visit(value, (*path, key))

    return visit(root, ())
