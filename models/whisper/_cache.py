"""The decoder's keys and values, in tensors that keep their size and are written in place."""

import singe
from singe import Tensor, nn
from singe._engine.dtypes import Dtype

Pair = tuple[Tensor, Tensor]


class KeyValueCache:
    """Room for `capacity` tokens in each of `group` rows for each of `batch` clips.

    The decoder first runs on whole prompts, a row for each clip, which fills the cache. From then
    on it runs on one token for each row, at `position`. Since that is data, every step is the same
    tape. What lies past a row's position, such as its prompt's padding, is masked.
    """

    def __init__(self, batch: int, group: int, capacity: int, dtype: Dtype, device: str) -> None:
        self.group, self.capacity, self.dtype = group, capacity, dtype
        self.position = singe.zeros(batch * group, 1, dtype=singe.int64, device=device)
        self.is_filled = False
        self.audio: dict[nn.Module, Pair] = {}  # each (batch, heads, n_audio_ctx, width)
        self.text: dict[nn.Module, Pair] = {}  # each (batch * group, heads, capacity, width)

    def fill(self, layer: nn.Module, key: Tensor, value: Tensor, is_audio: bool) -> None:
        """Start a layer afresh, from the audio or from the prompts."""
        if not is_audio:
            key, value = self._with_room(key), self._with_room(value)
        held = self.audio if is_audio else self.text
        if layer not in held:
            held[layer] = (
                singe.zeros_like(key, dtype=self.dtype),
                singe.zeros_like(value, dtype=self.dtype),
            )
        for old, new in zip(held[layer], (key, value)):
            old.copy_(new)

    def extend(self, layer: nn.Module, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Write one token's key and value. Returns all keys and values, and which are visible."""
        places = singe.arange(self.capacity, device=key.device)
        position = self.position.view(-1, 1, 1, 1)
        is_here = places.unsqueeze(1) == position
        for old, new in zip(self.text[layer], (key, value)):
            old.copy_(singe.where(is_here, new, old))
        return *self.text[layer], places <= position

    def at_position(self, x: Tensor) -> Tensor:
        """From (batch, prompt length, width), the one token of each clip at `position`."""
        return x.gather(1, self.position[:: self.group].unsqueeze(2).expand(-1, 1, x.shape[2]))

    def reorder(self, rows: Tensor) -> None:
        """Let each row continue the text of the row that `rows` names."""
        for pair in self.text.values():
            for tensor in pair:
                tensor.copy_(tensor.index_select(0, rows))

    def _with_room(self, x: Tensor) -> Tensor:
        batch, heads, length, width = x.shape
        padded = singe.cat([x, x.new_zeros(batch, heads, self.capacity - length, width)], dim=2)
        return padded.unsqueeze(1).expand(-1, self.group, -1, -1, -1).flatten(0, 1)
