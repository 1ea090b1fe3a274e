"""An ordered queue of commands, whichever of Metal's two command models carries them.

Commands are gathered into numbered batches, one command buffer each. A batch holds all that its
commands use until it has finished, and signals its number on a shared event. Few batches are in
flight at once, so memory stays flat however long a program launches without waiting.

macOS kills a command buffer that keeps the display waiting, so a batch also ends when its expected
time is up. Metal times only whole batches. That bounds the `pace` of each kernel in one, and a
kernel that has not been timed ends its batch.

Nothing orders two queues, so the host does where another library shares a buffer. If that library's
queue can run a kernel, it is given it, and ours waits for that queue before it next does anything.
Any other command on such a buffer waits for that queue first, and is itself waited for.

The calls that take a command buffer from one state to the next are `uninterrupted`. Broken off
halfway, they would leave an encoder to be ended twice, which aborts the process, or a command
buffer that is never committed, which loses work. They also make the only objects that need an
autorelease pool.
"""

from __future__ import annotations

import contextlib
import math
import sys
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from wootz.errors import DeviceError
from wootz.native import locks
from wootz.native.interrupts import uninterrupted
from wootz.runtime.metal.frameworks import SLOTS, Frameworks, Handle, Size, failure, made, process

if TYPE_CHECKING:
    from wootz.runtime.metal.compiler import Pipeline
    from wootz.runtime.metal.foreign import ForeignQueue
    from wootz.runtime.metal.memory import MetalBuffer

Place: TypeAlias = "tuple[MetalBuffer, int]"
Binding: TypeAlias = "Place | int | bytes | None"
"""What a slot is set to: `Queue.binding` of a place, some bytes, or nothing."""
Bindings: TypeAlias = "Sequence[Binding]"
Buffers: TypeAlias = "Sequence[MetalBuffer]"

UNKNOWN_BINDINGS: Bindings = (b"",) * SLOTS
"""Bytes are always bound anew, so this matches nothing."""

WAVE = 1 << 15
"""About as many threads as a GPU runs at once. Fewer may take no less time."""

BATCHES = 4
"""How many batches may be unfinished, counting the one that is being encoded."""

_BATCH_COMMANDS = 64
_BATCH_BYTES = 64 << 20
_BATCH_SECONDS = 0.02
_GATHERED_COMMANDS = 4096
_BLIT_BYTES_PER_SECOND = 1e10
"""Less than any Apple GPU's bandwidth."""
_SLICE_MS = 20


class Batch(ABC):
    """The commands of one command buffer. `waves` has how many each pipeline was given, and
    `source` is the object that can say whether they have run.

    Once they have, it has an `NSError` if they failed, and the `seconds` that the GPU took.
    """

    def __init__(self, number: int, source: Handle) -> None:
        self.number, self.source = number, source
        self.held: set[MetalBuffer] = set()
        self.waves: dict[Pipeline, int] = {}
        self.commands = self.size = 0
        self.expected = self.seconds = 0.0
        self.is_full = self.is_reported = self.is_awaited = False
        self.error: Handle = None

    @abstractmethod
    def is_finished(self) -> bool:
        """Whether the GPU has done with it, well or badly. It has been committed."""


class Queue(ABC):
    """Batches, retention and waits. A subclass encodes the commands. Any thread may call it."""

    # CPython is slower to find the attributes of an object that has 30 or more in its dictionary.
    __slots__ = (
        "_autorelease_pool",
        "_begun",
        "_borrowed",
        "_bound",
        "_compute",
        "_event",
        "_failure",
        "_finished",
        "_gathers_after",
        "_in_flight",
        "_lent",
        "_lent_size",
        "_open",
        "_pipeline",
        "_process",
        "_times",
        "foreign",
        "lock",
        "patience",
    )

    binds_addresses = False

    def __init__(self, frameworks: Frameworks, device: Handle) -> None:
        self.lock = locks.new()
        self.patience = math.inf
        """The seconds after which a wait for one batch gives up."""
        self._autorelease_pool = frameworks.autorelease_pool
        self._process = frameworks.process
        self._event = made("a shared event", device.newSharedEvent())
        self._open: Batch | None = None
        self._compute: Handle = None
        """The open batch's encoder, if that is one which can dispatch."""
        self._pipeline: Pipeline | None = None
        self._bound: Bindings = ()
        self._in_flight: deque[Batch] = deque()
        self._begun = self._finished = 0
        self._borrowed: set[MetalBuffer] = set()
        """Buffers of others' memory, which are resident only while work uses them."""
        self.foreign: ForeignQueue | None = None
        """The queue that has our unfinished work, while this one has none."""
        self._lent: set[MetalBuffer] = set()
        self._lent_size = 0
        self._failure: Exception | None = None
        self._gathers_after = sys.maxsize
        self._times: list[float] | None = None

    def binding(self, place: Place) -> Binding:
        return place[0].address + place[1] if self.binds_addresses else place

    def dispatch(
        self,
        pipeline: Pipeline,
        bindings: Bindings,
        buffers: Buffers,
        grid: Size,
        group: Size,
        waves: int,
        exact: bool = False,
        unbound: Buffers = (),
    ) -> None:
        """Queue a kernel that uses `buffers`, of which it reaches the `unbound` ones by address.
        `grid` counts groups, or if it is `exact` threads.

        An idle GPU starts on it at once, and later kernels gather behind that one. The native
        dispatcher calls this, and it is all the Python that most launches run.
        """
        with self.lock:
            if self._compute is not None and process.id == self._process:
                if self._encode(pipeline, bindings, buffers, grid, group, waves, exact, unbound):
                    with self._autorelease_pool(), uninterrupted():
                        self._commit()
                    self._precede_foreign()
                return
            with self._autorelease_pool():
                for buffer in buffers:
                    if buffer.foreign:
                        if not unbound and self._offer(pipeline, bindings, buffers, grid, group):
                            return
                        break
                self._make_room()
                with uninterrupted():
                    self._start_dispatching()
                    if self._encode(
                        pipeline, bindings, buffers, grid, group, waves, exact, unbound
                    ):
                        self._commit()
            self._precede_foreign()

    def _offer(
        self, pipeline: Pipeline, bindings: Bindings, buffers: Buffers, grid: Size, group: Size
    ) -> bool:
        """`hand_over`, if just one other queue uses the buffers and none is the host's memory."""
        foreign, *others = {queue for buffer in buffers for queue in buffer.foreign}
        if others or not pipeline.code or type(block := bindings[0]) is not bytes:
            return False
        if any(buffer.is_borrowed and not buffer.foreign for buffer in buffers):
            return False
        pairs = zip(buffers, bindings[1:], strict=True)
        places = [(buffer, b - buffer.address) if type(b) is int else b for buffer, b in pairs]
        return self.hand_over(foreign, pipeline, block, places, buffers, grid, group)

    def hand_over(
        self,
        foreign: ForeignQueue,
        pipeline: Pipeline,
        block: bytes,
        arrays: Sequence[object],
        buffers: Buffers,
        grid: Size,
        group: Size,
    ) -> bool:
        """Give a kernel to another queue, if that can run it. The caller holds the lock.

        Its library reuses its memory in the order of that queue, so only ours need be held.
        """
        if foreign not in pipeline.foreign:
            pipeline.foreign[foreign] = foreign.load(pipeline)
        if (kernel := pipeline.foreign[foreign]) is None:
            return False
        if self.foreign is not foreign or self._lent_size >= _BATCH_BYTES:
            self.drain()
        self.foreign = foreign
        for buffer in buffers:
            if not buffer.is_borrowed and buffer not in self._lent:
                self._lent.add(buffer)
                self._lent_size += max(buffer.capacity, _BATCH_BYTES // _GATHERED_COMMANDS)
        kernel(block, arrays, grid, group)
        return True

    def _take_back(self) -> None:
        """Wait for the work that was handed over."""
        if self.foreign:
            self.foreign.synchronize()
            self.foreign, self._lent_size = None, 0
            self._lent.clear()

    def _follow_foreign(self, batch: Batch, buffers: Buffers) -> None:
        if not batch.is_awaited:
            for queue in {queue for buffer in buffers for queue in buffer.foreign}:
                queue.synchronize()
            batch.is_full = batch.is_awaited = True

    def _precede_foreign(self) -> None:
        if self._in_flight and self._in_flight[-1].is_awaited:
            self.drain()

    def _encode(
        self,
        pipeline: Pipeline,
        bindings: Bindings,
        buffers: Buffers,
        grid: Size,
        group: Size,
        waves: int,
        exact: bool,
        unbound: Buffers,
    ) -> bool:
        """Set what differs from the last dispatch, and give whether the batch is now due."""
        batch = self._add(buffers, pipeline.pace * waves)
        # If Ctrl-C breaks in, nothing is known of the encoder's state.
        before, self._bound = self._bound, UNKNOWN_BINDINGS
        if pipeline is self._pipeline:
            batch.waves[pipeline] += waves
        else:
            self._pipeline = None
            batch.waves[pipeline] = batch.waves.get(pipeline, 0) + waves
            self._compute.setComputePipelineState_(pipeline.handle)
            self._pipeline = pipeline
        if len(bindings) == len(before):
            self._bind(batch, bindings, before, buffers, unbound)
        else:  # Bindings outlive a dispatch, and one left over may name a buffer that has gone.
            stale = (None,) * (len(before) - len(bindings))
            self._bind(batch, (*bindings, *stale), UNKNOWN_BINDINGS, buffers, unbound)
        self._bound = bindings
        if exact:
            self._compute.dispatchThreads_threadsPerThreadgroup_(grid, group)
        else:
            self._compute.dispatchThreadgroups_threadsPerThreadgroup_(grid, group)
        if batch.is_full or self._finished >= self._gathers_after:
            return batch.is_full
        return not self._in_flight or self._in_flight[-1].is_finished()

    def copy(self, destination: Place, source: Place, size: int) -> None:
        """Queue a copy. The offsets and the size are multiples of 4."""
        with self._blitting((destination[0], source[0]), size) as encoder:
            encoder.copyFromBuffer_sourceOffset_toBuffer_destinationOffset_size_(
                source[0].handle, source[1], destination[0].handle, destination[1], size
            )

    def fill(self, destination: Place, byte: int, size: int) -> None:
        """Queue a fill. The offset and the size are multiples of 4."""
        buffer, offset = destination
        with self._blitting((buffer,), size) as encoder:
            # PyObjC declares the value a signed char, and refuses 128 and above.
            encoder.fillBuffer_range_value_(buffer.handle, (offset, size), (byte ^ 0x80) - 0x80)

    @contextlib.contextmanager
    def _blitting(self, buffers: Buffers, size: int) -> Iterator[Handle]:
        with self.lock, self._autorelease_pool():
            self._make_room()
            with uninterrupted():
                encoder = self._start_blitting()
                batch = self._add(buffers, size / _BLIT_BYTES_PER_SECOND)
                self._follow_earlier_commands(buffers)
                yield encoder
                if batch.is_full:
                    self._commit()
            self._precede_foreign()

    @contextlib.contextmanager
    def gathering(self) -> Iterator[None]:
        """Put the commands of a block in as few batches as their time allows.

        That begins once earlier work has been timed: it may have the same kernels, with new loads.
        """
        with self.lock:
            before, self._gathers_after = self._gathers_after, self._begun
            try:
                yield
            finally:
                self._gathers_after = before
            self._flush()

    def timed(self, run: Callable[[], Any]) -> tuple[Any, float]:
        """`run()`, and the GPU's seconds for what it queued."""
        with self.lock:
            self.drain()
            self._times = times = list[float]()
            try:
                result = run()
                self.drain()
            finally:
                self._times = None
        return result, sum(times)

    def is_using(self, buffer: MetalBuffer) -> bool:
        """Whether unfinished work may touch `buffer`."""
        batches = self._open, *self._in_flight
        return buffer in self._lent or any(batch and buffer in batch.held for batch in batches)

    def drain(self) -> None:
        """Wait for all queued work. A failure is kept for `wait`."""
        with self.lock, self._autorelease_pool():
            self._take_back()
            self._flush()
            while self._in_flight:
                self._await(self._in_flight[0])
                self._retire_oldest()

    def wait(self) -> None:
        """Wait for all queued work, and raise its first failure, once."""
        with self.lock:
            self.drain()
            error, self._failure = self._failure, None
        if error is not None:
            try:
                raise error
            finally:
                del error  # Or this frame and the traceback would keep each other alive.

    def close(self) -> None:
        """Leave no encoder open, which aborts the process, and no handler still to be called."""
        if process.id == self._process:
            self.drain()

    def _add(self, buffers: Buffers, seconds: float) -> Batch:
        """Count a command in the open batch. That keeps its buffers out of the pool, whose next
        taker may write to them from the CPU at once.
        """
        batch = self._open
        assert batch
        if not batch.held.issuperset(buffers):
            for buffer in buffers:
                if buffer not in batch.held:
                    if buffer.foreign:
                        self._follow_foreign(batch, buffers)
                    batch.held.add(buffer)
                    batch.size += buffer.size
                    if buffer.is_borrowed:
                        self._borrowed.add(buffer)
                        self.admit(buffer.handle)
        batch.commands += 1
        batch.expected += seconds
        if batch.expected >= _BATCH_SECONDS or (
            batch.commands >= _BATCH_COMMANDS or batch.size >= _BATCH_BYTES
            if self._finished < self._gathers_after
            else batch.commands >= _GATHERED_COMMANDS  # Its buffers are held anyway.
        ):
            batch.is_full = True
        return batch

    def _make_room(self) -> None:
        if self.foreign:
            self._take_back()
        in_flight = self._in_flight
        while in_flight and in_flight[0].is_finished():
            self._retire_oldest()
        if len(in_flight) >= BATCHES:
            self._await(in_flight[0])
            self._retire_oldest()

    def _flush(self) -> None:
        if self._open:
            with self._autorelease_pool(), uninterrupted():
                self._commit()

    def _commit(self) -> None:
        batch = self._open
        assert batch
        self._submit(batch)
        self._in_flight.append(batch)
        self._open = self._compute = self._pipeline = None

    def _retire_oldest(self) -> None:
        batch = self._in_flight[0]
        error, seconds = batch.error, batch.seconds
        if self._times is not None:
            self._times.append(seconds)
        if error is not None:
            self._failure, seconds = self._failure or failure(error), math.inf
        # Each bound stands until a lower one is found, or a batch overruns and so disproves one.
        has_overrun = seconds > 2 * batch.expected
        for pipeline, waves in batch.waves.items():
            if has_overrun or seconds < pipeline.pace * waves:
                pipeline.pace = seconds / waves
        self._finished = batch.number
        self._in_flight.popleft().held.clear()
        for buffer in self._borrowed and [b for b in self._borrowed if not self.is_using(b)]:
            self.evict(buffer.handle)
            self._borrowed.remove(buffer)

    def _await(self, batch: Batch) -> None:
        """Sleep on the event in slices: failed work may never signal it, and Ctrl-C must work.

        The outcome may follow the signal by a moment. The loop spins through that moment, and
        lets go of the GIL at each turn. A slice that overstays had lost its core, so that time
        is not the GPU's.
        """
        waited = 0.0
        while not batch.is_finished():
            if waited > self.patience:
                raise DeviceError(f"the GPU has not answered for {self.patience:g} s")
            start = time.monotonic()
            self._event.waitUntilSignaledValue_timeoutMS_(batch.number, _SLICE_MS)
            waited += min(time.monotonic() - start, _SLICE_MS / 1000)

    @abstractmethod
    def admit(self, buffer: Handle) -> None:
        """Let commands use a new `MTLBuffer`. The caller holds the lock."""

    @abstractmethod
    def evict(self, buffer: Handle) -> None:
        """Forget an `MTLBuffer` that no unfinished work uses. The caller holds the lock."""

    @abstractmethod
    def _start_dispatching(self) -> None:
        """Set `_compute`, and `_open` if need be. The batch `BATCHES` before has finished."""

    @abstractmethod
    def _start_blitting(self) -> Handle:
        """Likewise, but give an encoder that can copy and fill."""

    @abstractmethod
    def _follow_earlier_commands(self, buffers: Buffers) -> None:
        """Make the next command wait for those of its batch that use any of `buffers`."""

    @abstractmethod
    def _bind(
        self, batch: Batch, bindings: Bindings, before: Bindings, buffers: Buffers, unbound: Buffers
    ) -> None:
        """Set the slots that differ from `before`, and follow earlier commands on `buffers`."""

    @abstractmethod
    def _submit(self, batch: Batch) -> None:
        """Commit the command buffer, to be followed by a signal of its number on the event."""
