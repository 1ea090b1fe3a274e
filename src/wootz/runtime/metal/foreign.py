"""Buffers that another library's queue uses too: its own, and those that were exported to it.

Metal orders nothing between two queues. So such a buffer names the `foreign` queues that can reach
it, and our queue keeps the order for every command that uses one, by whatever way it came.
"""

from __future__ import annotations

import weakref
from collections import Counter, deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol, TypeAlias

from wootz.runtime.base import Device
from wootz.runtime.metal.frameworks import Frameworks, Size
from wootz.runtime.metal.memory import MetalBuffer, adopted

if TYPE_CHECKING:
    from wootz.runtime.metal.compiler import Pipeline
    from wootz.runtime.metal.queue import Queue

ForeignKernel: TypeAlias = Callable[[bytes, Sequence[object], Size, Size], None]
"""Queues a kernel, given its words, its arrays, its groups and their size. An array is a `Place`,
or one of that library's own.
"""


class ForeignQueue(Protocol):
    """Where another library puts its work on the GPU."""

    def synchronize(self) -> None:
        """Wait for all that work."""

    def load(self, pipeline: Pipeline) -> ForeignKernel | None:
        """One of our kernels as this queue runs it, if it can."""


class Export:
    """A consumer holds this for as long as it holds the buffer."""


class ForeignBuffers:
    """One `MetalBuffer` for each shared `MTLBuffer`, since barriers and residency go by that."""

    def __init__(self, frameworks: Frameworks, queue: Queue) -> None:
        self._frameworks, self._queue = frameworks, queue
        self._known = weakref.WeakValueDictionary[int, MetalBuffer]()
        self._exports = Counter[MetalBuffer]()
        # A consumer may let go anywhere, even within its own queue, so it only leaves a note here.
        self._released: deque[MetalBuffer] = deque()

    def identity(self, buffer: MetalBuffer) -> int:
        """Its `id<MTLBuffer>`."""
        return int(self._frameworks.objc.pyobjc_id(buffer.handle))

    def adopt(
        self, device: Device, identity: int, owner: object, queue: ForeignQueue
    ) -> MetalBuffer:
        """The `MTLBuffer` of another library, which will not reuse it while `owner` lives."""
        with self._queue.lock, self._frameworks.autorelease_pool():
            if (buffer := self._known.get(identity)) is None:
                handle = self._frameworks.objc.objc_object(c_void_p=identity)
                is_shared = handle.storageMode() == self._frameworks.metal.MTLStorageModeShared
                buffer = self._known[identity] = adopted(device, handle, owner, is_shared=is_shared)
            self._share(buffer, queue)
        return buffer

    def export(self, buffer: MetalBuffer, queue: ForeignQueue | None) -> Export:
        """Let `queue` use `buffer`. The pool gets it back only once that has done with it."""
        with self._queue.lock:
            self._known[self.identity(buffer)] = buffer
            self._exports[buffer] += 1
            if queue:
                self._share(buffer, queue)
        weakref.finalize(export := Export(), self._released.append, buffer)
        return export

    def reclaim(self) -> None:
        """Take back the buffers that their consumers have released."""
        with self._queue.lock:
            released = self._released.copy()
            for queue in {queue for buffer in released for queue in buffer.foreign}:
                queue.synchronize()
            for buffer in released:
                self._released.popleft()
                self._exports[buffer] -= 1
                if not self._exports[buffer]:
                    del self._exports[buffer]
                    if not buffer.is_borrowed:
                        buffer.foreign = ()

    def _share(self, buffer: MetalBuffer, queue: ForeignQueue) -> None:
        if queue not in buffer.foreign:
            if self._queue.is_using(buffer):
                self._queue.drain()
            buffer.foreign += (queue,)
