"""Attention on (batch, length, width). Each is one op, since recording bounds a short decode."""

from __future__ import annotations

import functools

import singe
from singe import Tensor
from singe._engine.composite import composite, product
from singe.nn import functional as F


def _heads(x: Tensor, count: int) -> Tensor:
    return x.unflatten(-1, (count, -1)).transpose(1, 2)


def _merged(mixed: Tensor, like: Tensor) -> Tensor:
    return mixed.transpose(1, 2).reshape(like.shape)


@product
def attend(query: Tensor, key: Tensor, value: Tensor, *, heads: int, is_causal: bool) -> Tensor:
    queries, keys, values = (_heads(each, heads) for each in (query, key, value))
    mixed = F.scaled_dot_product_attention(queries, keys, values, is_causal=is_causal)
    return _merged(mixed, query)


@composite
def for_the_cache(
    key: Tensor, value: Tensor, *olds: Tensor, heads: int, length: int, repeats: int
) -> tuple[Tensor, ...]:
    """Each as flat (batch, heads, length, repeats, width), with zeros after what there is.

    Being flat, it keeps that order in memory. A head's scores then lie side by side, and their
    softmax is one kernel. They take the dtype and the memory of the `olds`.
    """
    padded = (F.pad(_heads(x, heads), (0, 0, 0, length - x.shape[1])) for x in (key, value))
    flat = (x.unsqueeze(3).expand(-1, -1, -1, repeats, -1).flatten() for x in padded)
    return tuple(new.to(old.dtype) for new, old in zip(flat, olds))


@product
def attend_to_audio(
    query: Tensor, keys: Tensor, values: Tensor, *, clips: int, heads: int
) -> Tensor:
    """The rows of a clip share its keys and values."""
    by_clip = _heads(query.view(clips, -1, query.shape[-1]), heads)
    keys, values = (x.view(clips, heads, -1, by_clip.shape[-1]) for x in (keys, values))
    return _merged(F.scaled_dot_product_attention(by_clip, keys, values), query)


@composite
def attend_to_text(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    keys: Tensor,
    values: Tensor,
    slots: Tensor,
    is_seen: Tensor,
    *,
    heads: int,
) -> tuple[Tensor, Tensor, Tensor]:
    """For one token of each row. Also gives `keys` and `values`: a pool for each clip's rows.

    Each row puts its own in its slot, (clips, rows), and attends to those that `is_seen` marks,
    (clips, rows, slots).
    """
    clips, rows = slots.shape
    queries, key, value = (_heads(x.view(clips, rows, -1), heads) for x in (query, key, value))
    width, arange = queries.shape[3], functools.partial(singe.arange, device=keys.device)
    # They are written while flat, which is what lets a plan write in place.
    pools = arange(clips * heads).view(clips, heads, 1, 1) * is_seen.shape[2]
    places = ((pools + slots.view(clips, 1, rows, 1)) * width + arange(width)).flatten()
    keys, values = (
        old.scatter(0, places, new.to(old.dtype).flatten())
        for new, old in ((key, keys), (value, values))
    )
    key, value = (x.view(clips, heads, -1, width).to(query.dtype) for x in (keys, values))
    mixed = F.scaled_dot_product_attention(queries, key, value, is_seen.unsqueeze(1))
    return _merged(mixed, query), keys, values
