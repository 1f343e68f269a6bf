"""`vmap`: a function of one example, run on a batch of them at once."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

from singe._engine.dispatch import value_of
from singe._ops.arguments import Function, as_axis
from singe._ops.parts import cat
from singe._ops.random import default_generator
from singe._ops.trees import leaves_of, matched, with_leaves
from singe._tensor import Tensor
from singe.func import _loops  # noqa: F401 (it registers its rule)
from singe.func._batching import Level


def vmap(
    func: Function,
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Function:
    """`func`, mapped over an axis of its arguments. Its Python runs once, and each op once for all.

    Args:
        func: It takes and gives tensors, or tuples, lists and dicts of them. It can't read the
            values that are mapped. Keyword arguments are not mapped.
        in_dims: The axis to map, or None for none: one for all arguments, or nested as they are.
        out_dims: Likewise, where that axis goes in the results.
        randomness: Whether random ops are an "error", or draw the "same" or "different" numbers
            for each example.
        chunk_size: The most examples at a time, to save memory.
    """
    if randomness not in ("error", "same", "different"):
        raise ValueError(f"randomness is 'error', 'same' or 'different', not {randomness!r}")
    if chunk_size is not None and chunk_size < 1:
        raise ValueError(f"chunk_size is None or at least 1, not {chunk_size}")

    @functools.wraps(func, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, dims = leaves_of(args), matched("in_dims", in_dims, args)
        batches = {n: _batch_first(leaves[n], dim) for n, dim in enumerate(dims) if dim is not None}
        size = _common_size(list(batches.values()))
        step, chunks = chunk_size or max(size, 1), []
        state = default_generator.get_state() if randomness == "same" else None
        for start in range(0, max(size, 1), step) if chunk_size else [0]:
            if state is not None:  # so that each chunk draws the same numbers
                default_generator.set_state(state)
            parts = {n: x[start : start + step] if step < size else x for n, x in batches.items()}
            level = Level(min(step, size - start), randomness)
            output, results = _run(level, functools.partial(func, **kwargs), args, parts, out_dims)
            chunks.append(results)
        wholes = (cat(parts) if len(parts) > 1 else parts[0] for parts in zip(*chunks))
        placed = (
            leaf if dim is None else next(wholes).movedim(0, dim)
            for leaf, dim in zip(*_outputs(output, out_dims))
        )
        return with_leaves(output, placed)

    return cast(Function, mapped)


def _batch_first(x: Any, dim: Any) -> Tensor:
    if not isinstance(x, Tensor) or x.ndim == 0:
        given = "a 0-d tensor" if isinstance(x, Tensor) else f"a {type(x).__name__}"
        raise ValueError(f"vmap can't map {given}; give it None in in_dims")
    return x.movedim(dim, 0) if as_axis(dim, x.ndim) else x


def _common_size(batches: Sequence[Tensor]) -> int:
    sizes = [each.shape[0] for each in batches]
    if not sizes or any(size != sizes[0] for size in sizes):
        raise ValueError(f"vmap needs tensors whose mapped axes have one size, not {sizes}")
    return sizes[0]


def _outputs(output: Any, out_dims: Any) -> tuple[list[Any], list[int | None]]:
    if isinstance(output, Tensor) and isinstance(out_dims, tuple):
        output = (output,)
    return leaves_of(output), matched("out_dims", out_dims, output)


def _run(
    level: Level, func: Callable[..., Any], args: Any, batches: dict[int, Tensor], out_dims: Any
) -> tuple[Any, list[Tensor]]:
    """What `func` gave for one example, and the whole of each tensor in that which is mapped."""
    output, written = None, []

    def flat(*examples: Tensor) -> list[Tensor]:
        nonlocal output, written
        by_place, before = dict(zip(batches, examples)), list(map(value_of, examples))
        leaves = (by_place.get(place, leaf) for place, leaf in enumerate(leaves_of(args)))
        output = func(*with_leaves(args, leaves))
        written = [n for n, old in zip(batches, before) if value_of(by_place[n]) is not old]
        results = []
        for leaf, dim in zip(*_outputs(output, out_dims)):
            if dim is not None and not isinstance(leaf, Tensor):
                raise ValueError(f"vmap's function must give tensors, not a {type(leaf).__name__}")
            if dim is not None:
                results.append(leaf)
            elif isinstance(leaf, Tensor) and value_of(leaf).tape is level:
                raise ValueError("out_dims is None for a result that differs by example")
        return [*(by_place[n] for n in written), *results]

    wholes = level.run(flat, list(batches.values()))
    # Each example's writes to its arguments go back to the batch.
    for place, new in zip(written, wholes):
        batches[place].copy_(new)
    return output, wholes[len(written) :]
