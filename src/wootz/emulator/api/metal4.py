"""Metal 4's queues, command buffers and encoders, which retain nothing and order nothing.

A command refers weakly to what it uses, and checks when it runs that all of it is still alive and
resident.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias, TypeVar

from wootz.emulator.api import constants as c
from wootz.emulator.api.buffers import AddressSpace, MTLBuffer, MTLResidencySet
from wootz.emulator.api.encoding import (
    SLOTS,
    CommandBuffer,
    ComputeEncoder,
    Dispatch,
    blit_range,
    copy_ranges,
    slot_number,
)
from wootz.emulator.api.hazards import Hazards
from wootz.emulator.api.libraries import MTLComputePipelineState
from wootz.emulator.api.objects import NSError, NSObject, signed_char, unsigned
from wootz.emulator.api.rules import Misuse, ValidationRule
from wootz.emulator.api.systems import System
from wootz.emulator.api.timeline import MTLSharedEvent, Submission, Timeline

T = TypeVar("T")
Command: TypeAlias = "Callable[[MTL4CommandQueue], object]"

_BYTES_PER_COMMAND = 64


class MTL4ArgumentTableDescriptor(NSObject):
    since = 26
    slot_count = 0

    def setMaxBufferBindCount_(self, count: int) -> None:
        if unsigned(count) > SLOTS:
            raise Misuse(ValidationRule.SLOT, f"a table of {count} is asked for")
        self.slot_count = count

    def setInitializeBindings_(self, initialize: bool) -> None:
        """Either way, the use of a slot that was never set is refused."""


class MTL4ArgumentTable(NSObject):
    since = 26

    def __init__(self, system: System, slot_count: int) -> None:
        super().__init__(system)
        self.addresses: dict[int, int] = {}
        self._slot_count = slot_count

    def setAddress_atIndex_(self, address: int, index: int) -> None:
        self.addresses[slot_number(index, self._slot_count)] = unsigned(address)


class MTL4CommandAllocator(NSObject):
    """`in_use` counts the command buffers that were begun with it and have not finished."""

    since = 26
    is_open = False
    in_use = 0
    command_count = 0

    def allocatedSize(self) -> int:
        return self.command_count * _BYTES_PER_COMMAND

    def reset(self) -> None:
        if self.in_use:
            raise Misuse(ValidationRule.EARLY_RESET, "the commands that it holds have not run")
        self.command_count = 0


class MTL4CommitFeedback(NSObject):
    since = 26

    def __init__(self, system: System, submission: Submission) -> None:
        super().__init__(system)
        self._submission = submission

    def error(self) -> NSError | None:
        return self._submission.error

    def GPUStartTime(self) -> float:
        return self._submission.began

    def GPUEndTime(self) -> float:
        return self._submission.ended


class MTL4CommitOptions(NSObject):
    """Apple does not say that they can be used twice, so a commit takes their handlers away."""

    since = 26

    def __init__(self, system: System) -> None:
        super().__init__(system)
        self.handlers: list[Callable[[MTL4CommitFeedback], object]] = []

    def addFeedbackHandler_(self, handler: Callable[[MTL4CommitFeedback], object]) -> None:
        self.handlers.append(handler)


class MTL4CommandQueue(NSObject):
    since = 26

    def __init__(self, system: System, races: bool) -> None:
        super().__init__(system)
        self.races = races
        self.hazards = Hazards()
        self._timeline = Timeline()
        self._residency_sets: list[MTLResidencySet] = []
        self._last = Submission()

    def addResidencySet_(self, residency_set: MTLResidencySet) -> None:
        self._residency_sets.append(residency_set)

    def commit_count_options_(
        self, buffers: Sequence[MTL4CommandBuffer], count: int, options: MTL4CommitOptions
    ) -> None:
        if unsigned(count) > len(buffers):
            raise ValueError(f"too few values ({len(buffers)}) expecting at least {count}")
        commands = [command for buffer in buffers[:count] for command in buffer.take_commands()]
        self._last = submission = Submission()
        self._timeline.append(functools.partial(self.hazards.start_commit, self.hazards.count))
        for command in commands:
            self._timeline.append(
                functools.partial(submission.attempt, functools.partial(command, self))
            )
        feedback = MTL4CommitFeedback(self.system, submission)
        while options.handlers:
            self._timeline.append_report(functools.partial(options.handlers.pop(0), feedback))

    def signalEvent_value_(self, event: MTLSharedEvent, value: int) -> None:
        signal = functools.partial(event.take_signal, unsigned(value), self._last)
        event.expect_signal(value, self._timeline, self._timeline.append(signal))

    def resident_buffers(self) -> list[MTLBuffer]:
        return [buffer for each in self._residency_sets for buffer in each.committed]

    def usable_buffer(self, reference: weakref.ref[MTLBuffer]) -> MTLBuffer:
        buffer = _alive(reference, "buffer")
        if not any(buffer in each.committed for each in self._residency_sets):
            raise Misuse(
                ValidationRule.RESIDENT, f"a buffer of {len(buffer.data)} bytes is not resident"
            )
        return buffer


def _alive(reference: weakref.ref[T], what: str) -> T:
    target = reference()
    if target is None:
        raise Misuse(
            ValidationRule.ALIVE, f"a {what} was released before a command that uses it ran"
        )
    return target


class MTL4CommandBuffer(CommandBuffer):
    since = 26

    def __init__(self, system: System, space: AddressSpace) -> None:
        super().__init__(system)
        self.space = space
        self._allocator: MTL4CommandAllocator | None = None
        self._commands: list[Command] = []
        self._ended = False

    def beginCommandBufferWithAllocator_(self, allocator: MTL4CommandAllocator) -> None:
        if self._allocator is not None:
            raise Misuse(ValidationRule.BEGIN_AND_END, "one is begun again before its commit")
        if allocator.is_open:
            raise Misuse(ValidationRule.ALLOCATOR_SHARED, "a second one is begun with it")
        allocator.is_open = True
        allocator.in_use += 1
        self._allocator = allocator

    def computeCommandEncoder(self) -> MTL4ComputeCommandEncoder:
        self._open_allocator()
        return MTL4ComputeCommandEncoder(self)

    def endCommandBuffer(self) -> None:
        self.require_no_encoder("a command buffer is ended")
        self._open_allocator().is_open = False
        self._ended = True

    def record_command(self, command: Command) -> None:
        self._open_allocator().command_count += 1
        self._commands.append(command)

    def take_commands(self) -> list[Command]:
        """The commands, for a commit, after which the buffer may be begun again."""
        if self._allocator is None or not self._ended:
            raise Misuse(ValidationRule.BEGIN_AND_END, "one is committed that was not ended")
        reference, commands = weakref.ref(self._allocator), self._commands
        self._allocator, self._commands, self._ended = None, [], False

        def finish(queue: MTL4CommandQueue) -> None:
            _alive(reference, "command allocator").in_use -= 1

        return [*commands, finish]

    def _open_allocator(self) -> MTL4CommandAllocator:
        if self._allocator is None or self._ended:
            raise Misuse(ValidationRule.BEGIN_AND_END, "one is used that is not open")
        return self._allocator


class MTL4ComputeCommandEncoder(ComputeEncoder):
    since = 26

    def __init__(self, commands: MTL4CommandBuffer) -> None:
        super().__init__(commands.system, commands)
        self._commands = commands
        self._table: MTL4ArgumentTable | None = None
        self._record(lambda queue: queue.hazards.start_encoder())

    def _record(self, command: Command) -> None:
        self.require_open()
        self._commands.record_command(command)

    def setArgumentTable_(self, table: MTL4ArgumentTable) -> None:
        self.require_open()
        self._table = table

    def barrierAfterEncoderStages_beforeEncoderStages_visibilityOptions_(
        self, after: int, before: int, visibility: int
    ) -> None:
        self._record(lambda queue: queue.hazards.encoder_barrier(after, before, visibility))

    def barrierAfterQueueStages_beforeStages_visibilityOptions_(
        self, after: int, before: int, visibility: int
    ) -> None:
        self._record(lambda queue: queue.hazards.queue_barrier(after, before, visibility))

    def slot_addresses(self) -> Mapping[int, int]:
        return {} if self._table is None else self._table.addresses

    def record_dispatch(self, pipeline: MTLComputePipelineState, dispatch: Dispatch) -> None:
        state, bound = weakref.ref(pipeline), []
        for slot, address in dispatch.addresses.items():
            buffer = self._commands.space.find(address)
            if buffer is None:
                raise Misuse(
                    ValidationRule.ALIVE, f"the address in slot {slot} is in no live buffer"
                )
            bound.append(weakref.ref(buffer))

        def run(queue: MTL4CommandQueue) -> None:
            _alive(state, "pipeline")
            for reference in bound:
                queue.usable_buffer(reference)
            buffers = {buffer.region: buffer for buffer in queue.resident_buffers()}
            touched = dispatch.run(buffers, queue.races)
            read, written = ([buffers[r] for r in each] for each in (touched.read, touched.written))
            queue.hazards.command(c.MTLStageDispatch, read, written)

        self._record(run)

    def copyFromBuffer_sourceOffset_toBuffer_destinationOffset_size_(
        self, source: MTLBuffer, start: int, destination: MTLBuffer, to: int, length: int
    ) -> None:
        read, written = copy_ranges(source, start, destination, to, length)
        references = weakref.ref(source), weakref.ref(destination)

        def run(queue: MTL4CommandQueue) -> None:
            origin, target = map(queue.usable_buffer, references)
            queue.hazards.command(c.MTLStageBlit, [origin], [target])
            target.data[written] = origin.data[read]

        self._record(run)

    def fillBuffer_range_value_(
        self, buffer: MTLBuffer, extent: tuple[int, int], value: int
    ) -> None:
        written, byte = blit_range(buffer, *extent), signed_char(value)
        reference = weakref.ref(buffer)

        def run(queue: MTL4CommandQueue) -> None:
            target = queue.usable_buffer(reference)
            queue.hazards.command(c.MTLStageBlit, [], [target])
            target.data[written] = byte

        self._record(run)
