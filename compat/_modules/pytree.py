"""`torch.utils._pytree`: nests of containers, taken apart into leaves and put together again."""

import itertools
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from singe.compat._catalog import provide

Context = Any  # what a container needs, apart from its children, to be made again
IsLeaf = Callable[[Any], bool] | None

_DICTS = (dict, OrderedDict, defaultdict)


class NodeDef(NamedTuple):
    flatten_fn: Callable[[Any], tuple[list[Any], Context]]
    unflatten_fn: Callable[[list[Any], Context], Any]


class TreeSpec(NamedTuple):
    """A nest without its leaves. A leaf's `type` is None."""

    type: Any = None
    context: Context = None
    children_specs: tuple["TreeSpec", ...] = ()

    @property
    def num_leaves(self) -> int:
        return sum(child.num_leaves for child in self.children_specs) if self.type else 1


def _dict_flatten(mapping: Mapping[Any, Any]) -> tuple[list[Any], Context]:
    return list(mapping.values()), list(mapping)


def _dict_flatten_with_keys(mapping: Mapping[Any, Any]) -> tuple[list[Any], Context]:
    return list(mapping.items()), list(mapping)


def _dict_unflatten(values: Iterable[Any], keys: Context) -> dict[Any, Any]:
    return dict(zip(keys, values))


SUPPORTED_NODES: dict[Any, NodeDef] = {
    tuple: NodeDef(lambda items: (list(items), None), lambda items, _: tuple(items)),
    list: NodeDef(lambda items: (list(items), None), lambda items, _: items),
    dict: NodeDef(_dict_flatten, _dict_unflatten),
    OrderedDict: NodeDef(_dict_flatten, lambda values, keys: OrderedDict(zip(keys, values))),
    defaultdict: NodeDef(
        lambda mapping: (list(mapping.values()), (mapping.default_factory, list(mapping))),
        lambda values, context: defaultdict(context[0], zip(context[1], values)),
    ),
    deque: NodeDef(lambda items: (list(items), items.maxlen), deque),
    NamedTuple: NodeDef(lambda items: (list(items), type(items)), lambda items, cls: cls(*items)),
}


def register_pytree_node(cls: type, flatten_fn: Any, unflatten_fn: Any, **for_export: Any) -> None:
    SUPPORTED_NODES[cls] = NodeDef(flatten_fn, unflatten_fn)


def _kind_of(tree: Any) -> Any:
    return NamedTuple if isinstance(tree, tuple) and hasattr(tree, "_fields") else type(tree)


def _parts_like(spec: TreeSpec, tree: Any) -> list[Any]:
    """What `tree` has in the place of each of the spec's leaves. Dicts match by their keys."""
    if spec.type is None:
        return [tree]
    keys = spec.context[1] if spec.type is defaultdict else spec.context
    if spec.type in _DICTS and type(tree) in _DICTS and tree.keys() == set(keys):
        children = [tree[key] for key in keys]
    elif spec.type not in _DICTS and spec.type is _kind_of(tree):
        children = SUPPORTED_NODES[spec.type].flatten_fn(tree)[0]
    else:
        raise ValueError(f"the trees differ, at a {type(tree).__name__}")
    pairs = zip(spec.children_specs, children, strict=True)
    return [part for pair in pairs for part in _parts_like(*pair)]


def tree_flatten(tree: Any, is_leaf: IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    kind = _kind_of(tree)
    if kind not in SUPPORTED_NODES or (is_leaf and is_leaf(tree)):
        return [tree], TreeSpec()
    children, context = SUPPORTED_NODES[kind].flatten_fn(tree)
    parts = [tree_flatten(child, is_leaf) for child in children]
    leaves = itertools.chain.from_iterable(leaves for leaves, _ in parts)
    return list(leaves), TreeSpec(kind, context, tuple(spec for _, spec in parts))


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> Any:
    def build(spec: TreeSpec, supply: Iterator[Any]) -> Any:
        if spec.type is None:
            return next(supply)
        children = [build(child, supply) for child in spec.children_specs]
        return SUPPORTED_NODES[spec.type].unflatten_fn(children, spec.context)

    if len(leaves := list(leaves)) != treespec.num_leaves:
        raise ValueError(f"the tree has {treespec.num_leaves} leaves, not {len(leaves)}")
    return build(treespec, iter(leaves))


def tree_leaves(tree: Any, is_leaf: IsLeaf = None) -> list[Any]:
    return tree_flatten(tree, is_leaf)[0]


def tree_map(func: Callable[..., Any], tree: Any, *rests: Any, is_leaf: IsLeaf = None) -> Any:
    leaves, spec = tree_flatten(tree, is_leaf)
    rows = zip(leaves, *(_parts_like(spec, rest) for rest in rests), strict=True)
    return tree_unflatten(itertools.starmap(func, rows), spec)


def tree_map_only(kind: Any, func: Callable[[Any], Any], tree: Any, is_leaf: IsLeaf = None) -> Any:
    return tree_map(lambda x: func(x) if isinstance(x, kind) else x, tree, is_leaf=is_leaf)


provide("torch.utils._pytree", __name__)
