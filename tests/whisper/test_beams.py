"""Choosing beams by chunks of the vocabulary gives what one topk over all of it does."""

import numpy as np
import pytest
import torch

import singe
from singe.models.whisper._beams import _likeliest

CLIPS, BEAMS, EOT = 3, 4, 7


@pytest.mark.parametrize("vocabulary", [30, 256, 257, 1500])
def test_the_likeliest_ways_to_go_on(vocabulary, device):
    random = np.random.default_rng(vocabulary)
    logits = random.standard_normal((CLIPS * BEAMS, vocabulary), np.float32)
    logits[:, EOT] = 5
    logits[0, -BEAMS:] += 9  # the first clip's best lie side by side, at the very end
    logits[BEAMS:, 20:600] = -np.inf  # which hides a whole chunk
    logprob = random.standard_normal((CLIPS * BEAMS, 1), np.float32)
    logprob[0] = 5

    operands = (singe.tensor(each, device=device) for each in (logits, logprob))
    offsets, kept, beam, token = singe.jit(_likeliest)(*operands, beams=BEAMS, eot=EOT)

    totals = torch.tensor(logits).log_softmax(1) + torch.tensor(logprob)
    np.testing.assert_allclose(logits + offsets.numpy(), totals, atol=1e-5)
    totals[:, EOT] = -np.inf
    wanted = totals.view(CLIPS, -1).topk(BEAMS)
    np.testing.assert_allclose(kept.numpy(), wanted.values, atol=1e-5)
    assert (beam * vocabulary + token).tolist() == wanted.indices.tolist()
