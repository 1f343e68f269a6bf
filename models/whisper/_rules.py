"""Which tokens may come next."""

import math

import numpy as np

import singe
from singe import Tensor
from singe._engine.composite import composite
from singe.models.whisper._options import DecodingOptions
from singe.models.whisper._tokenizer import SECONDS_PER_TIMESTAMP, Tokenizer


def banned_tokens(tokenizer: Tokenizer, options: DecodingOptions) -> np.ndarray:
    """Two masks over the vocabulary: what can't be the first token, and what can't be any."""
    chosen = list(options.suppress_tokens or ())
    if not all(-1 <= token < tokenizer.n_vocab for token in chosen):
        raise ValueError(f"suppress_tokens must be -1, or from 0 to {tokenizer.n_vocab - 1}")
    first, always = np.zeros((2, tokenizer.n_vocab), bool)
    always[[token for token in chosen if token != -1]] = True
    if -1 in chosen:
        always[list(tokenizer.non_speech_tokens)] = True
    always[list(tokenizer.special_tokens - {tokenizer.eot})] = True
    if options.suppress_blank:
        first[[tokenizer.space, tokenizer.eot]] = True
    times = tokenizer.timestamps
    if options.without_timestamps:
        always[times.start : times.stop] = True
    else:
        if options.max_initial_timestamp is not None:
            times = times[: round(options.max_initial_timestamp / SECONDS_PER_TIMESTAMP) + 1]
        first[: times.start] = first[times.stop :] = True
    return np.stack([first | always, always])


@composite
def allowed_logits(
    logits: Tensor,
    tokens: Tensor,
    count: Tensor,
    banned: Tensor,
    *,
    eot: int,
    timestamps: tuple[int, int] | None,
) -> Tensor:
    """`logits` (rows, vocabulary), with -inf for what may not follow the first `count` `tokens`.

    The rest of `tokens` is `eot`. Given the start and stop of the ids of `timestamps`, the text
    must take the form <start> words <end> <start> words <end>, with times that never go back.
    """
    logits = logits.masked_fill(singe.where(count == 0, banned[0], banned[1]), -math.inf)
    if timestamps is None:
        return logits
    begin, stop = timestamps
    ids = singe.arange(logits.shape[1], device=logits.device)
    is_time = (ids >= begin) & (ids < stop)
    tokens = tokens.masked_fill(tokens >= stop, 0)  # added words, so that timestamps are highest
    last_is_time, previous_is_time = (
        tokens.gather(1, (count - back).clamp(min=0).expand(len(tokens), 1)) >= begin
        for back in (1, 2)
    )
    # A first timestamp is its own `previous` here, so it opens a segment.
    has_opened, has_closed = last_is_time & previous_is_time, last_is_time & ~previous_is_time
    latest = tokens.amax(1, keepdim=True)
    earliest = singe.where(has_closed, latest, latest + 1)
    is_wrong = singe.where(is_time, has_opened | (ids < earliest), has_closed & (ids != eot))
    logits = logits.masked_fill(is_wrong, -math.inf)

    # The chance of a boundary is spread over many times, so they compete with words as one.
    boundary = logits[:, begin:stop].logsumexp(1, keepdim=True)
    best_word = logits.masked_fill(is_time, -math.inf).amax(1, keepdim=True)
    return logits.masked_fill((boundary > best_word) & ~is_time, -math.inf)
