"""The interface that every device offers."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wootz.dtypes import DType, float32, float64
from wootz.errors import DeviceError
from wootz.native import locks, status
from wootz.runtime import reports
from wootz.runtime.watching import Interval, Work, hidden, watched

Bytes: TypeAlias = NDArray[np.uint8]
"""Host memory: a contiguous array of one axis."""


class Buffer:
    """`size` bytes on a device, given back when the last reference goes.

    Queued work holds what it uses, so a caller may drop a buffer at any time. `address` is where
    the device's own code finds the first byte.
    """

    __slots__ = ("__weakref__", "address", "device", "size")

    def __init__(self, device: Device, address: int, size: int) -> None:
        self.device = device
        self.address = address
        self.size = size


class Pointer(NamedTuple):
    """A place in a buffer, in bytes from its start."""

    buffer: Buffer
    offset: int = 0

    @property
    def address(self) -> int:
        return self.buffer.address + self.offset


class MemoryUse(NamedTuple):
    """The bytes that arrays have `used`, and those that are `cached` for later arrays."""

    used: int
    cached: int


class Program(ABC):
    """A kernel loaded on a device."""

    cost = 1
    """A guess at the operations in one group, for a device that must decide how to share them."""

    @abstractmethod
    def launch(self, arguments: Sequence[int | Pointer], groups: int, group_size: int) -> None:
        """Queue `groups` groups of `group_size` threads; both are positive.

        There is one argument for each parameter of the kernel. A number is given as its bits,
        in the low end of a signed 64-bit word.
        """

    def bind(
        self, arguments: Sequence[int | Pointer], groups: int, group_size: int
    ) -> Callable[[], None]:
        """`launch` with these arguments, and with all done now that can be done beforehand."""
        return functools.partial(self.launch, arguments, groups, group_size)


class Launch(NamedTuple):
    """One launch of the kernel `name`. `first_site` is 0 if it never faults or prints."""

    name: str
    program: Program
    arguments: Sequence[int | Pointer]
    first_site: int
    groups: int
    group_size: int

    def words(self, device: Device, report: Pointer | None = None) -> Sequence[int | Pointer]:
        """All the program's arguments. It reports in `report`, by default the device's buffer."""
        if not self.first_site:
            return self.arguments
        return [*self.arguments, report or device.status.pointer, self.first_site]

    def bound(self, device: Device) -> Callable[[], None]:
        return self.program.bind(self.words(device), self.groups, self.group_size)


class Device(ABC):
    """A processor with memory. Its work runs in the order in which it was queued."""

    name: str
    """What `wz.device` calls it."""

    description: str
    """The hardware, in words."""

    is_host = False
    """Whether its buffers are ordinary memory, and its work is done when a call returns."""

    is_cuda = False
    """Whether it is one of NVIDIA's GPUs."""

    wants_alignment = False
    """Whether its code is specialised on the alignment of arrays, for wide accesses."""

    has_forward_progress = False
    """Whether a group that has started is sure to go on, so that another may wait for it."""

    has_doubles = True
    """Whether its hardware does float64 arithmetic. If not, software does."""

    @property
    def default_float(self) -> DType:
        """The type of a new array of floats, where none is named."""
        return float64 if self.has_doubles else float32

    def __init_subclass__(cls) -> None:
        for name in vars(cls).keys() & {"upload", "download", "copy", "fill"}:
            setattr(cls, name, watched(vars(cls)[name]))

    @abstractmethod
    def allocate(self, size: int, storage: str | None = None) -> Buffer:
        """A buffer with any content, aligned to 64 bytes or more. Raises `MemoryError`."""

    @abstractmethod
    def upload(self, destination: Pointer, source: Bytes) -> None:
        """Queue a copy of `source` as it is now; the caller may change it at once."""

    @abstractmethod
    def download(self, destination: Bytes, source: Pointer) -> None:
        """Wait for queued work, then copy to the host."""

    @abstractmethod
    def copy(self, destination: Pointer, source: Pointer, size: int) -> None:
        """Queue a copy between places that do not overlap."""

    @abstractmethod
    def fill(self, destination: Pointer, byte: int, size: int) -> None:
        """Queue setting `size` bytes to one value."""

    @abstractmethod
    def load(self, code: bytes, entry: str) -> Program:
        """Make a kernel that was compiled for this device ready to launch."""

    @abstractmethod
    def wait(self) -> None:
        """Wait for queued work. Raises `DeviceError` if the device failed to do it."""

    @abstractmethod
    def bytes_held(self) -> tuple[int, int]:
        """The bytes in live buffers, and the bytes that the pool keeps for later ones."""

    def bytes_free(self) -> int:
        """About how many more bytes arrays could have."""
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") - self.bytes_held()[0]

    def memory(self) -> MemoryUse:
        """How much of this device's memory Wootz holds."""
        return MemoryUse(*self.bytes_held())

    def trim(self) -> None:  # noqa: B027
        """Give the memory that is only cached back to the system, for other libraries to use."""

    def borrow(self, address: int, size: int, owner: object, is_ordered: bool = False) -> Buffer:
        """Memory on this device that belongs to `owner`, another library's object.

        It `is_ordered` if that library reuses it only after the work that we queue on it.
        """
        raise DeviceError(f"{self.name} cannot share another library's memory")

    def wrap(self, address: int, size: int, owner: object) -> Pointer | None:
        """Host memory of `owner`'s as this device's, or `None` if it had better be copied."""
        return None

    def is_on_foreign_queue(self) -> bool:
        """Whether its unfinished work is all in another library's queue, with nothing to report."""
        return False

    def working_on(self, streams: Sequence[int]) -> contextlib.AbstractContextManager[None]:
        """Within this, the thread's work goes on the first of other libraries' `streams`."""
        return contextlib.nullcontext()

    def new_alarm(self) -> NDArray[np.int64] | None:
        """A zero in the host's memory that kernels can write, if they can."""
        return None

    @locks.once
    def status(self) -> StatusBuffer:
        return StatusBuffer(self)

    @property
    def may_report(self) -> bool:
        """Whether it has been given a kernel that can print or fault."""
        return "status" in vars(self)

    @watched
    def launch(self, launch: Launch) -> None:
        """Queue a kernel."""
        if launch.first_site:
            self.status.launch(launch)
        else:
            launch.program.launch(launch.arguments, launch.groups, launch.group_size)

    def replayer(self, works: Sequence[Work]) -> Callable[[int], None]:
        """A function that queues these launches, copies and fills a number of times."""

        def repeat(times: int) -> None:
            for _ in range(times):
                for work in works:
                    work.run()

        return repeat

    @contextlib.contextmanager
    def reporting(self, works: Sequence[Work]) -> Iterator[None]:
        """Within this, `works` are queued by another way than `launch`."""
        if not any(work.kind == "launch" and work.arguments[0].first_site for work in works):
            yield
            return
        with self.status.lock:
            self.status.touched[0] = 1
            yield

    def timed(self, work: Work) -> tuple[Any, Interval]:
        """Run `work`, and give its result and when the device did it."""
        self.wait()
        start, result = time.perf_counter(), work.run()
        self.wait()
        end = time.perf_counter()
        return result, lambda: (start, end)

    @watched
    def synchronize_implicitly(self) -> None:
        """`synchronize`, for the sake of another library's arrays and not to read a result."""
        self.synchronize()

    @watched
    def synchronize(self) -> None:
        """Wait for queued work, show what it printed, and raise its fault if it had one."""
        try:
            self.wait()
        finally:
            if self.may_report and (fault := self.status.collect()):
                try:
                    raise fault from None
                finally:
                    del fault  # Else a cycle through this frame keeps the caller's arrays.

    def __repr__(self) -> str:
        return f"wootz.device({self.name!r})"

    def __str__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        return other == self.name if isinstance(other, str) else other is self

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a device cannot be pickled; pass its name")


class StatusBuffer:
    """Where a device's kernels report. `touched[0]` counts the launches that may have.

    On some devices a fault also sets `alarm[0]`, which the host sees without waiting, and after
    launches that it knows nothing of, such as those in another library's graph.
    """

    def __init__(self, device: Device) -> None:
        self.device = device
        self.pointer = Pointer(device.allocate(status.SIZE))
        self.touched = np.zeros(1, np.int64)
        self.lock = locks.new()
        device.fill(self.pointer, 0, status.SIZE)
        alarm = device.new_alarm()
        self.alarm = np.zeros(1, np.int64) if alarm is None else alarm
        if alarm is not None:
            distance = np.array([alarm.ctypes.data - self.pointer.address], np.int64).view(np.uint8)
            with hidden():
                device.upload(self.pointer._replace(offset=4 * status.ALARM), distance)

    def launch(self, launch: Launch) -> None:
        """Launch a program that reports."""
        with self.lock:
            launch.program.launch(launch.words(self.device), launch.groups, launch.group_size)
            self.touched[0] += 1

    def collect(self) -> BaseException | None:
        with self.lock:
            if not (self.touched[0] or self.alarm[0]):
                return None
            self.touched[0] = self.alarm[0] = 0
            if not (count := reports.words_used(self._read(status.FAULT_RECORD))):
                return None
            words = self._read(count)
            self.device.fill(self.pointer, 0, words.nbytes)
            self.device.wait()  # The next launch may be on another stream.
        return reports.deliver(words)

    def _read(self, count: int) -> NDArray[np.uint32]:
        words = np.empty(count, np.uint32)
        self.device.download(words.view(np.uint8), self.pointer)
        return words
