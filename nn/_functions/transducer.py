"""The loss of the RNN transducer (Graves, 2012)."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import singe
from singe import Tensor, where
from singe._engine.composite import composite
from singe._ops.loops import trusted
from singe._types.dtypes import wide
from singe._types.errors import ShapeError
from singe.autograd import Function
from singe.nn._functions.checks import check_floats, check_rank
from singe.nn._functions.padding import pad
from singe.nn._functions.reduction import reduced

__all__ = ["rnnt_loss"]

_NEVER = -1e7  # stands for log(0): low enough for that, yet sums of it stay precise in float64


def rnnt_loss(
    logits: Tensor,
    targets: Tensor,
    logit_lengths: Tensor | Sequence[int],
    target_lengths: Tensor | Sequence[int],
    blank: int = -1,
    clamp: float = -1,
    reduction: str = "mean",
    fused_log_softmax: bool = True,
) -> Tensor:
    """-log of the probability of each target, summed over its alignments, as torchaudio has it.

    At the frame t, after u labels, an alignment emits the next label, or a blank and so moves on:

        alpha[t, u] = alpha[t - 1, u] * p(blank | t - 1, u) + alpha[t, u - 1] * p(label | t, u - 1)

    `logits` is (N, frames, labels + 1, classes), from the joint network, and `targets` is
    (N, labels). Past `logit_lengths` and `target_lengths`, each (N,), they may hold anything.

    Args:
        blank: The blank's class; by default the last.
        clamp: If above 0, the limit of each element of a sample's gradient.
        reduction: "mean", "sum", or "none" for each loss on its own.
        fused_log_softmax: If false, `logits` are log-probabilities already.
    """
    check_rank("rnnt_loss", logits, 4)
    check_floats("rnnt_loss", logits)
    batch, frames, states, classes = logits.shape
    if targets.shape != (batch, states - 1) or targets.is_floating_point():
        reason = "it takes (N, frames, labels + 1, classes) with integers (N, labels)"
        raise ShapeError(reason).naming("rnnt_loss", logits, targets)
    if not -classes <= blank < classes:
        raise ValueError(f"blank must be one of the {classes} classes, not {blank}")
    losses_of = functools.partial(
        _losses,
        targets=targets.to(logits.device).long(),
        durations=_lengths("logit_lengths", logit_lengths, logits, 1, frames),
        lengths=_lengths("target_lengths", target_lengths, logits, 0, states - 1),
        blank=blank % classes,
        normalizes=fused_log_softmax,
    )
    is_clamped = clamp > 0 and logits.requires_grad and singe.is_grad_enabled()
    losses = _ClampedGradient.apply(logits, losses_of, clamp) if is_clamped else losses_of(logits)
    return reduced(losses, reduction).to(wide(logits.dtype))


def _lengths(name: str, lengths: Any, logits: Tensor, least: int, most: int) -> Tensor:
    counts = np.asarray(lengths)
    fits = counts.dtype.kind in "iu" and ((least <= counts) & (counts <= most)).all()
    if counts.shape != logits.shape[:1] or not fits:
        raise ValueError(f"{name} must be {len(logits)} integers from {least} to {most}: {counts}")
    return singe.tensor(counts[:, None, None], singe.int64, logits.device)


def _losses(
    logits: Tensor, targets: Tensor, durations: Tensor, lengths: Tensor, **options: Any
) -> Tensor:
    waits, jumps, last_blanks = _lattice(logits, targets, durations, lengths, **options)
    # Within one u only blanks are emitted, whose sums are `waits`. So a whole column of alpha, less
    # those, is one running sum over time, and the loop is over the labels alone.
    first = singe.zeros_like(waits[..., 0])
    _, columns = singe.scan(trusted(_next_column), first, jumps.movedim(2, 0))
    return _at_ends(pad(columns.movedim(0, 2), (1, 0)) + waits + last_blanks, durations, lengths)


def _next_column(column: Tensor, jump: Tensor) -> tuple[Tensor, Tensor]:
    column = (column + jump).logcumsumexp(1)
    return column, column


@composite
def _lattice(
    logits: Tensor,
    targets: Tensor,
    durations: Tensor,
    lengths: Tensor,
    *,
    blank: int,
    normalizes: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """Log-probabilities of all blanks before a frame, of a label net of those, and of a blank."""
    frames, states = _grid(logits)
    is_live = (frames < durations) & (states <= lengths)
    x = where(is_live.unsqueeze(3), logits.to(wide(logits.dtype)), 0)
    total: Any = x.logsumexp(3) if normalizes else 0
    labels = where(states < lengths, pad(targets, (0, 1)).unsqueeze(1), blank)
    chosen = x.gather(3, labels.expand(x.shape[:3]).unsqueeze(3)).squeeze(3)
    blanks, emitted = (
        (each - total).double().clamp(min=_NEVER) for each in (x[..., blank], chosen)
    )
    waits = blanks.cumsum(1) - blanks
    return waits, (waits + emitted)[..., :-1] - waits[..., 1:], blanks


@composite
def _at_ends(log_probs: Tensor, durations: Tensor, lengths: Tensor) -> Tensor:
    frames, states = _grid(log_probs)
    losses = -where((frames == durations - 1) & (states == lengths), log_probs, 0).sum((1, 2))
    return where(losses > -_NEVER / 2, math.inf, losses)


def _grid(x: Tensor) -> tuple[Tensor, Tensor]:
    frames, states = (singe.arange(size, device=x.device) for size in x.shape[1:3])
    return frames.unsqueeze(1), states


class _ClampedGradient(Function):
    """Each loss's own gradient is clamped, before a reduction or a loss scale multiplies it."""

    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, losses_of: Callable[[Tensor], Tensor], limit: float
    ) -> Any:
        with singe.enable_grad():
            leaf = logits.detach().requires_grad_()
            losses = losses_of(leaf)
            (grad,) = singe.autograd.grad(losses.sum(), leaf)
        ctx.save_for_backward(grad.clamp(-limit, limit))
        return losses.detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (own,) = ctx.saved_tensors
        return (own * grad.view(-1, 1, 1, 1).to(wide(own.dtype))).to(own.dtype), None, None
