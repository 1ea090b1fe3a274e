"""An ordered queue of commands, whichever of Metal's two command models carries them.

Commands are gathered into numbered batches, one command buffer each. A batch holds all that its
commands use until it has finished, and signals its number on a shared event. Few batches are in
flight at once, so memory stays flat however long a program launches without waiting.

macOS kills a command buffer that keeps the display waiting, so a batch also ends when its expected
time is up. Metal times only whole batches. That bounds the `pace` of each kernel in one, and a
kernel that has not been timed ends its batch.

The calls that take a command buffer from one state to the next are `uninterrupted`. Broken off
halfway, they would leave an encoder to be ended twice, which aborts the process, or a command
buffer that is never committed, which loses work. They also make the only objects that need an
autorelease pool.
"""

from __future__ import annotations

import contextlib
import math
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from wootz.errors import DeviceError
from wootz.native import locks
from wootz.native.interrupts import uninterrupted
from wootz.runtime.metal.frameworks import (
    SLOTS,
    Frameworks,
    Handle,
    Size,
    failure,
    made,
    this_process,
)

if TYPE_CHECKING:
    from wootz.runtime.metal.compiler import Pipeline
    from wootz.runtime.metal.memory import MetalBuffer

Place: TypeAlias = "tuple[MetalBuffer, int]"
Binding: TypeAlias = "Place | bytes | None"
Bindings: TypeAlias = "Sequence[Binding]"
Buffers: TypeAlias = "Sequence[MetalBuffer]"
_Dispatch: TypeAlias = "tuple[Pipeline, Bindings, Buffers, Size, Size, int, bool, Buffers]"

UNKNOWN_BINDINGS: Bindings = (b"",) * SLOTS
"""Bytes are always bound anew, so this matches nothing."""

BATCHES = 4
"""How many batches may be unfinished, counting the one that is being encoded."""

_BATCH_COMMANDS = 32
_BATCH_BYTES = 64 << 20
_BATCH_SECONDS = 0.02
_GATHERED_COMMANDS = 4096
_BLIT_BYTES_PER_SECOND = 1e10
"""Less than any Apple GPU's bandwidth."""
_THREADS_AT_ONCE = 1 << 15
"""Fewer may take no less time."""
_SLICE_MS = 20


class Batch(ABC):
    """The commands of one command buffer. `threads` has how many each pipeline was given, and
    `source` is the object that can say whether they have run.

    Once they have, it has an `NSError` if they failed, and the `seconds` that the GPU took.
    """

    def __init__(self, number: int, source: Handle) -> None:
        self.number = number
        self.source = source
        self.held: list[MetalBuffer] = []
        self.threads: dict[Pipeline, int] = {}
        self.commands = self.size = 0
        self.expected = self.seconds = 0.0
        self.is_full = self.is_reported = False
        self.error: Handle = None

    @abstractmethod
    def is_finished(self) -> bool:
        """Whether the GPU has done with it, well or badly. It has been committed."""


class Queue(ABC):
    """Batches, retention and waits. A subclass encodes the commands. Any thread may call it."""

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
        self._finished = 0
        self._failure: Exception | None = None
        self._gathers_after = math.inf
        self._times: list[float] | None = None

    def dispatch(
        self,
        pipeline: Pipeline,
        bindings: Bindings,
        buffers: Buffers,
        grid: Size,
        group_size: Size,
        threads: int,
        counts_threads: bool = False,
        unbound: Buffers = (),
    ) -> None:
        """Queue a kernel that uses `buffers`, of which it reaches the `unbound` ones by address.

        An idle GPU starts on it at once, and later kernels gather behind that one. The native
        dispatcher calls this, and it is all the Python that most launches run.
        """
        command = pipeline, bindings, buffers, grid, group_size, threads, counts_threads, unbound
        with self.lock:
            if self._compute is None or this_process() != self._process:
                with self._autorelease_pool():
                    self._make_room()
                    with uninterrupted():
                        if self._add_dispatch(batch := self._start_dispatching(), command):
                            self._commit(batch)
            elif self._open and self._add_dispatch(batch := self._open, command):
                with self._autorelease_pool(), uninterrupted():
                    self._commit(batch)

    def _add_dispatch(self, batch: Batch, command: _Dispatch) -> bool:
        """Gives whether the batch is now due."""
        pipeline, bindings, buffers, grid, group_size, threads, counts_threads, unbound = command
        if threads < _THREADS_AT_ONCE:
            threads = _THREADS_AT_ONCE
        batch.threads[pipeline] = batch.threads.get(pipeline, 0) + threads
        self._add(batch, buffers, pipeline.pace * threads)
        # If Ctrl-C breaks in, nothing is known of the slots.
        before, self._bound = self._bound, UNKNOWN_BINDINGS
        self._bind(bindings, before, buffers, unbound)
        self._bound, encoder = bindings, self._compute
        if pipeline is not self._pipeline:
            self._pipeline = None
            encoder.setComputePipelineState_(pipeline.handle)
            self._pipeline = pipeline
        if counts_threads:
            encoder.dispatchThreads_threadsPerThreadgroup_(grid, group_size)
        else:
            encoder.dispatchThreadgroups_threadsPerThreadgroup_(grid, group_size)
        in_flight = self._in_flight
        return batch.is_full or (
            self._finished < self._gathers_after and (not in_flight or in_flight[-1].is_finished())
        )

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
                batch = self._open or self._begin()
                self._add(batch, buffers, size / _BLIT_BYTES_PER_SECOND)
                yield self._blit_encoder(buffers)
                if batch.is_full:
                    self._commit(batch)

    @contextlib.contextmanager
    def gathering(self) -> Iterator[None]:
        """Put the commands of a block in as few batches as their time allows.

        That begins once earlier work has been timed: it may have the same kernels, with new loads.
        """
        with self.lock:
            newest = self._finished + len(self._in_flight) + bool(self._open)
            before, self._gathers_after = self._gathers_after, newest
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
        return buffer.last_batch > self._finished

    def drain(self) -> None:
        """Wait for all queued work. A failure is kept for `wait`."""
        with self.lock, self._autorelease_pool():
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
        if this_process() == self._process:
            self.drain()

    def _add(self, batch: Batch, buffers: Buffers, seconds: float) -> None:
        """Count a command, and keep its buffers out of the pool, whose next taker may write to
        them from the CPU at once.
        """
        number = batch.number
        for buffer in buffers:
            if buffer.last_batch != number:
                batch.held.append(buffer)
                batch.size += buffer.size
                buffer.last_batch = number
        batch.commands += 1
        batch.expected += seconds
        if batch.expected >= _BATCH_SECONDS or (
            batch.commands >= _BATCH_COMMANDS or batch.size >= _BATCH_BYTES
            if self._finished < self._gathers_after
            else batch.commands >= _GATHERED_COMMANDS  # Its buffers are held anyway.
        ):
            batch.is_full = True

    def _make_room(self) -> None:
        in_flight = self._in_flight
        while in_flight and in_flight[0].is_finished():
            self._retire_oldest()
        if len(in_flight) >= BATCHES:
            self._await(in_flight[0])
            self._retire_oldest()

    def _flush(self) -> None:
        if self._open:
            with self._autorelease_pool(), uninterrupted():
                self._commit(self._open)

    def _commit(self, batch: Batch) -> None:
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
        for pipeline, threads in batch.threads.items():
            if has_overrun or seconds < pipeline.pace * threads:
                pipeline.pace = seconds / threads
        self._finished = batch.number
        self._in_flight.popleft().held.clear()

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
    def _begin(self) -> Batch:
        """Start a command buffer, and set `_open`. The batch `BATCHES` before it has finished."""

    @abstractmethod
    def _start_dispatching(self) -> Batch:
        """Set `_compute`, and give the open batch, which it begins if need be."""

    @abstractmethod
    def _bind(
        self, bindings: Bindings, before: Bindings, buffers: Buffers, unbound: Buffers
    ) -> None:
        """Make the next dispatch follow earlier work on `buffers`, and set the slots that differ
        from `before`. One left over may name a buffer that has gone, so it is emptied.
        """

    @abstractmethod
    def _blit_encoder(self, buffers: Buffers) -> Handle:
        """An encoder that is ready to copy or fill, after earlier work on `buffers`."""

    @abstractmethod
    def _submit(self, batch: Batch) -> None:
        """Commit the command buffer, to be followed by a signal of its number on the event."""
