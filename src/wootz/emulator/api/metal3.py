"""Metal 3 queues, command buffers and encoders: commands run in order and retain their buffers."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Mapping

import numpy as np

from wootz.emulator.api import constants as c
from wootz.emulator.api.buffers import MTLBuffer
from wootz.emulator.api.encoding import (
    CommandBuffer,
    ComputeEncoder,
    Dispatch,
    Encoder,
    blit_range,
    copy_ranges,
    slot_number,
)
from wootz.emulator.api.libraries import MTLComputePipelineState
from wootz.emulator.api.objects import (
    NSError,
    NSObject,
    autoreleased,
    memory,
    signed_char,
    unsigned,
)
from wootz.emulator.api.rules import Misuse, ValidationRule
from wootz.emulator.api.systems import System
from wootz.emulator.api.timeline import MTLSharedEvent, Submission, Timeline

_QUEUE_DEPTH = 64
_INLINE_BYTES = 4096
_INLINE_ALIGNMENT = 64


class MTLCommandQueue(NSObject):
    def __init__(self, system: System, races: bool) -> None:
        super().__init__(system)
        self.races = races
        self.timeline = Timeline()
        self.unfinished: weakref.WeakSet[MTLCommandBuffer] = weakref.WeakSet()

    def commandBuffer(self) -> MTLCommandBuffer:
        autoreleased("a command buffer")
        if len(self.unfinished) >= _QUEUE_DEPTH:
            raise Misuse(ValidationRule.QUEUE_DEPTH, "asking for one more would block")
        commands = MTLCommandBuffer(self)
        self.unfinished.add(commands)
        return commands


class MTLCommandBuffer(CommandBuffer):
    def __init__(self, queue: MTLCommandQueue) -> None:
        super().__init__(queue.system)
        self.races = queue.races
        self._queue = queue
        self._submission = Submission()
        self._steps: list[Callable[[], object]] = []
        self._signals: list[tuple[MTLSharedEvent, int]] = []
        self._status = c.MTLCommandBufferStatusNotEnqueued
        self._position = 0

    def record_command(self, command: Callable[[], object]) -> None:
        self._steps.append(functools.partial(self._submission.attempt, command))

    def computeCommandEncoder(self) -> MTLComputeCommandEncoder:
        self._require_uncommitted()
        return MTLComputeCommandEncoder(self)

    def blitCommandEncoder(self) -> MTLBlitCommandEncoder:
        self._require_uncommitted()
        return MTLBlitCommandEncoder(self)

    def encodeSignalEvent_value_(self, event: MTLSharedEvent, value: int) -> None:
        self._require_uncommitted()
        self.require_no_encoder("a signal is encoded")
        self._steps.append(functools.partial(event.take_signal, unsigned(value), self._submission))
        self._signals.append((event, value))

    def commit(self) -> None:
        self._require_uncommitted()
        self.require_no_encoder("a command buffer is committed")
        self._status = c.MTLCommandBufferStatusCommitted
        timeline = self._queue.timeline
        for step in self._steps:
            timeline.append(step)
        self._steps.clear()
        self._position = timeline.append_report(self._complete)
        for event, value in self._signals:
            event.expect_signal(value, timeline, self._position)

    def waitUntilCompleted(self) -> None:
        if self._status == c.MTLCommandBufferStatusNotEnqueued:
            raise Misuse(ValidationRule.COMMITTED, "this wait would never end")
        self._queue.timeline.run(self._position)
        self._queue.timeline.deliver()

    def status(self) -> int:
        return self._status

    def error(self) -> NSError | None:
        return self._submission.error if self._status == c.MTLCommandBufferStatusError else None

    def GPUStartTime(self) -> float:
        return self._submission.began if self._status >= c.MTLCommandBufferStatusCompleted else 0.0

    def GPUEndTime(self) -> float:
        return self._submission.ended if self._status >= c.MTLCommandBufferStatusCompleted else 0.0

    def _complete(self) -> None:
        failed = self._submission.error is not None
        self._status = (
            c.MTLCommandBufferStatusError if failed else c.MTLCommandBufferStatusCompleted
        )
        self._queue.unfinished.discard(self)

    def _require_uncommitted(self) -> None:
        if self._status != c.MTLCommandBufferStatusNotEnqueued:
            raise Misuse(ValidationRule.SINGLE_USE, "a committed command buffer is used again")


class MTLComputeCommandEncoder(ComputeEncoder):
    def __init__(self, commands: MTLCommandBuffer) -> None:
        super().__init__(commands.system, commands)
        self._commands = commands
        self._bound: dict[int, tuple[MTLBuffer, int]] = {}
        self._resident: set[MTLBuffer] = set()

    def setBuffer_offset_atIndex_(self, buffer: MTLBuffer | None, offset: int, index: int) -> None:
        self.require_open()
        if buffer is None:
            self._bound.pop(slot_number(index), None)
        elif unsigned(offset) < len(buffer.data):
            self._bound[slot_number(index)] = buffer, offset
        else:
            raise Misuse(
                ValidationRule.OFFSET, f"offset {offset} of {len(buffer.data)} bytes is bound"
            )

    def setBytes_length_atIndex_(self, data: object, length: int, index: int) -> None:
        if not 0 < unsigned(length) <= _INLINE_BYTES:
            raise Misuse(ValidationRule.INLINE_BYTES, f"it is given {length}")
        room = np.empty(length + _INLINE_ALIGNMENT, np.uint8)
        start = -room.ctypes.data % _INLINE_ALIGNMENT
        copy = room[start : start + length]
        copy.data[:] = memory(data, length)
        self.setBuffer_offset_atIndex_(MTLBuffer(self.system, copy, private=True), 0, index)

    def useResource_usage_(self, buffer: MTLBuffer, usage: int) -> None:
        self.require_open()
        self._resident.add(buffer)

    def slot_addresses(self) -> Mapping[int, int]:
        return {slot: buffer.address + offset for slot, (buffer, offset) in self._bound.items()}

    def record_dispatch(self, pipeline: MTLComputePipelineState, dispatch: Dispatch) -> None:
        buffers = [*(buffer for buffer, _ in self._bound.values()), *self._resident]
        races = self._commands.races
        self._commands.record_command(lambda: dispatch.run((b.region for b in buffers), races))


class MTLBlitCommandEncoder(Encoder):
    def __init__(self, commands: MTLCommandBuffer) -> None:
        super().__init__(commands.system, commands)
        self._commands = commands

    def copyFromBuffer_sourceOffset_toBuffer_destinationOffset_size_(
        self, source: MTLBuffer, start: int, destination: MTLBuffer, to: int, length: int
    ) -> None:
        self.require_open()
        read, written = copy_ranges(source, start, destination, to, length)
        self._commands.record_command(
            lambda: np.copyto(destination.data[written], source.data[read])
        )

    def fillBuffer_range_value_(
        self, buffer: MTLBuffer, extent: tuple[int, int], value: int
    ) -> None:
        self.require_open()
        written, byte = blit_range(buffer, *extent), signed_char(value)
        self._commands.record_command(lambda: buffer.data[written].fill(byte))
