"""Arrays on a GPU. Plans reuse memory, and whoever still holds its old contents gets a copy."""

from __future__ import annotations

import sys
import weakref
from typing import TYPE_CHECKING, Any

from singe._engine.strides import Layout

if TYPE_CHECKING:
    from singe._backends.cuda.driver import Driver


class Heap:
    """One GPU's allocations, counted."""

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self.used = self.peak = 0


class Block:
    """An allocation. At most one array, its tenant, lives in it."""

    __slots__ = ("_heap", "_memory", "address", "nbytes", "tenant")

    def __init__(self, heap: Heap, nbytes: int) -> None:
        self._heap, self.nbytes = heap, 0
        self._memory = heap.driver.allocate(nbytes)
        self.address: int = self._memory.ptr
        self.nbytes = nbytes
        self.tenant: weakref.ref[DeviceArray] | None = None
        heap.used += nbytes
        heap.peak = max(heap.peak, heap.used)

    def __del__(self) -> None:
        self._heap.used -= self.nbytes

    def holds(self) -> DeviceArray | None:
        return None if self.tenant is None else self.tenant()

    def copy_of(self, address: int, nbytes: int) -> Block:
        block = Block(self._heap, nbytes)
        self._heap.driver.copy(block.address, address, nbytes)
        return block

    def vacate(self) -> None:
        """Move the tenant, if it is still alive, to a copy, so that this memory may be written."""
        if (tenant := self.holds()) is not None:
            tenant.move_to(self.copy_of(self.address, self.nbytes))
            self.tenant = None


class DeviceArray:
    """The data of a value. Its layout counts from `address`."""

    __slots__ = ("__weakref__", "address", "block", "layout")

    def __init__(self, block: Block, layout: Layout) -> None:
        self.layout = layout
        self.move_to(block)

    def move_to(self, block: Block) -> None:
        self.block, self.address, block.tenant = block, block.address, weakref.ref(self)


class DeviceView:
    """Another array's memory, seen through another layout. It follows that array when it moves."""

    __slots__ = ("layout", "owner", "shift")

    def __init__(self, base: DeviceArray | DeviceView, layout: Layout, itemsize: int) -> None:
        # Aligned offsets go into the address, so that the rows of a matrix can share one plan.
        moved, kept = divmod(layout.offset, 32)
        self.layout = Layout(layout.strides, kept)
        self.owner: DeviceArray = base.owner if isinstance(base, DeviceView) else base
        self.shift: int = moved * 32 * itemsize + (
            base.shift if isinstance(base, DeviceView) else 0
        )

    @property
    def address(self) -> int:
        return self.owner.address + self.shift


_ONLY_THE_LIST = 2  # references: the list's, and the one that getrefcount's argument holds


def claim(arrays: list[Any], sizes: dict[int, int]) -> None:
    """Make dense arrays safe to overwrite: no value or view may still see their memory.

    `sizes` has the position of each in the list, and its size in bytes.
    """
    written = list(map(arrays.__getitem__, sizes))
    is_alone = max(map(sys.getrefcount, written), default=0) <= _ONLY_THE_LIST + 1
    if is_alone and DeviceView not in map(type, written):
        return  # the usual case, settled without a loop in Python
    del written
    for position in sizes:
        if type(arrays[position]) is DeviceView:
            view = arrays[position]
            block = view.owner.block.copy_of(view.address, sizes[position])
            arrays[position] = DeviceArray(block, view.layout)
        elif sys.getrefcount(arrays[position]) > _ONLY_THE_LIST:
            block, layout = arrays[position].block, arrays[position].layout
            block.vacate()
            arrays[position] = DeviceArray(block, layout)
