"""The decoder's keys and values, in tensors that keep their size and are written in place."""

import singe
from singe import Tensor, nn
from singe._engine.aliasing import overwrite_all
from singe._ops.trees import leaves_of
from singe._types.dtypes import Dtype
from singe.models.whisper._attention import (
    attend_to_audio,
    attend_to_text,
    for_the_cache,
)


class KeyValueCache:
    """Room for `capacity` tokens in each of `group` rows for each of `batch` clips.

    The decoder first runs on whole prompts, a row for each clip, which fills the cache. From then
    on it runs on one token for each row, at `position`. Since that is data, every step is the same
    tape. What lies past a row's position, such as its prompt's padding, is masked.

    The rows of a clip share one pool of slots, `group` for each position, and each row marks the
    slots that hold its text. So a beam that continues another copies only those marks.
    """

    def __init__(self, batch: int, group: int, capacity: int, dtype: Dtype, device: str) -> None:
        self.batch, self.group, self.capacity, self.dtype = batch, group, capacity, dtype
        self.position = singe.zeros(batch * group, 1, dtype=singe.int64, device=device)
        self.is_filled = False
        self._slots = self.position.new_zeros(batch, group)  # each row's, at its position
        self._is_seen = singe.zeros(batch, group, capacity * group, dtype=singe.bool, device=device)
        self._audio: dict[nn.Module, list[Tensor]] = {}  # keys and values, with a row for each clip
        self._text: dict[nn.Module, list[Tensor]] = {}

    def tensors(self) -> list[Tensor]:
        return leaves_of([self.position, self._slots, self._is_seen, self._audio, self._text])

    def fill(self, layer: nn.Module, key: Tensor, value: Tensor, is_audio: bool) -> None:
        """Start a layer afresh, from the audio or from the prompts."""
        length, repeats = (key.shape[1], 1) if is_audio else (self.capacity, self.group)
        entries = self._audio if is_audio else self._text
        if layer not in entries:
            size = len(key) * length * repeats * key.shape[2]
            entries[layer] = [key.new_zeros(size, dtype=self.dtype) for _ in range(2)]
        options = {"heads": layer.n_head, "length": length, "repeats": repeats}
        for_the_cache.into(entries[layer], [key, value, *entries[layer]], **options)

    def move_to(self, position: Tensor) -> None:
        """With the cache filled: the rows see their prompts up to `position`, and go on there."""
        self.position.copy_(position)
        self.is_filled = True
        rows = singe.arange(self.group, device=position.device)
        self._slots.copy_(position.view_as(self._slots) * self.group + rows)
        slots, own = self._all_slots(), self._slots.unsqueeze(2)
        self._is_seen.copy_((slots <= own) & ((own - slots) % self.group == 0))

    def advance(self) -> None:
        """Go on to the next position."""
        self.position += 1
        self._slots += self.group
        self._is_seen |= self._all_slots() == self._slots.unsqueeze(2)

    def _all_slots(self) -> Tensor:
        return singe.arange(self.capacity * self.group, device=self.position.device)

    def attend_to_audio(self, layer: nn.Module, query: Tensor) -> Tensor:
        keys, values = self._audio[layer]
        return attend_to_audio(query, keys, values, clips=self.batch, heads=layer.n_head)

    def attend_to_text(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """It also keeps the token's key and value."""
        keys, values = self._text[layer]
        pool = (keys, values, self._slots, self._is_seen)
        mixed, *new = attend_to_text(query, key, value, *pool, heads=layer.n_head)
        overwrite_all([keys, values], [each._value for each in new])
        return mixed

    def at_position(self, x: Tensor) -> Tensor:
        """From (batch, prompt length, width), the one token of each clip at `position`."""
        return x.gather(1, self.position[:: self.group].unsqueeze(2).expand(-1, 1, x.shape[2]))

    def reorder(self, rows: Tensor) -> None:
        """Let each row continue the text of the row that `rows` names."""
        self._is_seen.copy_(
            self._is_seen.flatten(0, 1).index_select(0, rows).view_as(self._is_seen)
        )
