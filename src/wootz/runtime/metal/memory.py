"""Buffers, pooled by storage mode.

A batch holds the `MetalBuffer`s that it uses, so a block returns to its pool only when the GPU has
finished with it, and the CPU may write to a new buffer at once.
"""

from __future__ import annotations

import functools
import operator
from dataclasses import dataclass

import numpy as np

from wootz.runtime.allocator import MemoryPool
from wootz.runtime.base import Buffer, Bytes, Device, Pointer
from wootz.runtime.metal.frameworks import Frameworks, Handle
from wootz.runtime.metal.queue import Place, Queue


@dataclass(slots=True, eq=False)
class _Allocation:
    """An `MTLBuffer`, and what is worth asking it only once."""

    handle: Handle
    address: int
    capacity: int
    contents: Bytes | None
    marked: int = 0


class MetalBuffer(Buffer):
    """The start of an `MTLBuffer`. `contents` is the CPU's view, or `None` if it is private."""

    __slots__ = ("_block", "_pool", "capacity", "contents", "handle", "last_batch", "storage")

    def __init__(
        self,
        device: Device,
        size: int,
        storage: str,
        block: _Allocation,
        pool: MemoryPool[_Allocation],
    ) -> None:
        self._block = block
        self._pool = pool
        super().__init__(device, block.address, size)
        self.storage = storage
        self.handle = block.handle
        self.capacity = block.capacity
        self.contents = block.contents
        self.last_batch = 0

    def __del__(self) -> None:
        self._pool.give(self._block, self.capacity)


def locate(device: Device, pointer: Pointer, size: int) -> Place:
    """The start of `size` bytes that must lie inside one of `device`'s buffers."""
    buffer, offset = own(device, pointer.buffer), pointer.offset
    if not 0 <= offset <= offset + size <= buffer.size:
        raise ValueError(f"{size} bytes at offset {offset} do not fit a buffer of {buffer.size}")
    return buffer, offset


def bindable(device: Device, pointer: Pointer) -> Place:
    """The place to bind to a slot for `pointer`."""
    buffer, offset = own(device, pointer.buffer), pointer.offset
    # Only an empty view starts outside its buffer. Metal refuses that offset; any other will do.
    return buffer, offset if 0 <= offset < buffer.capacity else 0


def staged(device: Device, data: bytes) -> MetalBuffer:
    """A new buffer that holds `data`."""
    buffer = own(device, device.allocate(len(data)))
    device.upload(Pointer(buffer), np.frombuffer(data, np.uint8))
    return buffer


def own(device: Device, buffer: Buffer) -> MetalBuffer:
    if buffer.device is not device or not isinstance(buffer, MetalBuffer):
        raise ValueError(f"a buffer of another device ({buffer.device!r}) was given to {device!r}")
    return buffer


class MetalAllocator:
    """Allocates within the working set that the device recommends; beyond it, a Mac swaps."""

    def __init__(self, frameworks: Frameworks, device: Handle, queue: Queue) -> None:
        self._device = device
        self._queue = queue
        self._autorelease_pool = frameworks.autorelease_pool
        self._longest: int = device.maxBufferLength()
        self.budget: int = device.recommendedMaxWorkingSetSize()
        self._shared = frameworks.metal.MTLResourceStorageModeShared
        modes = {"shared": self._shared, "private": frameworks.metal.MTLResourceStorageModePrivate}
        # Or the collector could take a block for garbage, along with a buffer that is about to
        # give it back to its pool.
        self._blocks: set[_Allocation] = set()
        self._pools = {
            storage: MemoryPool(
                functools.partial(self._create, mode), self._destroy, queue.drain, self.budget // 8
            )
            for storage, mode in modes.items()
        }

    def allocate(self, owner: Device, size: int, storage: str) -> MetalBuffer:
        size = operator.index(size)
        if storage not in self._pools:
            raise ValueError(f"storage must be 'shared' or 'private', not {storage!r}")
        if size < 0:
            raise ValueError(f"a buffer cannot have {size} bytes")
        if size > self._longest:
            raise MemoryError(
                f"cannot allocate {size:,} bytes on {owner.name}: "
                f"its largest buffer has {self._longest:,}"
            )
        pool = self._pools[storage]
        with self._queue.lock, self._autorelease_pool():
            block = pool.take(size)
            if block is None:
                self.trim()
                block = pool.take(size)
            if block is None:
                raise MemoryError(
                    f"cannot allocate {size:,} bytes on {owner.name}: "
                    f"{self.usage()[0]:,} of its {self.budget:,} are in use"
                )
            _mark(block, max(size, 1))
        return MetalBuffer(owner, size, storage, block, pool)

    def trim(self) -> None:
        with self._queue.lock, self._autorelease_pool():
            for pool in self._pools.values():
                pool.purge()

    def usage(self) -> tuple[int, int]:
        """The bytes in use and the bytes idle."""
        used, idle = zip(*(pool.usage() for pool in self._pools.values()), strict=True)
        return sum(used), sum(idle)

    def _create(self, mode: int, size: int) -> _Allocation | None:
        size = min(size, self._longest)
        if self._device.currentAllocatedSize() + size > self.budget:
            return None
        handle = self._device.newBufferWithLength_options_(size, mode)
        if handle is None:
            return None
        self._queue.admit(handle)
        contents = None
        if mode == self._shared:
            contents = np.frombuffer(handle.contents().as_buffer(size), np.uint8)
        block = _Allocation(handle, handle.gpuAddress(), size, contents)
        self._blocks.add(block)
        return block

    def _destroy(self, block: _Allocation) -> None:
        # A pool of its own lets the buffer go now, before the allocation that needs its room.
        with self._autorelease_pool():
            self._queue.evict(block.handle)
        self._blocks.remove(block)


def _mark(block: _Allocation, size: int) -> None:
    """Tell debuggers which part of a block is a buffer and which is the pool's rounding."""
    if block.marked != size:
        block.handle.removeAllDebugMarkers()
        block.handle.addDebugMarker_range_("in use", (0, size))
        block.marked = size
