"""The CPU as a device. Its launches finish before they return, so its queue is always empty."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import gc
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from wootz.errors import DeviceError
from wootz.native import activation, llvm, locks, status
from wootz.runtime import reports
from wootz.runtime.allocator import AddressPool
from wootz.runtime.base import Buffer, Bytes, Device, Launch, Pointer, Program, StatusBuffer
from wootz.runtime.cpu import host
from wootz.runtime.cpu.memory import LargeBlocks, aligned
from wootz.runtime.cpu.pool import WorkerPool
from wootz.runtime.watching import Interval, Work

__all__ = ["CpuBuffer", "CpuDevice", "CpuProgram", "PythonDevice"]

_LARGEST_POOLED, _MOST_IDLE = 1 << 18, 1 << 25
_STRETCH_SECONDS = 0.02
"""A replay comes back to Python about this often, so that Ctrl-C works."""


class CpuBuffer(Buffer):
    """Host memory that `owner` keeps alive."""

    __slots__ = ("owner",)

    def __init__(self, device: Device, address: int, size: int, owner: object) -> None:
        super().__init__(device, address, size)
        self.owner = owner


class CpuProgram(Program):
    def __init__(self, device: CpuDevice, code: bytes, entry: str) -> None:
        self.device = device
        self._library = llvm.LoadedObject(code, [entry], device.pool.imports(code))
        self.address = self._library[entry]

    def launch(self, arguments: Sequence[int | Pointer], groups: int, group_size: int) -> None:
        words, pool = _words(arguments), self.device.pool
        pool.launch(pool.address, self.address, ctypes.addressof(words), groups, self.cost)

    def invoke(self, arguments: Sequence[int | Pointer], first_site: int, *, prints: bool) -> Any:
        """Call a host function, and give its activation."""
        words, pool = _words([*arguments, 0, 0, 0]), self.device.pool
        report_bytes = status.SIZE if prints else 4 * status.PRINT_RECORDS
        record = np.zeros(activation.STATUS + report_bytes // 8, np.int64)
        record[activation.FIRST_SITE] = first_site
        addresses = pool.address, self.address, ctypes.addressof(words)
        pool.invoke(*addresses, len(arguments), record.ctypes.data)
        return record


def _words(arguments: Sequence[int | Pointer]) -> ctypes.Array[ctypes.c_int64]:
    return (ctypes.c_int64 * len(arguments))(
        *[a.address if isinstance(a, Pointer) else a for a in arguments]
    )


class CpuStatus(StatusBuffer):
    """Each launch reports in memory of its own. Its fault waits for the Python thread that made
    the launch, or for any other once that one has ended.
    """

    def __init__(self, device: Device) -> None:
        self.device = device
        self._waiting = threading.local()
        self._unclaimed: dict[threading.Thread, BaseException] = {}

    def launch(self, launch: Launch) -> None:
        words, report = self.new_report()
        with self.receiving(words):
            launch.program.launch(
                launch.words(self.device, report), launch.groups, launch.group_size
            )

    @contextlib.contextmanager
    def receiving(self, words: Any) -> Iterator[None]:
        """Around work that reports in `words`. If it is stopped, only what it printed counts."""
        try:
            yield
        except BaseException:
            words[status.FAULTED] = 0
            raise
        finally:
            self.receive(words)
            words[: reports.words_used(words)] = 0

    def new_report(self) -> tuple[Any, Pointer]:
        words = np.zeros(status.SIZE // 4, np.uint32)
        return words, Pointer(CpuBuffer(self.device, words.ctypes.data, words.nbytes, words))

    def receive(self, words: Any) -> None:
        if reports.words_used(words) and (fault := reports.deliver(words)):
            self.keep(fault)

    def keep(self, fault: BaseException) -> None:
        self._waiting.has_fault = True  # The dispatcher looks here.
        self._unclaimed.setdefault(threading.current_thread(), fault)

    def collect(self) -> BaseException | None:
        vars(self._waiting).clear()
        ended = [thread for thread in self._unclaimed.copy() if not thread.is_alive()]
        faults = (
            self._unclaimed.pop(thread, None) for thread in (threading.current_thread(), *ended)
        )
        return next((fault for fault in faults if fault is not None), None)


class _Steps:
    """Launches, copies and fills, as the table that the loop in `replay.py` goes through."""

    def __init__(self, device: CpuDevice, works: Sequence[Work]) -> None:
        self._device, self._works = device, works
        self._report, report = device.status.new_report()
        self._lock = locks.new()
        self._arguments, rows = [], []
        for work in works:
            if work.kind == "launch":
                (launch,) = work.arguments
                words = _words(launch.words(device, report))
                entry, size = launch.program.address, (launch.groups, launch.program.cost)
            else:
                words, entry, size = (
                    _words(work.arguments),
                    device.pool.replay_code[work.kind],
                    (1, 1),
                )
            self._arguments.append(words)
            rows += [entry, ctypes.addressof(words), *size]
        self._table = _words(rows)
        where = device.pool.address, ctypes.addressof(self._table), len(works)
        self._run = functools.partial(device.pool.repeat, *where)

    def __call__(self, times: int) -> None:
        stretch = 1
        while times > 0:
            start, end = self.timed(min(stretch, times))
            times -= stretch
            stretch = max(
                1, min(8 * stretch, int(stretch * _STRETCH_SECONDS / (end - start + 1e-9)))
            )

    def timed(self, times: int) -> tuple[float, float]:
        with self._lock, self._device.status.receiving(self._report):
            start, _, end = time.perf_counter(), self._run(times), time.perf_counter()
        return start, end


class CpuDevice(Device):
    name = "cpu"
    is_host = True

    def __init__(self) -> None:
        self.machine = host.machine()
        self.threads = host.thread_count()
        self.description = f"{self.machine.cpu}, {self.threads} thread{'s' * (self.threads > 1)}"
        self._large = LargeBlocks()
        self._blocks: dict[int, Bytes] = {}
        self._small = AddressPool(self._create, self._blocks.__delitem__, self.wait, _MOST_IDLE)

    @locks.once
    def pool(self) -> WorkerPool:
        return WorkerPool(self.threads, host.core_count(self.threads))

    @locks.once
    def status(self) -> CpuStatus:
        return CpuStatus(self)

    def allocate(self, size: int, storage: str | None = None) -> Buffer:
        if storage is not None:
            raise ValueError("only Metal and the emulator have kinds of storage")
        if 0 <= size <= _LARGEST_POOLED and (buffer := self._small.allocate(self, size)):
            return buffer
        if not (owner := self._large.take(size)):
            gc.collect()
            self.trim()
        if not (owner := owner or self._large.take(size)):
            raise MemoryError(f"the cpu has no room for {size:,} bytes")
        return CpuBuffer(self, owner.address, size, owner)

    def _create(self, size: int) -> int | None:
        if not (found := aligned(size)):
            return None
        self._blocks[found[0]] = found[1]
        return found[0]

    def trim(self) -> None:
        self._small.purge()
        self._large.kept.clear()

    def borrow(self, address: int, size: int, owner: object, is_ordered: bool = False) -> CpuBuffer:
        return CpuBuffer(self, address, size, owner)

    def upload(self, destination: Pointer, source: Bytes) -> None:
        ctypes.memmove(destination.address, source.ctypes.data, len(source))

    def download(self, destination: Bytes, source: Pointer) -> None:
        ctypes.memmove(destination.ctypes.data, source.address, len(destination))

    def copy(self, destination: Pointer, source: Pointer, size: int) -> None:
        ctypes.memmove(destination.address, source.address, size)

    def fill(self, destination: Pointer, byte: int, size: int) -> None:
        ctypes.memset(destination.address, byte, size)

    def load(self, code: bytes, entry: str) -> CpuProgram:
        if self.machine.triple != llvm.host().triple:
            raise DeviceError(
                f"WOOTZ_CPU names {self.machine.cpu}, whose code this machine cannot run"
            )
        return CpuProgram(self, code, entry)

    def wait(self) -> None:
        pass

    def replayer(self, works: Sequence[Work]) -> Callable[[int], None]:
        return _Steps(self, works)

    def timed(self, work: Work) -> tuple[Any, Interval]:
        if work.kind != "launch":
            return super().timed(work)
        interval = _Steps(self, [work]).timed(1)  # This leaves Python's share out.
        return None, lambda: interval

    def bytes_held(self) -> tuple[int, int]:
        small, large = self._small.usage(), self._large.usage()
        return small[0] + large[0], small[1] + large[1]


class PythonDevice(CpuDevice):
    """Host memory, whose kernels CPython runs. Wootz's own and derivatives run as on the CPU."""

    name = "python"

    def __init__(self, cpu: CpuDevice) -> None:
        super().__init__()
        self.description = "a kernel's own function in CPython, for debugging"
        self._cpu = cpu

    @locks.once
    def pool(self) -> WorkerPool:
        return self._cpu.pool
