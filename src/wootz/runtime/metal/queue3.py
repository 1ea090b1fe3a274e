"""Metal 3's command model: the driver orders commands and makes bound buffers resident."""

from __future__ import annotations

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

    def _start_dispatching(self) -> None:
        self._compute = made("a compute encoder", self._between_encoders().computeCommandEncoder())

    def _start_blitting(self) -> Handle:
        if self._blit is None:
            self._blit = made("a blit encoder", self._between_encoders().blitCommandEncoder())
        return self._blit

    def _between_encoders(self) -> Handle:
        """The command buffer, with no encoder open."""
        if not self._open:
            commands = made("a command buffer", self._queue.commandBuffer())
            self._begun += 1
            self._open = _CommandBuffer(self._begun, commands)
        elif (encoder := self._blit if self._compute is None else self._compute) is not None:
            encoder.endEncoding()
            self._compute = self._blit = self._pipeline = None
            self._bound = ()
        return self._open.source

    def _follow_earlier_commands(self, buffers: Buffers) -> None:
        """Nothing is needed: an encoder is serial."""

    def _bind(
        self, batch: Batch, bindings: Bindings, before: Bindings, buffers: Buffers, unbound: Buffers
    ) -> None:
        encoder, slot = self._compute, -1
        for binding in bindings:
            slot += 1  # `enumerate` would be a twentieth of a launch.
            if type(binding) is tuple:
                if binding != before[slot]:
                    encoder.setBuffer_offset_atIndex_(binding[0].handle, binding[1], slot)
            elif type(binding) is bytes:
                encoder.setBytes_length_atIndex_(binding, len(binding), slot)
            else:
                encoder.setBuffer_offset_atIndex_(None, 0, slot)
        for buffer in unbound:
            encoder.useResource_usage_(buffer.handle, self._read_write)

    def _submit(self, batch: Batch) -> None:
        commands = self._between_encoders()
        commands.encodeSignalEvent_value_(self._event, batch.number)
        commands.commit()
