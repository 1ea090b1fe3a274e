"""Metal 3's command model: the driver orders commands and makes bound buffers resident."""

from __future__ import annotations

from itertools import zip_longest

from wootz.runtime.metal.frameworks import Frameworks, Handle, made
from wootz.runtime.metal.queue import Batch, Bindings, Buffers, Queue

_COMPLETED = 4
"""`MTLCommandBufferStatusCompleted`. The only later status is the one for an error."""


class _CommandBuffer(Batch):
    """Its `source` is the command buffer, which reports its own outcome."""

    def is_finished(self) -> bool:
        commands = self.source
        if not self.is_reported and (status := commands.status()) >= _COMPLETED:
            self.error = commands.error() if status > _COMPLETED else None
            self.seconds = commands.GPUEndTime() - commands.GPUStartTime()
            self.is_reported = True
        return self.is_reported


class Metal3Queue(Queue):
    """A new command buffer for each batch, and a new encoder for each run of one kind of work."""

    def __init__(self, frameworks: Frameworks, device: Handle) -> None:
        super().__init__(frameworks, device)
        metal = frameworks.metal
        self._queue = made("a command queue", device.newCommandQueue())
        self._read_write = metal.MTLResourceUsageRead | metal.MTLResourceUsageWrite
        self._blit: Handle = None

    def admit(self, buffer: Handle) -> None:
        """Nothing is needed: a buffer is resident for the commands that name it."""

    def evict(self, buffer: Handle) -> None:
        """Nothing is needed: only command buffers refer to it."""

    def _begin(self) -> Batch:
        commands = made("a command buffer", self._queue.commandBuffer())
        self._open = _CommandBuffer(self._finished + len(self._in_flight) + 1, commands)
        return self._open

    def _start_dispatching(self) -> Batch:
        if batch := self._open:
            self._end_encoder()
        else:
            batch = self._begin()
        self._compute = made("a compute encoder", batch.source.computeCommandEncoder())
        return batch

    def _bind(
        self, bindings: Bindings, before: Bindings, buffers: Buffers, unbound: Buffers
    ) -> None:
        encoder = self._compute
        for slot, (binding, old) in enumerate(zip_longest(bindings, before)):
            if isinstance(binding, bytes):
                encoder.setBytes_length_atIndex_(binding, len(binding), slot)
            elif binding != old:
                if binding:
                    encoder.setBuffer_offset_atIndex_(binding[0].handle, binding[1], slot)
                else:
                    encoder.setBuffer_offset_atIndex_(None, 0, slot)
        for buffer in unbound:
            encoder.useResource_usage_(buffer.handle, self._read_write)

    def _blit_encoder(self, buffers: Buffers) -> Handle:
        if self._blit is None and self._open:
            self._end_encoder()
            self._blit = made("a blit encoder", self._open.source.blitCommandEncoder())
        return self._blit

    def _end_encoder(self) -> None:
        if (encoder := self._blit if self._compute is None else self._compute) is not None:
            encoder.endEncoding()
        self._compute = self._blit = self._pipeline = None
        self._bound = ()

    def _submit(self, batch: Batch) -> None:
        self._end_encoder()
        batch.source.encodeSignalEvent_value_(self._event, batch.number)
        batch.source.commit()
