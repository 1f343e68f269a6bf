"""Connectionist temporal classification (Graves and others, 2006)."""

import math
from collections.abc import Sequence

import numpy as np

import singe
from singe import Tensor, where
from singe._engine.composite import composite
from singe._ops.loops import trusted
from singe._types.dtypes import wide
from singe.nn._functions.checks import check_floats, check_rank
from singe.nn._functions.formula import float32_in_autocast
from singe.nn._functions.padding import pad
from singe.nn._functions.reduction import reduced

__all__ = ["ctc_loss"]

Lengths = Tensor | Sequence[int]
_NEVER = -1e30  # stands for log(0), which would put NaN in the gradient


@float32_in_autocast("cpu", "cuda")
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """-log of the probability of each target, summed over its alignments (Graves et al., 2006).

    An alignment gives each frame a class, and spells the target once repeats are merged and blanks
    dropped. `log_probs` is (time, N, C). `targets` is padded (N, length), or all of them joined.
    `input_lengths` and `target_lengths` are (N,).

    Args:
        blank: The blank's class.
        reduction: "mean", which first divides each loss by its target's length, "sum" or "none".
        zero_infinity: Whether a target that can't fit its input has a loss of 0, or of infinity.
    """
    check_rank("ctc_loss", log_probs, 2, 3)
    check_floats("ctc_loss", log_probs)
    x = (log_probs if log_probs.ndim == 3 else log_probs.unsqueeze(1)).to(wide(log_probs.dtype))
    times, batch, classes = x.shape
    if not 0 <= blank < classes:
        raise ValueError(f"blank must be one of the {classes} classes, not {blank}")
    frames = _lengths("input_lengths", input_lengths, batch, times)
    counts = _lengths("target_lengths", target_lengths, batch, targets.shape[-1])
    durations, lengths = (singe.tensor(each[:, None], device=x.device) for each in (frames, counts))
    labels = _padded(targets.to(x.device).long(), counts)
    states, emissions, is_live = _lattice(x, labels, durations, lengths, blank=blank)
    needs_both_ways = emissions.requires_grad
    with singe.no_grad():
        start, may_skip, *by_time = _walks(
            states, emissions, is_live, lengths, blank=blank, is_both_ways=needs_both_ways
        )
        last, sums = singe.scan(trusted(_turn, may_skip), start, by_time)
    impossible = 0.0 if zero_infinity else math.inf
    losses = _losses(last, sums, emissions, x, is_live, lengths, impossible=impossible)
    if reduction == "mean":
        losses = losses / lengths.flatten().clamp(min=1)
    return reduced(losses.view(log_probs.shape[1:-1]), reduction).to(log_probs.dtype)


def _lengths(name: str, lengths: Lengths, batch: int, longest: int) -> np.ndarray:
    counts = np.asarray(lengths).ravel()
    fits = counts.dtype.kind in "iu" and all(counts >= 0) and all(counts <= longest)
    if len(counts) != batch or not fits:
        raise ValueError(f"{name} must be {batch} integers from 0 to {longest}, not {counts}")
    return counts.astype(np.int64)


def _padded(targets: Tensor, counts: np.ndarray) -> Tensor:
    """The targets as (N, length), with anything after each one's end."""
    if targets.ndim == 2 and len(targets) == len(counts):
        return targets
    if targets.ndim != 1 or (len(counts) > 1 and len(targets) != counts.sum()):
        raise ValueError(
            f"targets must have {len(counts)} rows, or be the {counts.sum()} labels joined; "
            f"not the shape {targets.shape}"
        )
    places = (counts.cumsum() - counts)[:, None] + np.arange(counts.max())
    return targets[singe.tensor(places.clip(max=len(targets) - 1), device=targets.device)]


@composite
def _lattice(
    x: Tensor, labels: Tensor, durations: Tensor, lengths: Tensor, *, blank: int
) -> tuple[Tensor, ...]:
    """An alignment walks through states: blank, first label, blank, second label, ..., blank.

    Gives the states' classes, their log-probabilities at each time, and which times count.
    """
    labels = where(singe.arange(labels.shape[1], device=x.device) < lengths, labels, blank)
    states = pad(pad(labels.unsqueeze(2), (1, 0), value=blank).flatten(1), (0, 1), value=blank)
    is_live = singe.arange(x.shape[0], device=x.device).view(-1, 1, 1) < durations
    emissions = x.gather(2, states.expand(x.shape[0], -1, -1)).clamp(min=_NEVER)
    return states, where(is_live, emissions, 0), is_live


@composite
def _walks(
    states: Tensor,
    emissions: Tensor,
    is_live: Tensor,
    lengths: Tensor,
    *,
    blank: int,
    is_both_ways: bool,
) -> tuple[Tensor, ...]:
    """The log-probabilities of the states before time starts, which states may be reached by
    jumping over a blank, and the lattice. For the gradient, the walks from the end follow as more
    rows, with time and states reversed, so that one loop takes both.
    """
    is_first = (singe.arange(states.shape[1], device=states.device) == 0).expand(states.shape)
    if is_both_ways:
        is_last = singe.arange(states.shape[1], device=states.device) == 2 * lengths
        is_first = singe.cat([is_first, is_last.flip(1)])
        states = singe.cat([states, states.flip(1)])
        emissions, is_live = (singe.cat([x, x.flip(0, 2)], 1) for x in (emissions, is_live))
    start = where(is_first, emissions.new_zeros(()), _NEVER)
    return start, states != _shifted(states, 2, blank), emissions, is_live


def _turn(may_skip: Tensor, sums: Tensor, now: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    sums = _advance(sums, may_skip, *now)
    return sums, sums


def _shifted(x: Tensor, by: int, fill: float) -> Tensor:
    return pad(x, (by, 0), value=fill)[:, :-by]


@composite
def _advance(alpha: Tensor, may_skip: Tensor, emitted: Tensor, is_live: Tensor) -> Tensor:
    """From the log-probability of being in each state, to that of one time later."""
    ways = (alpha, _shifted(alpha, 1, _NEVER), where(may_skip, _shifted(alpha, 2, _NEVER), _NEVER))
    top = ways[0].maximum(ways[1]).maximum(ways[2])
    stay, step, skip = ((way - top).exp() for way in ways)
    return where(is_live, top + (stay + step + skip).log() + emitted, alpha)


@composite
def _losses(
    last: Tensor,
    sums: Tensor,
    emissions: Tensor,
    x: Tensor,
    is_live: Tensor,
    lengths: Tensor,
    *,
    impossible: float,
) -> Tensor:
    """The sums have no gradient, so terms that are worth zero supply it."""
    batch = x.shape[1]
    to_end = 2 * lengths - singe.arange(last.shape[1], device=x.device)
    losses = -where((to_end == 0) | (to_end == 1), last[:batch], _NEVER).logsumexp(1)
    is_impossible = losses > -_NEVER / 2
    if last.shape[0] != batch:
        # The gradient for an emission is minus the share of the alignments that pass through it.
        through = sums[:, :batch] + sums[:, batch:].flip(0, 2) - emissions.detach()
        counts = is_live & (emissions > _NEVER) & ~is_impossible.unsqueeze(1)
        shares = where(counts, (through + losses.unsqueeze(1)).exp(), 0)
        # PyTorch's includes that of normalizing x. Through log_softmax, that term's is zero.
        mass = x.masked_fill(~is_live, -math.inf).exp().sum((0, 2))
        change = (shares * (emissions - emissions.detach())).sum((0, 2))
        losses = losses + (mass - mass.detach()) - change
    return where(is_impossible, impossible, losses)
