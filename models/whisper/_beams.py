"""Beam search, on the device."""

import math
from collections.abc import Callable

import singe
from singe import Tensor
from singe._engine.composite import composite
from singe.models.whisper._search import Search, Setup, Text
from singe.nn import functional as F

_CHUNK = 256  # tokens


class BeamSearch(Search):
    """A clip's rows are its likeliest unfinished texts. The best that has ended is kept aside."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        batch, lengths = len(self.audio), range(setup.capacity)
        self.penalties = self.logprob.new_tensor([*map(self.options.penalty, lengths)])
        self.still_wanted = self.count.new_zeros(batch, 1)  # how many more texts have to end
        self.winner = self.tokens.new_zeros(batch, setup.capacity)
        self.winner_logprob = self.logprob.new_zeros(batch, 1)
        self.winner_rank = self.logprob.new_zeros(batch, 1)

    def reset(self) -> None:
        self.logprob.fill_(-math.inf)
        self.logprob[:: self.group] = 0  # the beams start alike, so only the first may branch
        self.still_wanted.fill_(round(self.group * (self.options.patience or 1)))
        self.winner.fill_(self.tokenizer.eot)
        self.winner_logprob.fill_(-math.inf)
        self.winner_rank.fill_(-math.inf)

    def choose(self, logits: Tensor) -> Tensor:
        batch, beams, eot = len(self.audio), self.group, self.tokenizer.eot
        offsets, kept, beam, token = _likeliest(logits, self.logprob, beams=beams, eot=eot)
        first_rows = singe.arange(batch, device=logits.device).unsqueeze(1) * beams
        endings = (logits[:, eot : eot + 1] + offsets).view(batch, beams)
        self._note_endings(endings, kept[:, -1:], first_rows)

        parents = (first_rows + beam).flatten()
        self.cache.reorder(parents)
        self.tokens.copy_(self.tokens.index_select(0, parents))
        self.logprob.copy_(kept.view(-1, 1))
        return token.view(-1, 1)

    def _note_endings(self, endings: Tensor, weakest_beam: Tensor, first_rows: Tensor) -> None:
        """A text ends here if that is likelier than the weakest beam that goes on."""
        logprob, beam = endings.max(1, keepdim=True)
        rank = logprob / self.penalties.index_select(0, self.count)
        wins = (self.still_wanted > 0) & (logprob > weakest_beam) & (rank > self.winner_rank)
        tokens = self.tokens.index_select(0, (first_rows + beam).flatten())
        self.winner.copy_(singe.where(wins, tokens, self.winner))
        self.winner_logprob.copy_(singe.where(wins, logprob, self.winner_logprob))
        self.winner_rank.copy_(singe.where(wins, rank, self.winner_rank))
        self.still_wanted -= (endings > weakest_beam).sum(1, keepdim=True)

    def has_ended(self) -> Tensor:
        return (self.still_wanted <= 0).all()

    def best(self) -> list[Text]:
        winners = self.texts(self.winner, self.winner_logprob)
        # Where the steps ran out first, the unfinished texts compete too.
        return [
            self.likeliest([winner, *unfinished] if wanted > 0 else [winner])
            for winner, unfinished, (wanted,) in zip(
                winners, self.rows_by_clip(), self.still_wanted.tolist()
            )
        ]


@composite
def _likeliest(logits: Tensor, logprob: Tensor, *, beams: int, eot: int) -> tuple[Tensor, ...]:
    """What to add to a row's logits for its texts' totals, (rows, 1). Then the total, the beam and
    the token of each clip's likeliest ways to go on, (clips, beams).

    They lie in the chunks of the vocabulary with the largest maxima, so one pass over it is enough.
    """
    rows, vocabulary = logits.shape
    clips, chunks = rows // beams, math.ceil(vocabulary / _CHUNK)
    offsets = logprob - _by_chunk(singe.logsumexp, logits).logsumexp(1, keepdim=True)
    is_eot = singe.arange(vocabulary, device=logits.device) == eot
    words = logits.masked_fill(is_eot, -math.inf)
    _, best = _largest((_by_chunk(singe.amax, words) + offsets).view(clips, -1), beams)

    totals = F.pad(words + offsets, (0, chunks * _CHUNK - vocabulary), value=-math.inf)
    candidates = totals.view(clips, -1, _CHUNK).gather(1, best.unsqueeze(2).expand(-1, -1, _CHUNK))
    finalists, places = (x.view(clips, -1) for x in _largest(candidates.flatten(0, 1), beams))
    kept, chosen = _largest(finalists, beams)
    chunk = best.gather(1, chosen // beams)
    token = chunk % chunks * _CHUNK + places.gather(1, chosen)
    return offsets, kept, chunk // chunks, token.clamp(max=vocabulary - 1)


def _by_chunk(reduce: Callable[..., Tensor], x: Tensor) -> Tensor:
    """Reduce each chunk of the rows. Padding the last would keep a CPU from using vectors."""
    whole = (x.shape[1] - 1) // _CHUNK
    firsts, last = x[:, : whole * _CHUNK].view(len(x), whole, _CHUNK), x[:, whole * _CHUNK :]
    return singe.cat([reduce(firsts, 2), reduce(last, 1, keepdim=True)], dim=1)


def _largest(x: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """topk along the rows as repeated maxima, which fuse into a step where a sort would not."""
    columns = singe.arange(x.shape[1], device=x.device)
    found = []
    for _ in range(count):
        found.append(x.max(1, keepdim=True))
        x = x.masked_fill(columns == found[-1].indices, -math.inf)
    values, places = zip(*found)
    return singe.cat(values, dim=1), singe.cat(places, dim=1)
