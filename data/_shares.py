"""How ranks divide a batch among them."""

from typing import Any, NamedTuple


class Share(NamedTuple):
    """One rank's part of a batch. A spare is a copy of rank 0's, for a rank that was left none."""

    batch: Any
    is_spare: bool


class Part(NamedTuple):
    """Which share to take. `batch_size` is that of a full batch, if it is known."""

    rank: int
    ranks: int
    batch_size: int | None = None

    def of(self, count: int) -> tuple[slice, bool]:
        """Which of `count` samples are this rank's, and whether they are a spare."""
        # Batch norm refuses a lone sample, so a short batch goes to fewer ranks.
        least = 2 if (self.batch_size or 0) >= 2 * self.ranks else 1
        busy = max(min(self.ranks, count // least), 1)
        rank = self.rank if self.rank < busy else 0
        size, larger = divmod(count, busy)
        start = rank * size + min(rank, larger)
        return slice(start, start + size + (rank < larger)), self.rank >= busy
