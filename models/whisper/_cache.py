"""The decoder's keys and values, in tensors that keep their size and are written in place."""

import singe
from singe import Tensor, nn
from singe._types.dtypes import Dtype


class _Entry:
    """One attention layer's keys and values, each (rows, heads, length, width).

    They are held flat, which keeps them row-major whatever the layout of what is written to them.
    A head's scores then lie side by side, and their softmax is one kernel.
    """

    def __init__(self, like: Tensor, dtype: Dtype) -> None:
        self._shape = like.shape
        self._flat = [like.new_zeros(like.numel(), dtype=dtype) for _ in range(2)]

    def read(self) -> tuple[Tensor, Tensor]:
        return self._flat[0].view(self._shape), self._flat[1].view(self._shape)

    def write(self, key: Tensor, value: Tensor) -> None:
        for old, new in zip(self._flat, (key, value)):
            old.copy_(new.flatten())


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
        self.audio: dict[nn.Module, _Entry] = {}  # with a row for each clip
        self.text: dict[nn.Module, _Entry] = {}

    def fill(self, layer: nn.Module, key: Tensor, value: Tensor, is_audio: bool) -> None:
        """Start a layer afresh, from the audio or from the prompts."""
        if not is_audio:
            key, value = self._with_room(key), self._with_room(value)
        entries = self.audio if is_audio else self.text
        if layer not in entries:
            entries[layer] = _Entry(key, self.dtype)
        entries[layer].write(key, value)

    def extend(self, layer: nn.Module, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Write one token's key and value. Returns all keys and values, and which are visible."""
        entry = self.text[layer]
        places = singe.arange(self.capacity, device=key.device)
        position = self.position.view(-1, 1, 1, 1)
        is_here = places.unsqueeze(1) == position
        keys, values = entry.read()
        entry.write(singe.where(is_here, key, keys), singe.where(is_here, value, values))
        return *entry.read(), places <= position

    def at_position(self, x: Tensor) -> Tensor:
        """From (batch, prompt length, width), the one token of each clip at `position`."""
        return x.gather(1, self.position[:: self.group].unsqueeze(2).expand(-1, 1, x.shape[2]))

    def reorder(self, rows: Tensor) -> None:
        """Let each row continue the text of the row that `rows` names."""
        for entry in self.text.values():
            entry.write(*(each.index_select(0, rows) for each in entry.read()))

    def _with_room(self, x: Tensor) -> Tensor:
        batch, heads, length, width = x.shape
        padded = singe.cat([x, x.new_zeros(batch, heads, self.capacity - length, width)], dim=2)
        return padded.unsqueeze(1).expand(-1, self.group, -1, -1, -1).flatten(0, 1)
