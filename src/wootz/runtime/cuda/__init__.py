"""NVIDIA GPUs.

Work on Wootz's own arrays goes on the default stream of the GPU's primary context. One stream makes
reuse safe: a freed block can be handed out at once, since whatever uses it next runs after whatever
used it last. `streams.py` keeps that true of work on another library's stream.
"""

from __future__ import annotations

import contextlib
import ctypes
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wootz.errors import DeviceError
from wootz.native.ptx import MAX_MAPS, Needs
from wootz.properties import cached_property
from wootz.runtime.allocator import AddressPool
from wootz.runtime.base import Buffer, Bytes, Device, Pointer, Program
from wootz.runtime.cuda import tensor_maps
from wootz.runtime.cuda.clock import Clock
from wootz.runtime.cuda.driver import NOT_READY, OUT_OF_MEMORY, driver
from wootz.runtime.cuda.graphs import Graphs
from wootz.runtime.cuda.streams import DEFAULT_STREAM, Streams
from wootz.runtime.watching import Interval, Work

__all__ = ["CudaDevice", "CudaProgram"]

MIN_CAPABILITY = 75
MAX_GROUPS = (1 << 31) - 1

_MAJOR, _MINOR = 75, 76
_MAPPED_FOR_ALL_CONTEXTS = 3
_ERROR_LOG, _ERROR_LOG_SIZE = 5, 6
_MOST_MEMORY = 8
_MAX_BORROWED = 256
_SPIN_SECONDS = 0.02
"""A longer wait sleeps, in slices that are a small part of it."""


class BorrowedBuffer(Buffer):
    """Another library's memory. Its `owner` is let go only when our queued work has finished,
    unless it `is_ordered`: its library reuses memory in the order of the stream that we use it on.
    """

    __slots__ = ("dropped", "is_ordered", "owner")

    def __init__(
        self, device: CudaDevice, address: int, size: int, owner: object, *, is_ordered: bool
    ) -> None:
        super().__init__(device, address, size)
        self.owner, self.dropped, self.is_ordered = owner, device.dropped, is_ordered

    def __del__(self) -> None:
        if not self.is_ordered:
            self.dropped.append(self.owner)


class CudaProgram(Program):
    """`memory` is the group memory to ask for. `maps` is any table for `tensor_maps.describe`."""

    def __init__(self, device: CudaDevice, module: int, entry: str, needs: Needs) -> None:
        self.device = device
        self._module = module
        self.handle = device.driver.get("cuModuleGetFunction", module, entry.encode())
        self.memory, self.maps = needs.memory, None
        if needs.memory:
            device.driver.call("cuFuncSetAttribute", self.handle, _MOST_MEMORY, needs.memory)
        if needs.maps:
            self.maps = tensor_maps.table_of(
                device.driver.address("cuTensorMapEncodeTiled"), needs.maps
            )

    def launch(self, arguments: Sequence[int | Pointer], groups: int, group_size: int) -> None:
        with self.device.current():
            self.bind(arguments, groups, group_size)()

    def bind(
        self, arguments: Sequence[int | Pointer], groups: int, group_size: int
    ) -> Callable[[], None]:
        """What this gives needs the device to be `current`."""
        *sizes, places = self.configure(arguments, groups, group_size)
        stream = self.device.streams.current
        return self.device.driver.bound("cuLaunchKernel", *sizes, stream, places, 0)

    def configure(
        self, arguments: Sequence[int | Pointer], groups: int, group_size: int
    ) -> tuple[Any, ...]:
        """The function, grid, block, shared bytes and parameters, of a launch or a graph's node."""
        if groups > MAX_GROUPS:
            raise ValueError(
                f"the launch has {groups:,} groups, and CUDA's limit is {MAX_GROUPS:,}"
            )
        numbers = [a.address if isinstance(a, Pointer) else a for a in arguments]
        words = (ctypes.c_int64 * len(numbers))(*numbers)
        first = ctypes.addressof(words)
        addresses = range(first, first + 8 * len(numbers), 8)
        places = (ctypes.c_int64 * (len(numbers) + MAX_MAPS))(*addresses)
        vars(places)["words"] = words  # It holds what it points at.
        if self.maps:
            space = vars(places)["maps"] = (ctypes.c_int64 * tensor_maps.SPACE)()
            table, start, end = map(ctypes.addressof, (self.maps, space, places))
            with self.device.current():
                status = tensor_maps.describer()(table, first, start, end + 8 * len(numbers))
            self.device.driver.check("cuTensorMapEncodeTiled", status)
        return self.handle, groups, 1, 1, group_size, 1, 1, self.memory, places

    def __del__(self) -> None:
        self.device.unused.append(("cuModuleUnload", self._module))


class CudaDevice(Device):
    is_cuda = True
    wants_alignment = True
    has_forward_progress = True

    def __init__(self, ordinal: int) -> None:
        self.driver = cuda = driver()
        self.ordinal = ordinal
        self.name = f"cuda:{ordinal}" if ordinal else "cuda"
        if ordinal >= (count := cuda.get("cuDeviceGetCount")):
            raise DeviceError(
                f"there is no device {self.name!r}: this machine has {count} NVIDIA GPUs"
            )
        handle, model = cuda.get("cuDeviceGet", ordinal), ctypes.create_string_buffer(256)
        cuda.call("cuDeviceGetName", model, len(model), handle)
        major, minor = (cuda.get("cuDeviceGetAttribute", key, handle) for key in (_MAJOR, _MINOR))
        self.capability = 10 * major + minor
        self.description = f"{model.value.decode()}, sm_{self.capability}"
        if self.capability < MIN_CAPABILITY:
            raise DeviceError(
                f"Wootz needs sm_{MIN_CAPABILITY} or later, but this is {self.description}"
            )
        self.context = cuda.get("cuDevicePrimaryCtxRetain", handle)
        self._capacity = cuda.get("cuDeviceTotalMem_v2", handle)
        self.pool = AddressPool(self._create, self._destroy, self.wait, self._capacity // 4)
        # Destructors may run anywhere, so they only leave their work in these.
        self.dropped: deque[object] = deque()
        self.unused: deque[tuple[str, int]] = deque()
        self._retained: deque[tuple[int, list[object]]] = deque()
        self._retaining = threading.RLock()
        self.streams = Streams(self)

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        """Make this GPU the thread's for a while. A thread with no context means the first GPU to
        other libraries, so that one may stay.
        """
        other = self.driver.get("cuCtxGetCurrent")
        if other != self.context:
            self.driver.call("cuCtxSetCurrent", self.context)
        try:
            yield
        finally:
            if other != self.context and (other or self.ordinal):
                self.driver.call("cuCtxSetCurrent", other)

    def call(self, name: str, *arguments: object) -> None:
        with self.current():
            self.driver.call(name, *arguments)

    # Memory

    def _create(self, size: int) -> int | None:
        address = ctypes.c_uint64()
        with self.current():
            status = self.driver.attempt("cuMemAlloc_v2", ctypes.byref(address), size)
        if status != OUT_OF_MEMORY:
            self.driver.check("cuMemAlloc", status)
        return address.value or None

    def _destroy(self, address: int) -> None:
        self.call("cuMemFree_v2", address)

    def allocate(self, size: int, storage: str | None = None) -> Buffer:
        if storage is not None:
            raise ValueError("only Metal and the emulator have kinds of storage")
        buffer = self.pool.allocate(self, size) if size <= self._capacity else None
        if buffer is None:
            raise MemoryError(
                f"{self.name} has no room for {size:,} bytes: Wootz holds "
                f"{self.pool.usage()[0]:,} of its {self._capacity:,}"
            )
        if visit := self.streams.thread.visit:
            visit.held.append(buffer)
        return buffer

    def new_alarm(self) -> NDArray[np.int64]:
        with self.current():
            address = self.driver.get("cuMemHostAlloc", 8, _MAPPED_FOR_ALL_CONTEXTS)
        alarm = np.ctypeslib.as_array((ctypes.c_int64 * 1).from_address(address))
        alarm[0] = 0
        return alarm

    def trim(self) -> None:
        self.pool.purge()

    def borrow(
        self, address: int, size: int, owner: object, is_ordered: bool = False
    ) -> BorrowedBuffer:
        if not is_ordered:
            self.release_borrowed()
        return BorrowedBuffer(self, address, size, owner, is_ordered=is_ordered)

    def release_borrowed(self) -> None:
        """Let go of other libraries' memory that no queued work can still be using."""
        self.streams.release_graphs()
        if not (self.dropped or self._retained) or self.streams.is_capturing:
            return
        with self._retaining, self.current():
            if owners := [self.dropped.popleft() for _ in range(len(self.dropped))]:
                self._retained.append((self.streams.event(self.streams.current), owners))
            if len(self._retained) > _MAX_BORROWED:
                self.driver.call("cuEventSynchronize", self._retained[0][0])
            while (
                self._retained
                and self.driver.attempt("cuEventQuery", self._retained[0][0]) != NOT_READY
            ):
                self.driver.call("cuEventDestroy_v2", self._retained.popleft()[0])

    def bytes_held(self) -> tuple[int, int]:
        return self.pool.usage()

    def bytes_free(self) -> int:
        with self.current():
            free = self.driver.get("cuMemGetInfo_v2", ctypes.byref(ctypes.c_uint64()))
        return free + self.pool.usage()[1]

    # The stream

    def working_on(self, streams: Sequence[int]) -> contextlib.AbstractContextManager[None]:
        return self.streams.visiting(streams)

    def precede(self, stream: int) -> None:
        """Make another stream wait for the work that is queued here."""
        with self.current():
            self.streams.precede(stream)

    def upload(self, destination: Pointer, source: Bytes) -> None:
        self.streams.require_no_capture("copy from the host")
        if stream := self.streams.current:
            self.drain(stream)
        # The call returns once it has read the source, whether or not that is pinned.
        self.call("cuMemcpyHtoD_v2", destination.address, source.ctypes.data, len(source))
        if stream:
            self.drain(DEFAULT_STREAM)

    def download(self, destination: Bytes, source: Pointer) -> None:
        self._drain_all()
        self.call("cuMemcpyDtoH_v2", destination.ctypes.data, source.address, len(destination))

    def copy(self, destination: Pointer, source: Pointer, size: int) -> None:
        addresses = destination.address, source.address
        self.call("cuMemcpyDtoDAsync_v2", *addresses, size, self.streams.current)

    def fill(self, destination: Pointer, byte: int, size: int) -> None:
        self.call("cuMemsetD8Async", destination.address, byte, size, self.streams.current)

    def wait(self) -> None:
        self.release_borrowed()
        self._drain_all()
        self.release_borrowed()

    def _drain_all(self) -> None:
        streams = self.streams
        streams.require_no_capture("wait for the GPU")
        with self.current():
            for stream in {DEFAULT_STREAM, streams.current, *streams.others}:
                if stream == streams.current or streams.is_free(stream):
                    self.drain(stream)

    def drain(self, stream: int) -> None:
        """The driver's own waits are deaf to Ctrl-C, so this asks until the stream is empty."""
        with self.current():
            start = time.monotonic()
            while (status := self.driver.attempt("cuStreamQuery", stream)) == NOT_READY:
                if (waited := time.monotonic() - start) > _SPIN_SECONDS:
                    time.sleep(min(waited / 200, _SPIN_SECONDS))
            self.driver.check("cuStreamQuery", status)

    def destroy_unused(self) -> None:
        """Give modules, graphs and events back to the driver, each by the function beside it."""
        if self.streams.is_capturing:
            return
        with self._retaining:
            if unused := [self.unused.popleft() for _ in range(len(self.unused))]:
                self.wait()
        for destroy, handle in unused:
            self.call(destroy, handle)

    def replayer(self, works: Sequence[Work]) -> Callable[[int], None]:
        self.destroy_unused()
        graphs = Graphs(self, works)

        def repeat(times: int) -> None:
            with self.reporting(works):
                graphs(times)

        return repeat

    @cached_property
    def _clock(self) -> Clock:
        return Clock(self)

    def timed(self, work: Work) -> tuple[Any, Interval]:
        if work.kind != "launch":
            return self._clock.timed(work.run)
        with self.reporting([work]):
            return self._clock.timed(work.arguments[0].bound(self))

    def load(self, code: bytes, entry: str) -> CudaProgram:
        module, log = ctypes.c_uint64(), ctypes.create_string_buffer(1 << 14)
        options = (ctypes.c_int * 2)(_ERROR_LOG, _ERROR_LOG_SIZE)
        values = (ctypes.c_uint64 * 2)(ctypes.addressof(log), len(log))
        self.destroy_unused()
        with self.current():
            status = self.driver.attempt(
                "cuModuleLoadDataEx", ctypes.byref(module), code, 2, options, values
            )
            if status and log.value:
                raise DeviceError(
                    f"CUDA refused the code of kernel `{entry}`:\n{log.value.decode()}"
                )
            self.driver.check("cuModuleLoadDataEx", status)
            return CudaProgram(self, module.value, entry, Needs.of(code))
