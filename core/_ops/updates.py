"""Writes to a part of a tensor, at the cost of that part."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from singe._engine import aliasing
from singe._engine.aliasing import alias_of, edge_of
from singe._engine.dispatch import evaluate
from singe._engine.handle import Alias, Storage, wrap
from singe._engine.modes import modes, switched
from singe._engine.op import checked
from singe._engine.reading import read
from singe._engine.recorders import Tracer
from singe._primitives.indexed import Scatter, scatter
from singe._primitives.reduce import Combiner
from singe._primitives.slices import Slice
from singe._primitives.updates import Assign, Update
from singe._primitives.views import Permute, Reshape, View
from singe._types import dtypes

if TYPE_CHECKING:
    from singe._tensor import Tensor


def write(target: Tensor, new: Tensor) -> None:
    """Give `target`, and all that aliases it, the values of `new`, which has the same spec."""
    alias = target._alias
    if alias is None or not _is_part(target):
        # The target takes the memory of `new`, and a part would keep all of its whole alive.
        aliasing.write(target, new.clone() if _is_part(new) else new)
    elif not _can_update(target):
        aliasing.write(target, new)
    elif not _is_tracked(target, new):
        _update(alias, Assign(), [new])
    elif _is_written_at_once(alias.storage) and _saves_nothing(alias):
        with switched(recorder=Tracer()):  # only the history is wanted of this
            edge = aliasing.edge_after_write(target, new)
        _update(alias, Assign(), [new])
        alias.root.edge = edge
    else:
        aliasing.write(target, new)


def scatter_into(
    target: Tensor,
    index: Tensor,
    source: Tensor,
    axis: int,
    combiner: Combiner | None = None,
    wraps: bool = False,
) -> None:
    """`scatter`, in place."""
    is_widened = combiner is not None and target.dtype.itemsize < 4
    is_beside = index.device is source.device is target.device
    if is_beside and not is_widened and _can_update(target) and not _is_tracked(target, source):
        op = Scatter(axis, combiner, wraps)
        checked(op, target._spec, index._spec, source._spec)
        _update(alias_of(target), op, [index, source])
    else:
        write(target, scatter(target, index, source, axis, combiner, wraps))


def _is_part(x: Tensor) -> bool:
    cuts = x._alias.cuts if x._alias else ()
    return bool(cuts) and x._spec.numel < cuts[0].inputs[0].numel


def _can_update(target: Tensor) -> bool:
    alias, device = alias_of(target), target.device
    recorder = modes.recorder
    is_special = recorder.is_tracing or recorder.is_batching or recorder.stand_ins
    if type(alias.storage) is not Storage or is_special or not device.has_values:
        return False
    is_computable = device.is_host or target.dtype in dtypes.KINDS
    return is_computable and all(
        isinstance(cut.op, View) and not cut.op.repeats(cut) for cut in alias.cuts
    )


def _is_tracked(target: Tensor, new: Tensor) -> bool:
    return modes.grad and (alias_of(target).root.edge is not None or edge_of(new) is not None)


def _saves_nothing(alias: Alias) -> bool:
    """Whether the gradient of a write through these cuts needs no values."""
    return all(isinstance(cut.op, Slice | Reshape | Permute) for cut in alias.cuts)


def _is_written_at_once(storage: Storage) -> bool:
    spec = storage.value.spec
    is_taped = modes.recorder.keeps(spec.device) and spec.dtype in dtypes.KINDS
    return spec.device.is_host and (storage.value.is_exported or not is_taped)


def _update(alias: Alias, op: Update, operands: Sequence[Tensor]) -> None:
    """Apply `op` to the part of the storage that `alias` shows, unseen by autodiff."""
    storage = alias.storage
    op, numbers = op.within(alias.cuts)
    if _is_written_at_once(storage):
        modes.recorder.check_shared_write()
        arrays: list[Any] = [*map(read, operands), *numbers]
        with np.errstate(all="ignore"):
            op.write(op.region(aliasing.writable_array(storage), *arrays), arrays)
    else:
        storage.is_written_by_views = True
        (new,), _ = evaluate(op, [wrap(storage.value), *operands, *numbers], may_track=False)
        aliasing.store(storage, new)
