"""Mixing channels into one."""

from collections.abc import Iterable, Iterator

import numpy as np

_BLOCK_SECONDS = 5  # long enough that unrelated channels don't seem opposed by chance
_CANCELLED = 0.1  # of the power that the mean would have with the channels in phase


def mixed(pieces: Iterable[np.ndarray], rate: int) -> Iterator[np.ndarray]:
    """One channel for consecutive pieces of (samples, channels), a few seconds at a time."""
    block, held, count = _BLOCK_SECONDS * rate, [], 0
    for piece in pieces:
        held.append(piece)
        count += len(piece)
        if count >= 2 * block:  # so that the last block is not a short one
            channels = np.concatenate(held)
            yield _mean(channels[:-block])
            held, count = [channels[-block:]], block
    if count:
        yield _mean(np.concatenate(held))


def _mean(channels: np.ndarray) -> np.ndarray:
    """The mean. If that cancels the sound, as with a miswired cable, opposed channels flip."""
    count = channels.shape[1]
    if count == 1:
        return channels[:, 0]
    covariance = np.cov(channels.T, bias=True)
    power = covariance.diagonal()
    lead = np.argmax(power >= power.max() / 2)  # the first loud one, the same in each block
    signs = np.where(covariance[lead] < 0, -1, 1).astype(np.float32)
    if covariance.sum() < _CANCELLED * (signs @ covariance @ signs):
        channels = channels * signs
    return channels.mean(axis=1)
