"""Writing a text token by token: greedily, by sampling, or by beam search.

All state is in tensors that live as long as the search and are written in place. A step takes no
arguments and reads no value back, so it is the same plan at every position, and the host runs
ahead of a GPU.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import singe
from singe import Tensor, nn
from singe._engine.composite import composite
from singe._engine.value import Spec
from singe._ops.random import next_draw, uniform
from singe.models.whisper._cache import KeyValueCache
from singe.models.whisper._options import DecodingOptions
from singe.models.whisper._rules import allowed_logits, banned_tokens
from singe.models.whisper._tokenizer import Tokenizer

_GPU_STEPS_PER_LOOK = 8  # at whether all texts have ended, which waits for the device


class Layout(NamedTuple):
    """What fixes a search's tensors and its step. Searches with one layout can stand in."""

    audio: Spec  # of the encoder's features
    group: int  # beams or samples for each clip
    capacity: int  # tokens in a row, prompt included
    has_timestamps: bool
    is_random: bool


class Text(NamedTuple):
    """Tokens up to the end of the text, and the log-probability of them and that end."""

    tokens: list[int]
    logprob: float


class Search:
    """The state and the loop that all ways of choosing tokens share."""

    def __init__(self, decoder: nn.Module, tokenizer: Tokenizer, layout: Layout) -> None:
        self.decoder, self.tokenizer, self.layout = decoder, tokenizer, layout
        (batch, *_), device = layout.audio.shape, layout.audio.device
        rows, dtype = batch * layout.group, decoder.positional_embedding.dtype
        self.audio = singe.zeros(layout.audio.shape, dtype=layout.audio.dtype, device=device)
        self.cache = KeyValueCache(batch, layout.group, layout.capacity, dtype, device)
        self.banned = singe.zeros(2, tokenizer.n_vocab, dtype=singe.bool, device=device)
        self.count = singe.zeros(1, dtype=singe.int64, device=device)  # of steps so far
        self.last = self.count.new_zeros(rows, 1)
        self.tokens = self.count.new_zeros(rows, layout.capacity)  # without the prompt
        self.logprob = singe.zeros(rows, 1, device=device)
        self.no_speech_prob = singe.zeros(batch, device=device)

    def run(
        self, audio: Tensor, prompts: Sequence[list[int]], steps: int, options: DecodingOptions
    ) -> list[Text]:
        """The best text of at most `steps` tokens after each clip's prompt."""
        self.start(audio, prompts, options)
        between_looks = _GPU_STEPS_PER_LOOK if audio.is_cuda else 1
        for done in range(1, steps + 1):
            self.step()
            if done % between_looks == 0 and self.has_ended():
                break
        return self.best(options)

    @singe.jit
    def start(self, audio: Tensor, prompts: Sequence[list[int]], options: DecodingOptions) -> None:
        """Reset the state, and fill the cache from the audio and the prompts."""
        tokenizer, cache = self.tokenizer, self.cache
        self.reset(options)
        self.audio.copy_(audio)
        self.banned.copy_(banned_tokens(tokenizer, options))
        self.count.zero_()
        self.tokens.fill_(tokenizer.eot)

        longest = max(map(len, prompts))
        length = min(4 ** math.ceil(math.log(max(longest, 4), 4)), cache.capacity)  # few plans
        padded = [prompt + [tokenizer.eot] * (length - len(prompt)) for prompt in prompts]
        rows = [prompt for prompt in prompts for _ in range(self.layout.group)]
        cache.is_filled = False
        cache.position.copy_([[row.index(tokenizer.sot)] for row in rows])
        after_sot = self.decoder(self.last.new_tensor(padded), self.audio, kv_cache=cache)[:, 0]
        self.no_speech_prob.copy_(after_sot.softmax(1)[:, tokenizer.no_speech])
        cache.is_filled = True
        cache.position.copy_([[len(row) - 1] for row in rows])
        self.last.copy_([row[-1:] for row in rows])

    @singe.jit
    def step(self) -> None:
        """Add one token to every row."""
        logits = allowed_logits(
            self.decoder(self.last, self.audio, kv_cache=self.cache)[:, 0],
            self.tokens,
            self.count,
            self.banned,
            eot=self.tokenizer.eot,
            timestamp_begin=self.tokenizer.timestamp_begin if self.layout.has_timestamps else None,
        )
        self.last.copy_(self.choose(logits))
        is_here = singe.arange(self.layout.capacity, device=self.count.device) == self.count
        self.tokens.copy_(singe.where(is_here, self.last, self.tokens))
        self.count += 1
        self.cache.position += 1

    def reset(self, options: DecodingOptions) -> None:
        """Prepare for new texts."""
        raise NotImplementedError

    def choose(self, logits: Tensor) -> Tensor:
        """Each row's next token, (rows, 1). It also updates `logprob`."""
        raise NotImplementedError

    def has_ended(self) -> bool:
        """Whether more steps would change nothing."""
        raise NotImplementedError

    def best(self, options: DecodingOptions) -> list[Text]:
        """The result for each clip."""
        raise NotImplementedError

    def texts(self, tokens: Tensor, logprob: Tensor) -> list[Text]:
        """A text for each row."""
        eot = self.tokenizer.eot
        rows = zip(tokens.tolist(), logprob.tolist())
        return [Text(row[: [*row, eot].index(eot)], total) for row, (total,) in rows]

    def rows_by_clip(self) -> list[list[Text]]:
        """The texts in the rows of each clip."""
        texts, group = self.texts(self.tokens, self.logprob), self.layout.group
        return [texts[first : first + group] for first in range(0, len(texts), group)]


def likeliest(texts: Sequence[Text], options: DecodingOptions) -> Text:
    """The best of a clip's texts, with allowance for their lengths."""
    return max(texts, key=lambda text: text.logprob / options.penalty(len(text.tokens)))


class Sampling(Search):
    """Each row takes its likeliest token or, at a temperature above 0, draws one."""

    def __init__(self, decoder: nn.Module, tokenizer: Tokenizer, layout: Layout) -> None:
        super().__init__(decoder, tokenizer, layout)
        self.temperature = self.logprob.new_zeros(())
        self.seed = self.count.new_zeros(())

    def reset(self, options: DecodingOptions) -> None:
        self.logprob.zero_()
        if self.layout.is_random:
            self.temperature.fill_(options.temperature)
            self.seed.fill_(hash(next_draw()))  # a stream of its own, which `count` moves along

    def choose(self, logits: Tensor) -> Tensor:
        scores = logits
        if self.layout.is_random:
            scores = _with_noise(logits, self.temperature, self.seed, self.count.view(()))
        token = scores.argmax(1, keepdim=True)
        logprob = logits.gather(1, token) - logits.logsumexp(1, keepdim=True)
        has_ended = self.last == self.tokenizer.eot
        self.logprob += logprob.masked_fill(has_ended, 0)
        return token.masked_fill(has_ended, self.tokenizer.eot)

    def has_ended(self) -> bool:
        return bool((self.last.numpy() == self.tokenizer.eot).all())

    def best(self, options: DecodingOptions) -> list[Text]:
        return [likeliest(texts, options) for texts in self.rows_by_clip()]


@composite
def _with_noise(logits: Tensor, temperature: Tensor, seed: Tensor, draw: Tensor) -> Tensor:
    """Gumbel noise, after which the largest is a draw from softmax(logits / temperature)."""
    chance = uniform(logits._spec, seed, draw).clamp(min=1e-20)
    return logits - temperature * (-chance.log()).log()
