"""Turn parsed content into what the user gets: the same nesting, with real tensors."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

import numpy as np

import singe
from singe._threads import in_parallel
from singe._types.dtypes import is_differentiable
from singe.record._copier import Convert, Copier, ThoroughCopier
from singe.record._errors import reading
from singe.record._record import as_tensor
from singe.record._stored import Content, Coordinates, StoredTensor
from singe.record._tree import KeyPath, descend, dotted

Named = tuple[str, StoredTensor]

_BYTES_A_THREAD = 1 << 18  # a smaller tensor is read before a thread would wake
_BYTES_A_BATCH = 1 << 28


def read_nested(
    content: Content,
    key: str | None,
    place: Callable[[Any, str], Any] | None = None,
    copier: Callable[[Convert], Copier] = Copier,
) -> Any:
    """Read everything under `key`. `place` moves a tensor, given where it was saved from."""
    with reading(content.name):
        root = descend(content.root, key)
        wanted = tensors_in(root, Copier if copier is Copier else ThoroughCopier)
        content.check(_as_read(wanted))

    def read(named: Named) -> np.ndarray:
        name, stored = named
        with reading(f"{content.name}, tensor {name!r}"):
            return stored.read()

    def dense(stored: StoredTensor, array: np.ndarray) -> singe.Tensor:
        tensor = as_tensor(array) if place is None else place(as_tensor(array), stored.location)
        requires_grad = stored.requires_grad and is_differentiable(tensor.dtype)
        if stored.is_parameter:
            return singe.nn.Parameter(tensor, requires_grad=requires_grad)
        return tensor.requires_grad_() if requires_grad else tensor

    def sparse(name: str, shape: tuple[int, ...], parts: Coordinates) -> singe.Tensor:
        indices, values = (dense(p, read((name, p))) for p in (parts.indices, parts.values))
        with reading(f"{content.name}, tensor {name!r}"):
            result = singe.sparse_coo_tensor(indices, values, shape, check_invariants=True)
        return result.coalesce() if parts.is_coalesced else result

    tensors: dict[Hashable, singe.Tensor] = {}
    large: list[Named] = []
    for name, stored in _distinct(wanted):
        if stored.sparse:
            tensors[_identity(stored)] = sparse(name, stored.info.shape, stored.sparse)
        elif stored.info.nbytes < _BYTES_A_THREAD:
            tensors[_identity(stored)] = dense(stored, read((name, stored)))
        else:
            large.append((name, stored))
    for batch in _batches(large):
        for (_, stored), array in zip(batch, list(in_parallel(read, batch))):
            tensors[_identity(stored)] = dense(stored, array)
    with reading(content.name):
        return copier(lambda path, stored: tensors[_identity(stored)]).visit(root, ())


def _distinct(tensors: dict[str, StoredTensor]) -> Iterable[Named]:
    """Of tied tensors, only the first."""
    firsts: dict[Hashable, Named] = {}
    for name, stored in tensors.items():
        firsts.setdefault(_identity(stored), (name, stored))
    return firsts.values()


def _batches(tensors: list[Named]) -> Iterator[list[Named]]:
    """Runs of a bounded size, so that a file which goes to a GPU never lies whole on the host."""
    starts = itertools.accumulate((stored.info.nbytes for _, stored in tensors), initial=0)
    for _, run in itertools.groupby(zip(starts, tensors), lambda pair: pair[0] // _BYTES_A_BATCH):
        yield [named for _, named in run]


def _identity(stored: StoredTensor) -> Hashable:
    return stored.identity, stored.is_parameter, stored.requires_grad


def _as_read(tensors: dict[str, StoredTensor]) -> dict[str, StoredTensor]:
    """With the parts of each sparse tensor in its place."""
    found: dict[str, StoredTensor] = {}
    for name, tensor in tensors.items():
        if parts := tensor.sparse:
            found |= {f"{name} (indices)": parts.indices, f"{name} (values)": parts.values}
        else:
            found[name] = tensor
    return found


def tensors_in(root: Any, copier: type[Copier] = Copier) -> dict[str, StoredTensor]:
    """Every tensor under `root`, even those that are in no state dict, by a name for messages."""
    found: dict[str, StoredTensor] = {}

    def note(path: KeyPath, stored: StoredTensor) -> StoredTensor:
        name = dotted(path)
        found[f"{name} ({len(found)})" if name in found else name] = stored
        return stored

    copier(note).visit(root, ())
    return found
