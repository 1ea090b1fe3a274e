"""A caching allocator: keeps freed device memory, since drivers allocate slowly."""

from __future__ import annotations

import functools
import gc
from collections import defaultdict
from collections.abc import Callable
from typing import Generic, TypeVar

from wootz.integers import cdiv
from wootz.properties import cached_property
from wootz.runtime.base import Buffer, Device

B = TypeVar("B")


def size_class(size: int) -> int:
    """`size` rounded up to one of eight steps between powers of two, and to at least 512."""
    step = 1 << max(size.bit_length() - 4, 9)
    return max(cdiv(size, step), 1) * step


class MemoryPool(Generic[B]):
    """Blocks of one kind of memory, by size class.

    `create` gives `None` when the device is full. `drain` waits until the device has finished
    with every block. `give` may be called by the garbage collector in the middle of any other
    method, so the free lists are changed only by single appends and pops, and there is no lock.
    """

    def __init__(
        self,
        create: Callable[[int], B | None],
        destroy: Callable[[B], None],
        drain: Callable[[], None],
        idle_limit: int,
    ) -> None:
        self._create = create
        self._destroy = destroy
        self._drain = drain
        self._idle_limit = idle_limit
        self._free: defaultdict[int, list[B]] = defaultdict(list)
        self._made: defaultdict[int, list[None]] = defaultdict(list)

    def take(self, size: int) -> B | None:
        """A block of `size_class(size)` bytes, or `None` if there is no room even after a purge."""
        size = size_class(size)
        try:
            return self._free[size].pop()
        except IndexError:
            pass
        if self.usage()[1] > self._idle_limit:
            self.purge()
        block = self._create(size)
        if block is None:
            gc.collect()
            self.purge()
            block = self._create(size)
        if block is not None:
            self._made[size].append(None)
        return block

    def give(self, block: B, capacity: int) -> None:
        """Return a block of `capacity` bytes. It uses no global, since an exit clears those."""
        self._free[capacity].append(block)

    def purge(self) -> None:
        """Hand every idle block back to the driver."""
        self._drain()
        for size, blocks in self._free.copy().items():
            while blocks:
                try:
                    block = blocks.pop()
                except IndexError:
                    break
                self._made[size].pop()
                self._destroy(block)

    def usage(self) -> tuple[int, int]:
        """The bytes in use and the bytes idle."""
        made = sum(size * len(blocks) for size, blocks in self._made.copy().items())
        idle = sum(size * len(blocks) for size, blocks in self._free.copy().items())
        return made - idle, idle


class PooledBuffer(Buffer):
    """Memory of an `AddressPool`, which goes back on its `shelf`."""

    __slots__ = ("shelf",)

    shelf: list[int]

    def __del__(self) -> None:
        self.shelf.append(self.address)


class AddressPool(MemoryPool[int]):
    """A pool whose blocks are addresses. Each small array operation waits for its `allocate`."""

    @cached_property
    def _shelf_for(self) -> Callable[[int], list[int]]:
        return functools.lru_cache(1024)(lambda size: self._free[size_class(size)])

    def allocate(self, device: Device, size: int) -> PooledBuffer | None:
        """A buffer, or `None` if there is no room."""
        shelf = self._shelf_for(size)
        try:
            address: int | None = shelf.pop()
        except IndexError:
            address = self.take(size)
        if address is None:
            return None
        buffer = object.__new__(PooledBuffer)
        buffer.device, buffer.address, buffer.size = device, address, size
        buffer.shelf = shelf
        return buffer
