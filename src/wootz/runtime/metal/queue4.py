"""Metal 4's command model, in which the driver neither orders, retains nor makes resident.

One command buffer, one argument table and one residency set serve the whole queue. The memory
that a batch occupies while in flight, an allocator for its commands and a stretch of a ring
buffer for its scalars, is used again `BATCHES` batches later, when it has finished.
"""

from __future__ import annotations

from typing import Any

from wootz.runtime.metal.frameworks import INLINE_LIMIT, SLOTS, Frameworks, Handle, made
from wootz.runtime.metal.memory import MetalBuffer
from wootz.runtime.metal.queue import BATCHES, Batch, Bindings, Buffers, Queue

_ALIGNMENT = 64
_MOST_PER_DISPATCH = SLOTS * (INLINE_LIMIT + _ALIGNMENT)
_STRETCH = 2 * _MOST_PER_DISPATCH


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


class _Ring:
    """A buffer for the scalars of the batches in flight, each of which has a stretch of it."""

    def __init__(self, metal: Any, device: Handle) -> None:
        size, shared = BATCHES * _STRETCH, metal.MTLResourceStorageModeShared
        self.buffer = made("a buffer", device.newBufferWithLength_options_(size, shared))
        self._memory = self.buffer.contents().as_buffer(size)
        self._address: int = self.buffer.gpuAddress()
        self.start(0)

    def start(self, turn: int) -> None:
        self._cursor = turn * _STRETCH
        self._last_start = self._cursor + _STRETCH - _MOST_PER_DISPATCH

    def put(self, data: bytes, batch: Batch) -> int:
        """Gives the address of a copy. `batch` is full once another dispatch might not fit."""
        start = self._cursor
        end = start + len(data)
        self._memory[start:end] = data
        self._cursor = (end | _ALIGNMENT - 1) + 1
        if end >= self._last_start:
            batch.is_full = True
        return self._address + start


class Metal4Queue(Queue):
    """One compute encoder for each batch, with a barrier between commands that share a buffer."""

    binds_addresses = True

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
        # What the latest command uses, and the others that no barrier follows.
        self._latest: Buffers = ()
        self._earlier: set[MetalBuffer] = set()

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

        self._ring = _Ring(metal, device)
        self.admit(self._ring.buffer)

    def admit(self, buffer: Handle) -> None:
        self._residency.addAllocation_(buffer)
        self._admitted = True

    def evict(self, buffer: Handle) -> None:
        self._residency.removeAllocation_(buffer)
        self._residency.commit()

    def _start_dispatching(self) -> None:
        turn, commands = (self._begun + 1) % BATCHES, self._commands
        self._ring.start(turn)
        (allocator := self._allocators[turn]).reset()
        commands.beginCommandBufferWithAllocator_(allocator)
        self._compute = encoder = made("a compute encoder", commands.computeCommandEncoder())
        encoder.setArgumentTable_(self._table)
        if self._in_flight:
            self._follow_earlier_batches()
        self._begun += 1
        self._open = _Commit(self._begun, self._event)

    def _start_blitting(self) -> Handle:
        if not self._open:
            self._start_dispatching()
        return self._compute

    def _follow_earlier_batches(self) -> None:
        self._compute.barrierAfterQueueStages_beforeStages_visibilityOptions_(
            self._stages, self._stages, self._visibility
        )

    def _follow_earlier_commands(self, buffers: Buffers) -> None:
        """Place a barrier if a command since the last one used any of `buffers`."""
        for buffer in buffers:
            if buffer in self._latest or buffer in self._earlier:
                self._compute.barrierAfterEncoderStages_beforeEncoderStages_visibilityOptions_(
                    self._stages, self._stages, self._visibility
                )
                if self._earlier:
                    self._earlier.clear()
                break
        else:
            self._earlier.update(self._latest)
        self._latest = buffers

    def _bind(
        self, batch: Batch, bindings: Bindings, before: Bindings, buffers: Buffers, unbound: Buffers
    ) -> None:
        table, slot = self._table, -1
        for binding in bindings:
            slot += 1  # `enumerate` would be a twentieth of a launch.
            if type(binding) is bytes:
                table.setAddress_atIndex_(self._ring.put(binding, batch), slot)
            elif binding != before[slot]:
                table.setAddress_atIndex_(binding or 0, slot)
        self._follow_earlier_commands(buffers)

    def _submit(self, batch: Batch) -> None:
        assert isinstance(batch, _Commit)
        self._compute.endEncoding()
        self._latest = ()
        self._earlier.clear()
        self._commands.endCommandBuffer()
        if self._admitted:
            self._residency.commit()
            self._admitted = False
        options = self._metal.MTL4CommitOptions.alloc().init()
        options.addFeedbackHandler_(batch.receive)
        self._queue.commit_count_options_([self._commands], 1, options)
        self._queue.signalEvent_value_(self._event, batch.number)
