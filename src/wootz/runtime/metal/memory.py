"""Buffers: Metal's own, pooled by storage mode, and those that wrap the host's memory.

A batch holds the `MetalBuffer`s that it uses, so a block returns to its pool only when the GPU has
finished with it, and the CPU may write to a new buffer at once.
"""

from __future__ import annotations

import ctypes
import functools
import mmap
import operator
import weakref
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from wootz.integers import round_up
from wootz.runtime.allocator import MemoryPool
from wootz.runtime.base import Buffer, Bytes, Device, Pointer
from wootz.runtime.metal.frameworks import Frameworks, Handle
from wootz.runtime.metal.queue import Place, Queue

if TYPE_CHECKING:
    from wootz.runtime.metal.foreign import ForeignQueue

_WORTH_WRAPPING = 64 << 10
"""Fewer bytes are copied in less time than a buffer takes to make."""


@dataclass(slots=True, eq=False)
class _Allocation:
    """An `MTLBuffer`, and what is worth asking it only once. `host` is its `contents`' address."""

    handle: Handle
    address: int
    capacity: int
    contents: Bytes | None
    host: int
    marked: int = 0


class MetalBuffer(Buffer):
    """The start of an `MTLBuffer`. `contents` is the CPU's view, or `None` if it is private.

    `foreign` has the queues of other libraries that may use it too.
    """

    __slots__ = ("capacity", "contents", "foreign", "handle", "storage")

    is_borrowed = False

    def __init__(self, device: Device, size: int, storage: str, block: _Allocation) -> None:
        self.device, self.address, self.size = device, block.address, size
        self.storage = storage
        self.handle = block.handle
        self.capacity = block.capacity
        self.contents = block.contents
        self.foreign: tuple[ForeignQueue, ...] = ()

    def wait_for_foreign(self) -> None:
        for queue in self.foreign:
            queue.synchronize()


class _PooledBuffer(MetalBuffer):
    __slots__ = ("_block", "_pool")

    def __init__(
        self,
        device: Device,
        size: int,
        storage: str,
        block: _Allocation,
        pool: MemoryPool[_Allocation],
    ) -> None:
        self._block, self._pool = block, pool
        MetalBuffer.__init__(self, device, size, storage, block)

    def __del__(self) -> None:
        self._pool.give(self._block, self._block.capacity)


class _BorrowedBuffer(MetalBuffer):
    """Memory that `owner` keeps alive. The host's is the pages around the addresses in `words`."""

    __slots__ = ("owner", "words")

    is_borrowed = True
    owner: object
    words: range


def adopted(device: Device, handle: Handle, owner: object, *, is_shared: bool) -> MetalBuffer:
    """All of an `MTLBuffer` that another library made."""
    block = _described(handle, handle.length(), is_shared=is_shared)
    buffer = _BorrowedBuffer(device, block.capacity, "shared" if is_shared else "private", block)
    buffer.owner = owner
    return buffer


def _described(handle: Handle, size: int, *, is_shared: bool) -> _Allocation:
    block = _Allocation(handle, handle.gpuAddress(), size, None, 0)
    if is_shared:
        block.contents = np.frombuffer(handle.contents().as_buffer(size), np.uint8)
        block.host = block.contents.ctypes.data
    return block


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
        self._require_own_process = frameworks.require_own_process
        self._can_wrap: bool = device.hasUnifiedMemory()
        self._borrowed = weakref.WeakSet[_BorrowedBuffer]()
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
        self._require_own_process()
        with self._queue.lock:
            block = pool.take(size)
            if block is None:
                self.trim()
                block = pool.take(size)
            if block is None:
                raise MemoryError(
                    f"cannot allocate {size:,} bytes on {owner.name}: "
                    f"{self.usage()[0]:,} of its {self.budget:,} are in use"
                )
            if block.marked != (size or 1):
                self._mark(block, 0, size or 1)
        return _PooledBuffer(owner, size, storage, block, pool)

    def wrap(self, device: Device, address: int, size: int, owner: object) -> Pointer | None:
        """The pages around some of the host's memory, if Metal can share them and that pays.

        A buffer serves one launch: if it were kept, its pages might be freed and used again. Metal
        cannot see that two buffers share bytes, so none is made of bytes that another one has.
        """
        words = range(address - address % 4, round_up(address + size, 4))  # As atomics need.
        start = address - address % mmap.PAGESIZE
        length = round_up(words.stop - start, mmap.PAGESIZE)
        if not self._can_wrap or size < _WORTH_WRAPPING:
            return None
        with self._queue.lock, self._autorelease_pool():
            taken = [range(b.host, b.host + b.capacity) for b in self._blocks if b.host]
            taken += [buffer.words for buffer in self._borrowed]
            if not self._has_room(length) or any(
                other.start < words.stop and words.start < other.stop for other in taken
            ):
                return None
            pages = np.asarray(memoryview((ctypes.c_ubyte * length).from_address(start)).cast("B"))
            handle = self._device.newBufferWithBytesNoCopy_length_options_deallocator_(
                pages.data, length, self._shared, None
            )
            if handle is None:
                return None
            block = _Allocation(handle, handle.gpuAddress(), length, pages, start)
            self._mark(block, words.start - start, address + size - words.start)
            buffer = _BorrowedBuffer(device, address + size - start, "shared", block)
            buffer.owner, buffer.words = owner, words
            self._borrowed.add(buffer)
        return Pointer(buffer, address - start)

    def trim(self) -> None:
        with self._queue.lock, self._autorelease_pool():
            for pool in self._pools.values():
                pool.purge()

    def usage(self) -> tuple[int, int]:
        """The bytes in use and the bytes idle."""
        used, idle = zip(*(pool.usage() for pool in self._pools.values()), strict=True)
        return sum(used), sum(idle)

    def _has_room(self, size: int) -> bool:
        return size <= self._longest and self._device.currentAllocatedSize() + size <= self.budget

    def _create(self, mode: int, size: int) -> _Allocation | None:
        size = min(size, self._longest)
        with self._autorelease_pool():
            if not self._has_room(size):
                return None
            handle = self._device.newBufferWithLength_options_(size, mode)
            if handle is None:
                return None
            self._queue.admit(handle)
            block = _described(handle, size, is_shared=mode == self._shared)
        self._blocks.add(block)
        return block

    def _destroy(self, block: _Allocation) -> None:
        # A pool of its own lets the buffer go now, before the allocation that needs its room.
        with self._autorelease_pool():
            self._queue.evict(block.handle)
        self._blocks.remove(block)

    def _mark(self, block: _Allocation, start: int, size: int) -> None:
        """Tell debuggers which part of a block is a buffer and which is only rounding."""
        with self._autorelease_pool():
            block.handle.removeAllDebugMarkers()
            block.handle.addDebugMarker_range_("in use", (start, size))
        block.marked = size
