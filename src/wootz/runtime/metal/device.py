"""The Metal device: chooses a command model once, and ties the runtime's parts together."""

from __future__ import annotations

import contextlib
import ctypes
import math
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from wootz.errors import CompileError, DeviceError
from wootz.integers import round_up
from wootz.native import locks
from wootz.native.status import FAULT_RECORD
from wootz.properties import cached_property
from wootz.runtime.base import Bytes, Device, Pointer, Program, StatusBuffer
from wootz.runtime.metal.blitter import Blitter, Step
from wootz.runtime.metal.capture import capturing
from wootz.runtime.metal.compiler import Compiler
from wootz.runtime.metal.foreign import ForeignBuffers
from wootz.runtime.metal.frameworks import Frameworks, Handle
from wootz.runtime.metal.library import MetalLibrary
from wootz.runtime.metal.memory import MetalAllocator, MetalBuffer, locate, own
from wootz.runtime.metal.program import MetalProgram
from wootz.runtime.metal.queue import Queue
from wootz.runtime.metal.queue3 import Metal3Queue
from wootz.runtime.metal.queue4 import Metal4Queue
from wootz.runtime.watching import Interval, Work

_QUEUES: dict[str, type[Metal3Queue | Metal4Queue]] = {"3": Metal3Queue, "4": Metal4Queue}

_SIMD_SIZE = 32

_PROBE_SECONDS = 2

_STAGING_LIMIT = 16 << 20
"""Transfers that need a second buffer go in pieces, so that they do not double the memory."""


class MetalDevice(Device):
    """A GPU behind Metal. `api_version` is the command model in use, "3" or "4".

    With `has_tensor_cores`, as on an M5, `matmul2d` is faster than SIMD-group matrices.
    """

    has_doubles = False

    def __init__(self, name: str, frameworks: Frameworks, api_version: str, compiler: str) -> None:
        self.name = name
        self.compiler = compiler
        self._frameworks = frameworks
        with frameworks.autorelease_pool():
            self._handle = _default_device(frameworks)
            self._compiler = Compiler(frameworks, self._handle)
            self.language_version = self._compiler.language_version
            self.has_matrices = self._handle.supportsFamily_(frameworks.metal.MTLGPUFamilyApple7)
            has_metal4 = self._handle.supportsFamily_(frameworks.metal.MTLGPUFamilyMetal4)
            is_apple10 = self._handle.supportsFamily_(frameworks.metal.MTLGPUFamilyApple10)
            self.has_tensor_cores = has_metal4 and is_apple10
            if api_version == "4" and not has_metal4:
                raise DeviceError(
                    f"Metal 4 needs macOS 26 and an Apple M GPU, and {self._handle.name()} does "
                    'not offer it; use api_version="3" or "auto"'
                )
            if api_version != "auto":
                self._start(api_version)
            elif not (has_metal4 and self._metal4_works()):
                self._start("3")
            self.description = f"{self._handle.name()}, Metal {self.api_version}"
        weakref.finalize(self, self._queue.close)

    def _start(self, api_version: str) -> None:
        self.api_version = api_version
        self._queue: Queue = _QUEUES[api_version](self._frameworks, self._handle)
        self._memory = MetalAllocator(self._frameworks, self._handle, self._queue)
        self._blitter = Blitter(self._compiler, self._queue)
        self.foreign = ForeignBuffers(self._frameworks, self._queue)

    def _metal4_works(self) -> bool:
        """Start Metal 4 and try it with a fill, a kernel and a copy that depend on each other."""
        found = np.zeros(8, np.uint8)
        try:
            self._start("4")
            self._queue.patience = _PROBE_SECONDS
            probe = self.allocate(len(found), "private")
            self.fill(Pointer(probe), 4, 8)
            self.fill(Pointer(probe, 1), 7, 2)
            self.download(found, Pointer(probe))
        except Exception:
            # Its work may yet run, and to free an open encoder aborts: so it is kept for ever.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(vars(self).copy()))
            return False
        self._queue.patience = math.inf
        return found.tolist() == [4, 7, 7, 4, 4, 4, 4, 4]

    def on_trial(self) -> MetalDevice:
        """The same GPU behind a queue of its own, for work that may fail or never end. It is kept,
        since its buffers must outlive such work.
        """
        self._trial = MetalDevice(self.name, self._frameworks, self.api_version, self.compiler)
        self._trial._queue.patience = _PROBE_SECONDS
        return self._trial

    @locks.once
    def status(self) -> StatusBuffer:
        """It has the queue's lock, so that no launch comes between reading and clearing it."""
        status = StatusBuffer(self)
        status.lock = self._queue.lock
        return status

    def allocate(self, size: int, storage: str | None = None) -> MetalBuffer:
        return self._memory.allocate(self, size, "shared" if storage is None else storage)

    def wrap(self, address: int, size: int, owner: object) -> Pointer | None:
        return self._memory.wrap(self, address, size, owner)

    def bytes_held(self) -> tuple[int, int]:
        return self._memory.usage()

    def bytes_free(self) -> int:
        return self._memory.budget - self._memory.usage()[0]

    def trim(self) -> None:
        self.foreign.reclaim()
        self._memory.trim()

    def upload(self, destination: Pointer, source: Bytes) -> None:
        buffer, offset = locate(self, destination, len(source))
        with self._queue.lock:
            if buffer.contents is not None and not (buffer.foreign or self._queue.is_using(buffer)):
                buffer.contents[offset : offset + len(source)] = source
                return
        for start in range(0, len(source), _STAGING_LIMIT):
            piece = source[start : start + _STAGING_LIMIT]
            # Starting at the same place within a word lets a blit do nearly all of the copy.
            staging = Pointer(self.allocate(offset % 4 + len(piece)), offset % 4)
            self.upload(staging, piece)
            self.copy(Pointer(buffer, offset + start), staging, len(piece))

    def download(self, destination: Bytes, source: Pointer) -> None:
        buffer, offset = locate(self, source, len(destination))
        with self._queue.lock:
            self._queue.wait()
            if buffer.contents is not None:
                buffer.wait_for_foreign()
                destination[:] = buffer.contents[offset : offset + len(destination)]
                return
        lead = offset % 4
        for start in range(0, len(destination), _STAGING_LIMIT):
            piece = destination[start : start + _STAGING_LIMIT]
            # Whole words may reach past the buffer's size, but never past its block.
            staging = self.allocate(round_up(lead + len(piece), 4))
            self._queue.copy((staging, 0), (buffer, offset + start - lead), staging.size)
            self.download(piece, Pointer(staging, lead))

    def copy(self, destination: Pointer, source: Pointer, size: int) -> None:
        for step in self._copying(destination, source, size):
            step()

    def fill(self, destination: Pointer, byte: int, size: int) -> None:
        for step in self._filling(destination, byte, size):
            step()

    def _copying(self, destination: Pointer, source: Pointer, size: int) -> Iterable[Step]:
        to, origin = locate(self, destination, size), locate(self, source, size)
        if to[0] is origin[0] and abs(to[1] - origin[1]) < size:
            raise ValueError("the source and the destination of a copy overlap")
        return self._blitter.copying(to, origin, size)

    def _filling(self, destination: Pointer, byte: int, size: int) -> Iterable[Step]:
        if not 0 <= byte <= 255:
            raise ValueError(f"a byte is 0 to 255, not {byte}")
        return self._blitter.filling(locate(self, destination, size), int(byte), size)

    def load(self, code: bytes, entry: str) -> Program:
        try:
            if code.startswith(b"MTLB"):
                library = self._compiler.open(code)
            else:
                library = self._compiler.compile(code.decode())
            pipeline = self._compiler.pipeline(library, entry, {})
        except (CompileError, UnicodeDecodeError) as error:
            raise DeviceError(f"Metal refused the code of kernel `{entry}`:\n{error}") from None
        width = pipeline.handle.threadExecutionWidth()
        if width != _SIMD_SIZE and (code.startswith(b"MTLB") or b"metal::simd" in code):
            raise DeviceError(
                f"kernel `{entry}` counts on SIMD-groups of {_SIMD_SIZE} threads, as on Apple's "
                f'own GPUs, and this one gives it {width}; use the "cpu" device'
            )
        pipeline.code = code
        return MetalProgram(self, self._queue, pipeline)

    def compile(self, source: str) -> MetalLibrary:
        """Compile Metal Shading Language. Raises `CompileError` with the compiler's log."""
        if not isinstance(source, str):
            raise TypeError(f"source must be a str, not a {type(source).__name__}")
        library = self._compiler.compile(source)
        return MetalLibrary(self, self._queue, self._compiler, library)

    def open_library(self, data: bytes) -> MetalLibrary:
        """Open the content of a metallib. Raises `CompileError` if Metal refuses it."""
        if data[:4] != b"MTLB":
            raise CompileError("this is not a metallib: it does not start with `MTLB`")
        return MetalLibrary(self, self._queue, self._compiler, self._compiler.open(data))

    def wait(self) -> None:
        self._queue.wait()
        self.foreign.reclaim()

    def is_on_foreign_queue(self) -> bool:
        """Reports are in shared storage, where each shows once its kernel has ended, or sooner."""
        return bool(self._queue.foreign) and not (self.may_report and any(self._report_header))

    @cached_property
    def _report_header(self) -> memoryview:
        report = own(self, self.status.pointer.buffer).contents
        assert report is not None
        return report.view(np.uint32)[:FAULT_RECORD].data

    def replayer(self, works: Sequence[Work]) -> Callable[[int], None]:
        prepare: dict[str, Callable[..., Iterable[Step]]] = {
            "launch": lambda launch: [launch.bound(self)],
            "copy": self._copying,
            "fill": self._filling,
        }
        steps = [step for work in works for step in prepare[work.kind](*work.arguments)]

        def repeat(times: int) -> None:
            with self.reporting(works), self._queue.gathering():
                for _ in range(times):
                    for step in steps:
                        step()

        return repeat

    def timed(self, work: Work) -> tuple[Any, Interval]:
        self._queue.drain()
        start = time.perf_counter()
        with self.status.lock:  # The work may need the buffer, which is made under another lock.
            result, seconds = self._queue.timed(work.run)
        end = time.perf_counter()
        # The host itself copies to and from shared storage.
        return result, lambda: (end - seconds if 0 < seconds < end - start else start, end)

    def capture(self, path: str) -> contextlib.AbstractContextManager[None]:
        """Write the work of a `with` block to a new GPU trace."""
        return capturing(self._frameworks, self._handle, self._queue, path)


def _default_device(frameworks: Frameworks) -> Handle:
    # The default needs a session with graphics; the list does not.
    device = frameworks.metal.MTLCreateSystemDefaultDevice()
    if device is None:
        device = next(iter(frameworks.metal.MTLCopyAllDevices()), None)
    if device is None:
        raise DeviceError(
            'Metal offers this process no GPU, as happens in a sandbox; use the "cpu" device'
        )
    return device
