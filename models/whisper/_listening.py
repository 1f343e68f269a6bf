"""Reading live audio in a thread, so that its source never has to wait for Whisper."""

import queue
import threading
from collections.abc import Iterator
from typing import Self

import numpy as np

from singe.data.audio import SAMPLE_RATE

_STALL = 2.0  # seconds without audio, after which what has come is transcribed as it is
_LEAST, _MOST = SAMPLE_RATE // 4, 300 * SAMPLE_RATE  # samples that are taken, and held, at a time


class Listener:
    """An iterator of lists of the `blocks` that have come. An empty list means a stall."""

    def __init__(self, blocks: Iterator[np.ndarray]) -> None:
        # A SimpleQueue, since a signal's handler may call `close`.
        self._queue: queue.SimpleQueue[np.ndarray | BaseException] = queue.SimpleQueue()
        self._came = self._taken = 0  # samples; each has one thread that writes it
        self._has_room, self._is_closed = threading.Event(), False
        self._end: BaseException | None = None
        threading.Thread(target=self._read, args=(blocks,), daemon=True).start()

    @property
    def has_more(self) -> bool:
        """Whether audio is waiting."""
        return self._came - self._taken >= _LEAST

    def close(self) -> None:
        """End after what has come so far."""
        self._is_closed = True
        self._queue.put(StopIteration())

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> list[np.ndarray]:
        blocks, goal = [], max(self._came, self._taken + _LEAST)
        while self._end is None and self._taken < goal:
            try:
                found = self._queue.get(timeout=_STALL)
            except queue.Empty:
                break
            if isinstance(found, BaseException):
                self._end = found
            else:
                blocks.append(found)
                self._taken += found.size
        self._has_room.set()
        if self._end and not blocks:
            raise self._end
        return blocks

    def _read(self, blocks: Iterator[np.ndarray]) -> None:
        try:
            for block in blocks:
                self._queue.put(block := np.array(block))  # a source may use its buffer again
                self._came += block.size
                while self._came - self._taken > _MOST and not self._is_closed:
                    self._has_room.wait(_STALL)
                    self._has_room.clear()
                if self._is_closed:
                    return
            self.close()
        except BaseException as error:
            self._queue.put(error)
