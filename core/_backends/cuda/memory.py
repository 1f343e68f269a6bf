"""Arrays on a GPU. Plans reuse memory, and whoever still holds its old contents gets a copy."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

from singe._types.layout import ALIGNED_ELEMENTS, Layout

if TYPE_CHECKING:
    from singe._backends.cuda.driver import Driver

_LARGE_ARENA = 64 << 20


class Heap:
    """One GPU's allocations, counted."""

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self.used = self.peak = 0
        self._arena: Block | None = None
        self.casts_kept_for: object = None  # the plan and the weights, if the arena holds any

    def arena(self, nbytes: int) -> int:
        """The address of the scratch memory that all plans share, grown to at least `nbytes`."""
        if self._arena is None or self._arena.nbytes < nbytes:
            if self._arena is not None and self._arena.nbytes > _LARGE_ARENA:
                self.release()
            self._arena = None
            self._arena = Block(self, nbytes)
        return self._arena.address

    def release(self) -> None:
        """Give the scratch memory, and all that is free, back to the GPU."""
        self._arena = self.casts_kept_for = None
        self.driver.trim()

    def copy_of(self, address: int, nbytes: int) -> Block:
        block = Block(self, nbytes)
        self.driver.copy(block.address, address, nbytes)
        return block


class Block:
    """An allocation. It holds the elements of at most one array."""

    __slots__ = ("_array", "_heap", "_memory", "address", "nbytes")

    def __init__(self, heap: Heap, nbytes: int) -> None:
        self._heap, self.nbytes = heap, 0
        self._memory = heap.driver.allocate(nbytes)
        self.address: int = self._memory.ptr
        self.nbytes = nbytes
        self._array: weakref.ref[DeviceArray] | None = None
        heap.used += nbytes
        heap.peak = max(heap.peak, heap.used)

    def __del__(self) -> None:
        self._heap.used -= self.nbytes

    @property
    def array(self) -> DeviceArray | None:
        return None if self._array is None else self._array()

    def evict(self) -> None:
        """Move the array, if it is still alive, to a copy, so that this memory may be written."""
        if self._array is not None and (array := self._array()) is not None:
            copy, driver = self._heap.copy_of(self.address, self.nbytes), self._heap.driver
            # With an event, a figure that is kept can be read without waiting for later steps.
            array.move_to(copy, driver.record(driver.stream))
            self._array = None


class DeviceArray:
    """The data of a value. Its layout counts from `address`.

    `ready` is an event after which the elements are there. With none, a read waits for all work.
    The host keeps the bytes of a small array of integers that it `uploaded`, until they change.
    """

    __slots__ = ("__weakref__", "address", "block", "layout", "ready", "uploaded")

    def __init__(self, block: Block, layout: Layout, ready: Any = None) -> None:
        self.block, self.address, block._array = block, block.address, weakref.ref(self)
        self.layout, self.ready = layout, ready
        self.uploaded: bytes | None = None

    def move_to(self, block: Block, ready: Any) -> None:
        DeviceArray.__init__(self, block, self.layout, ready)


class DeviceView:
    """Another array's memory, seen through another layout. It follows that array when it moves."""

    __slots__ = ("layout", "owner", "shift")

    def __init__(self, base: DeviceArray | DeviceView, layout: Layout, itemsize: int) -> None:
        # Aligned offsets go into the address, so that the rows of a matrix can share one plan.
        kept = layout.offset % ALIGNED_ELEMENTS
        self.layout = Layout(layout.strides, kept)
        self.owner: DeviceArray = base.owner if isinstance(base, DeviceView) else base
        self.shift: int = base.address - self.owner.address + (layout.offset - kept) * itemsize

    @property
    def address(self) -> int:
        return self.owner.address + self.shift

    @property
    def ready(self) -> Any:
        return self.owner.ready
