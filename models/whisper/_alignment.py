"""When each token was said: the path that the decoder's attention takes through the audio."""

import functools
import math

import numpy as np

import singe
from singe import Tensor
from singe.models.whisper._decoding import Model
from singe.models.whisper._tokenizer import SECONDS_PER_TIMESTAMP

_MEDIAN_WIDTH = 7  # frames
_LENGTH_STEP = 64  # texts are padded to few lengths, since each has a plan of its own


def align(
    model: Model, audio: Tensor, start: tuple[int, ...], text: list[int], frames: int
) -> tuple[np.ndarray, np.ndarray]:
    """The second at which each token of `text` starts and the last ends, and their probabilities.

    `audio` is one window's features, of which `frames` are not padding. `start` has the task.
    """
    eot, n_ctx = model.tokenizer.eot, model.dims.n_text_ctx
    tokens = [*start, *text, eot][:n_ctx]
    padded = min(math.ceil(len(tokens) / _LENGTH_STEP) * _LENGTH_STEP, n_ctx)
    row = singe.tensor([tokens + [eot] * (padded - len(tokens))], device=audio.device)
    frames = min(max(frames, 1), audio.shape[1])
    attention, chances = _listen(model, audio, row, len(tokens), frames)
    # The row of the token before each one is the row that wrote it.
    first, count = len(start) - 1, len(text)
    starts = cheapest_path(-attention.numpy()[first : first + count + 1, :frames])
    return starts * SECONDS_PER_TIMESTAMP, chances.numpy()[first : first + count]


@singe.jit
def _listen(
    model: Model, audio: Tensor, tokens: Tensor, length: int, frames: int
) -> tuple[Tensor, Tensor]:
    """The alignment heads' attention, (tokens, frames), and the probability of each next token.

    What this computes twice is merged in its plan.
    """
    decoder, dims, eot = model.decoder, model.dims, model.tokenizer.eot
    last_half = range(dims.n_text_layer // 2, dims.n_text_layer)
    chosen = model.alignment_heads or [[a, b] for a in last_half for b in range(dims.n_text_head)]
    x = decoder.token_embedding(tokens) + decoder.positional_embedding[: tokens.shape[1]]
    totals = []
    for layer, block in enumerate(decoder.blocks):
        if heads := [head for its_layer, head in chosen if its_layer == layer]:
            weights = _standardized(block.audio_scores(x, audio, heads)[0], length, frames)
            totals.append(_median_filtered(weights, frames).sum(0))
        x = block(x, audio)
    logits = decoder(tokens, audio)[0]
    logprobs = logits.gather(1, tokens.roll(-1, 1).T) - logits[:, :eot].logsumexp(1, keepdim=True)
    return functools.reduce(singe.add, totals) / len(chosen), logprobs.exp().clamp(max=1)[:, 0]


def _standardized(scores: Tensor, length: int, frames: int) -> Tensor:
    """Softmax over the real frames, and then each frame's z-scores over the real tokens."""
    is_token = singe.arange(scores.shape[1], device=scores.device).unsqueeze(1) < length
    is_padding = singe.arange(scores.shape[2], device=scores.device) >= frames
    weights = scores.masked_fill(is_padding, -math.inf).softmax(2) * is_token
    centered = (weights - weights.sum(1, keepdim=True) / length) * is_token
    return centered / (centered.square().sum(1, keepdim=True) / length).sqrt().clamp(min=1e-18)


def _median_filtered(x: Tensor, frames: int) -> Tensor:
    """Along the frames, mirrored at both ends. It sorts by exchanges, which fuse."""
    places, reach = singe.arange(x.shape[2], device=x.device), _MEDIAN_WIDTH // 2
    shifted = ((places + shift).abs() for shift in range(-reach, reach + 1))
    near = [
        x.index_select(2, each.minimum(2 * (frames - 1) - each).clamp(min=0)) for each in shifted
    ]
    for turn in range(_MEDIAN_WIDTH):
        for low in range(turn % 2, _MEDIAN_WIDTH - 1, 2):
            a, b = near[low : low + 2]
            near[low : low + 2] = a.minimum(b), a.maximum(b)
    return near[reach]


def cheapest_path(costs: np.ndarray) -> np.ndarray:
    """The column at which it enters each row: dynamic time warping, a whole row at a time.

    The path goes from the first corner to the last, by steps right, down, or both.
    """
    through = np.cumsum(costs, axis=1, dtype=np.float64)
    before = through - costs
    totals = np.empty_like(through)  # of the cheapest path to each cell
    entering = np.full_like(through, np.inf)  # the same, less `through`, if it enters the row there
    totals[0], entering[0, 0] = through[0], 0
    for row in range(1, len(costs)):
        above = totals[row - 1]
        entering[row] = np.minimum(above, np.append(np.inf, above[:-1])) - before[row]
        totals[row] = through[row] + np.minimum.accumulate(entering[row])

    entries, column = np.zeros(len(costs), int), costs.shape[1] - 1
    for row in range(len(costs) - 1, 0, -1):
        entries[row] = column = int(entering[row, : column + 1].argmin())
        if column and totals[row - 1, column - 1] < totals[row - 1, column]:
            column -= 1
    return entries
