"""Metal 4's command model, in which the driver neither orders, retains nor makes resident.

One command buffer, one argument table and one residency set serve the whole queue. The memory
that a batch occupies while in flight, an allocator for its commands and a stretch of a ring
buffer for its scalars, is used again `BATCHES` batches later, when it has finished.
"""

from __future__ import annotations

from itertools import zip_longest

from wootz.runtime.metal.frameworks import INLINE_LIMIT, SLOTS, Frameworks, Handle, made
from wootz.runtime.metal.memory import MetalBuffer
from wootz.runtime.metal.queue import BATCHES, UNKNOWN_BINDINGS, Batch, Bindings, Buffers, Queue

_MOST_PER_DISPATCH = SLOTS * INLINE_LIMIT
_STRETCH = 2 * _MOST_PER_DISPATCH
_ALIGNMENT = 64


class _Commit(Batch):
    """Metal hands its outcome to a callback, on a thread of its own. `source` is the event."""

    def receive(self, feedback: Handle) -> None:
        self.error = feedback.error()
        self.seconds = feedback.GPUEndTime() - feedback.GPUStartTime()
        self.is_reported = True

    def is_finished(self) -> bool:
        # Apple does not say which of the callback and the signal comes first.
        return self.is_reported and (
            self.error is not None or self.source.signaledValue() >= self.number
        )


class Metal4Queue(Queue):
    """One compute encoder for each batch, with a barrier between commands that share a buffer."""

    def __init__(self, frameworks: Frameworks, device: Handle) -> None:
        super().__init__(frameworks, device)
        self._metal = metal = frameworks.metal
        self._stages = metal.MTLStageDispatch | metal.MTLStageBlit
        self._visibility = metal.MTL4VisibilityOptionDevice
        self._queue = made("a Metal 4 command queue", device.newMTL4CommandQueue())
        self._commands = made("a command buffer", device.newCommandBuffer())
        self._allocators = [
            made("a command allocator", device.newCommandAllocator()) for _ in range(BATCHES)
        ]
        self._unordered: set[MetalBuffer] = set()

        table = metal.MTL4ArgumentTableDescriptor.alloc().init()
        table.setMaxBufferBindCount_(SLOTS)
        table.setInitializeBindings_(True)
        self._table = made(
            "an argument table", *device.newArgumentTableWithDescriptor_error_(table, None)
        )

        residency = metal.MTLResidencySetDescriptor.alloc().init()
        self._residency = made(
            "a residency set", *device.newResidencySetWithDescriptor_error_(residency, None)
        )
        self._queue.addResidencySet_(self._residency)
        self._admitted = False

        size, shared = BATCHES * _STRETCH, metal.MTLResourceStorageModeShared
        self._ring = made("a buffer", device.newBufferWithLength_options_(size, shared))
        self._ring_memory = self._ring.contents().as_buffer(size)
        self._ring_address: int = self._ring.gpuAddress()
        self._cursor = self._last_start = 0
        self.admit(self._ring)

    def admit(self, buffer: Handle) -> None:
        self._residency.addAllocation_(buffer)
        self._admitted = True

    def evict(self, buffer: Handle) -> None:
        self._residency.removeAllocation_(buffer)
        self._residency.commit()

    def _begin(self) -> Batch:
        number = self._finished + len(self._in_flight) + 1
        turn, commands = number % BATCHES, self._commands
        self._cursor = turn * _STRETCH
        self._last_start = self._cursor + _STRETCH - _MOST_PER_DISPATCH
        (allocator := self._allocators[turn]).reset()
        commands.beginCommandBufferWithAllocator_(allocator)
        self._compute = encoder = made("a compute encoder", commands.computeCommandEncoder())
        encoder.setArgumentTable_(self._table)
        if self._in_flight:
            self._follow_earlier_batches()
        self._open = _Commit(number, self._event)
        return self._open

    _start_dispatching = _begin

    def _follow_earlier_batches(self) -> None:
        self._compute.barrierAfterQueueStages_beforeStages_visibilityOptions_(
            self._stages, self._stages, self._visibility
        )

    def _follow_earlier_commands(self, buffers: Buffers) -> None:
        """Place a barrier if a command since the last one used any of `buffers`."""
        if not self._unordered.isdisjoint(buffers):
            self._compute.barrierAfterEncoderStages_beforeEncoderStages_visibilityOptions_(
                self._stages, self._stages, self._visibility
            )
            self._unordered.clear()
        self._unordered.update(buffers)

    def _bind(
        self, bindings: Bindings, before: Bindings, buffers: Buffers, unbound: Buffers
    ) -> None:
        table = self._table
        for slot, (binding, old) in enumerate(zip_longest(bindings, before)):
            if isinstance(binding, bytes):
                table.setAddress_atIndex_(self._put_in_ring(binding), slot)
            elif binding != old:
                table.setAddress_atIndex_(binding[0].address + binding[1] if binding else 0, slot)
        self._follow_earlier_commands(buffers)

    def _put_in_ring(self, data: bytes) -> int:
        start = self._cursor
        end = start + len(data)
        self._ring_memory[start:end] = data
        self._cursor = end + -end % _ALIGNMENT
        if self._cursor > self._last_start and self._open:
            self._open.is_full = True
        return self._ring_address + start

    def _blit_encoder(self, buffers: Buffers) -> Handle:
        self._follow_earlier_commands(buffers)
        return self._compute

    def _submit(self, batch: Batch) -> None:
        assert isinstance(batch, _Commit)
        self._compute.endEncoding()
        self._unordered.clear()
        self._bound = UNKNOWN_BINDINGS[: len(self._bound)]  # The table stays; its buffers may go.
        self._commands.endCommandBuffer()
        if self._admitted:
            self._residency.commit()
            self._admitted = False
        options = self._metal.MTL4CommitOptions.alloc().init()
        options.addFeedbackHandler_(batch.receive)
        self._queue.commit_count_options_([self._commands], 1, options)
        self._queue.signalEvent_value_(self._event, batch.number)
