"""Batches of sequences of different lengths: padded, or packed for the recurrent layers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import singe
from singe import Tensor
from singe._types.device import DeviceLike
from singe._types.dtypes import Dtype
from singe.nn._functions.checks import check_choice
from singe.nn._functions.padding import pad

__all__ = [
    "PackedSequence", "pack_padded_sequence", "pack_sequence", "pad_packed_sequence",
    "pad_sequence", "unpack_sequence", "unpad_sequence",
]  # fmt: skip
__dir__ = __all__.copy  # so that dir() leaves out imports and helpers


class PackedSequence(NamedTuple):
    """Rows in order of time, and within a time from the longest sequence to the shortest.

    `batch_sizes` counts the rows of each time, and stays on the CPU. The indices, if any, lead from
    the batch's own order to that order and back.
    """

    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None = None
    unsorted_indices: Tensor | None = None

    def to(
        self,
        *targets: Tensor | Dtype | DeviceLike | None,
        device: DeviceLike | None = None,
        dtype: Dtype | None = None,
        non_blocking: bool = False,
        copy: bool = False,
    ) -> "PackedSequence":
        """Move or cast the data."""
        data = self.data.to(
            *targets, device=device, dtype=dtype, non_blocking=non_blocking, copy=copy
        )
        orders = (None if order is None else order.to(data.device) for order in self[2:])
        return PackedSequence(data, self.batch_sizes, *orders)


def pack_padded_sequence(
    input: Tensor,
    lengths: Tensor | Sequence[int],
    batch_first: bool = False,
    enforce_sorted: bool = True,
) -> PackedSequence:
    """Drop the padding of (length, N, ...). With `enforce_sorted`, the longest must come first."""
    x = input.transpose(0, 1) if batch_first else input
    counts = np.asarray(lengths, np.int64)
    if counts.shape != x.shape[1:2] or not 1 <= counts.min() <= counts.max() <= len(x):
        raise ValueError(
            f"{tuple(input.shape)} needs {x.shape[1]} lengths from 1 to {len(x)}, not {counts}"
        )
    order = np.argsort(-counts, kind="stable")
    if enforce_sorted and (counts != counts[order]).any():
        raise ValueError(f"the lengths {counts} don't descend; pass enforce_sorted=False")
    times, ranks = np.nonzero(np.arange(counts.max())[:, None] < counts[order])
    rows = singe.tensor(times * len(counts) + order[ranks], device=x.device)
    orders = () if enforce_sorted else (order, order.argsort())
    return PackedSequence(
        x.flatten(0, 1).index_select(0, rows),
        singe.tensor(np.bincount(times)),
        *(singe.tensor(each, device=x.device) for each in orders),
    )


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The inverse of `pack_padded_sequence`: the padded batch, and its lengths."""
    data, sizes, _, unsorted = sequence
    counts = sizes.numpy()
    if total_length is not None and total_length < len(counts):
        raise ValueError(f"total_length {total_length} is below the longest length, {len(counts)}")
    counts = np.pad(counts, (0, (total_length or len(counts)) - len(counts)))
    ranks = np.arange(counts[0]) if unsorted is None else unsorted.numpy()
    is_real = ranks < counts[:, None]
    rows = np.where(is_real, (counts.cumsum() - counts)[:, None] + ranks, len(data))
    source = singe.cat([data, data.new_full((1, *data.shape[1:]), padding_value)])
    padded = source[singe.tensor(rows.T if batch_first else rows, device=data.device)]
    return padded, singe.tensor(is_real.sum(0))


def pad_sequence(
    sequences: Sequence[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stack tensors (length, ...) into (longest, N, ...), padded on the "right" or "left"."""
    check_choice("padding_side", padding_side, "right", "left")
    if len(sequences) == 0:
        raise ValueError("pad_sequence needs at least one sequence")
    longest = max(map(len, sequences))

    def padded(x: Tensor) -> Tensor:
        side = (0, longest - len(x)) if padding_side == "right" else (longest - len(x), 0)
        return pad(x, (0, 0) * (x.ndim - 1) + side, value=padding_value)

    return singe.stack([padded(each) for each in sequences], 0 if batch_first else 1)


def unpad_sequence(
    padded_sequences: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False
) -> list[Tensor]:
    """The inverse of `pad_sequence`."""
    batch = padded_sequences if batch_first else padded_sequences.transpose(0, 1)
    counts = np.asarray(lengths).tolist()
    return [each.narrow(0, 0, count) for each, count in zip(batch, counts, strict=True)]


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack tensors (length, ...)."""
    lengths = [len(each) for each in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """The inverse of `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
