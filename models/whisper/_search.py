"""Writing a text token by token: the loop of every search, and greedy choice or sampling.

All state is in tensors that live as long as the search and are written in place. A step takes no
arguments and reads no value back, so it is the same plan at every position, and the host runs
ahead of a GPU.
"""

from collections.abc import Sequence
from typing import NamedTuple

import singe
from singe import Tensor, nn
from singe._engine.composite import composite
from singe._engine.recall import Recall
from singe._ops.random import next_draw, uniform
from singe._types.spec import Spec
from singe.models._inference import repeat_while
from singe.models.whisper._cache import KeyValueCache
from singe.models.whisper._options import DecodingOptions
from singe.models.whisper._rules import allowed_logits, banned_tokens
from singe.models.whisper._tokenizer import Tokenizer

_PROMPT_WIDTHS = (4, 32, 128, 256)  # prompts are padded to one of these, as each has its own plan


class Setup(NamedTuple):
    """All that fixes a search's tensors and its step. Audio and prompts may change between runs."""

    decoder: nn.Module
    tokenizer: Tokenizer
    options: DecodingOptions
    audio: Spec  # of the encoder's features
    capacity: int  # tokens in a row, prompt included


class Text(NamedTuple):
    """Tokens up to the end of the text, and the log-probability of them and that end."""

    tokens: list[int]
    logprob: float


class Search:
    """The state and the loop that all ways of choosing tokens share."""

    def __init__(self, setup: Setup) -> None:
        self.decoder, self.tokenizer, self.options, audio, capacity = setup
        self.group = self.options.beam_size or self.options.best_of or 1  # rows for each clip
        batch, device, dtype = audio.shape[0], audio.device, self.decoder.positional_embedding.dtype
        self.banned = singe.tensor(banned_tokens(self.tokenizer, self.options), device=device)
        self.audio = singe.zeros(audio.shape, dtype=audio.dtype, device=device)
        self.cache = KeyValueCache(batch, self.group, capacity, dtype, device)
        self.count = singe.zeros(1, dtype=singe.int64, device=device)  # of steps so far
        self.last = self.count.new_zeros(batch * self.group, 1)
        self.tokens = self.count.new_zeros(batch * self.group, capacity)  # without the prompt
        self.logprob = singe.zeros(batch * self.group, 1, device=device)
        self.no_speech_prob = singe.zeros(batch, device=device)
        self.temperature = 0.0
        self._recall = Recall()

    def run(
        self, audio: Tensor, prompts: Sequence[list[int]], steps: int, temperature: float
    ) -> list[Text]:
        """The best text of at most `steps` tokens after each clip's prompt."""
        self.temperature = temperature
        self.start(audio, prompts)

        def goes_on() -> Tensor:
            return (self.count < steps) & ~self.has_ended()

        tensors = [each for each in vars(self).values() if isinstance(each, Tensor)]
        state = [steps, temperature, *tensors, *self.cache.tensors()]
        repeat_while(goes_on, self.step, self.decoder, self._recall, state)
        return self.best()

    @singe.jit
    def start(self, audio: Tensor, prompts: Sequence[list[int]]) -> None:
        """Reset the state, and fill the cache from the audio and the prompts."""
        tokenizer, cache = self.tokenizer, self.cache
        self.reset()
        self.audio.copy_(audio)
        self.count.zero_()
        self.tokens.fill_(tokenizer.eot)

        longest = max(map(len, prompts))
        width = next((each for each in _PROMPT_WIDTHS if longest <= each), longest)
        width = min(width, cache.capacity)
        padded = self.last.new_tensor([p + [tokenizer.eot] * (width - len(p)) for p in prompts])
        by_clip = padded.new_tensor([[p.index(tokenizer.sot), len(p) - 1, p[-1]] for p in prompts])
        clips = singe.arange(len(self.last), device=self.last.device) // self.group
        at_sot, at_end, last = by_clip.index_select(0, clips).split(1, dim=1)
        cache.is_filled = False
        cache.position.copy_(at_sot)
        after_sot = self.decoder(padded, self.audio, kv_cache=cache)[:, 0]
        self.no_speech_prob.copy_(after_sot.softmax(1)[:, tokenizer.no_speech])
        cache.move_to(at_end)
        self.last.copy_(last)

    def step(self) -> None:
        """Add one token to every row."""
        times = self.tokenizer.timestamps
        logits = allowed_logits(
            self.decoder(self.last, self.audio, kv_cache=self.cache)[:, 0],
            self.tokens,
            self.count,
            self.banned,
            eot=self.tokenizer.eot,
            timestamps=None if self.options.without_timestamps else (times.start, times.stop),
        )
        self.last.copy_(self.choose(logits))
        is_here = singe.arange(self.cache.capacity, device=self.count.device) == self.count
        self.tokens.copy_(singe.where(is_here, self.last, self.tokens))
        self.count += 1
        self.cache.advance()

    def reset(self) -> None:
        """Prepare for new texts."""
        raise NotImplementedError

    def choose(self, logits: Tensor) -> Tensor:
        """Each row's next token, (rows, 1). It also updates `logprob`."""
        raise NotImplementedError

    def has_ended(self) -> Tensor:
        """Whether more steps would change nothing."""
        raise NotImplementedError

    def best(self) -> list[Text]:
        """The result for each clip."""
        raise NotImplementedError

    def texts(self, tokens: Tensor, logprob: Tensor) -> list[Text]:
        """A text for each row."""
        eot = self.tokenizer.eot
        rows = zip(tokens.tolist(), logprob.tolist())
        return [Text(row[: [*row, eot].index(eot)], total) for row, (total,) in rows]

    def rows_by_clip(self) -> list[list[Text]]:
        """The texts in the rows of each clip."""
        texts = self.texts(self.tokens, self.logprob)
        return [texts[first : first + self.group] for first in range(0, len(texts), self.group)]

    def likeliest(self, texts: Sequence[Text]) -> Text:
        """The best of a clip's texts, with allowance for their lengths."""
        return max(texts, key=lambda text: text.logprob / self.options.penalty(len(text.tokens)))


class Sampling(Search):
    """Each row takes its likeliest token or, at a temperature above 0, draws one."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.seed = self.count.new_zeros(())

    def reset(self) -> None:
        self.logprob.zero_()
        if self.temperature:
            self.seed.fill_(hash(next_draw()))  # a stream of its own, which `count` moves along

    def choose(self, logits: Tensor) -> Tensor:
        scores = logits
        if self.temperature:
            scores = _with_noise(logits, self.temperature, self.seed, self.count.view(()))
        token = scores.argmax(1, keepdim=True)
        logprob = logits.gather(1, token) - logits.logsumexp(1, keepdim=True)
        has_ended = self.last == self.tokenizer.eot
        self.logprob += logprob.masked_fill(has_ended, 0)
        return token.masked_fill(has_ended, self.tokenizer.eot)

    def has_ended(self) -> Tensor:
        return (self.last == self.tokenizer.eot).all()

    def best(self) -> list[Text]:
        return [self.likeliest(texts) for texts in self.rows_by_clip()]


@composite
def _with_noise(logits: Tensor, temperature: float, seed: Tensor, draw: Tensor) -> Tensor:
    """Gumbel noise, after which the largest is a draw from softmax(logits / temperature)."""
    chance = uniform(logits._spec, seed, draw).clamp(min=1e-20)
    return logits - temperature * (-chance.log()).log()
