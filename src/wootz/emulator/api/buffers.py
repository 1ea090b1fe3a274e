"""Buffers in host memory, the addresses at which they lie, and residency sets."""

from __future__ import annotations

import bisect
import mmap
import threading
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wootz.emulator.api import constants as c
from wootz.emulator.api.objects import NSObject, unsigned
from wootz.emulator.api.rules import Misuse, ValidationRule
from wootz.emulator.api.systems import System
from wootz.emulator.executor import HostRegion

_GAP = 1 << 20
"""Addresses left unused after a buffer, so that an overrun does not land in its neighbour."""


def reserve(length: int) -> NDArray[np.uint8] | None:
    """Zeroed pages that cost nothing until they are touched, or `None` if the host refuses."""
    try:
        pages = mmap.mmap(-1, length + _GAP, access=mmap.ACCESS_COPY)
    except OSError:
        return None
    return np.frombuffer(pages, np.uint8, length)


class _Contents:
    """PyObjC's `varlist`."""

    def __init__(self, data: NDArray[np.uint8]) -> None:
        self._data = data

    def as_buffer(self, count: int) -> memoryview:
        if unsigned(count) > len(self._data):
            raise Misuse(
                ValidationRule.OFFSET, f"{count} bytes of a buffer of {len(self._data)} are viewed"
            )
        return self._data[:count].data


class MTLBuffer(NSObject):
    """If it has a debug marker, kernels may touch only the marked range.

    That is how a caller that rounds sizes up has overruns into the spare bytes found.
    """

    def __init__(self, system: System, data: NDArray[np.uint8], private: bool) -> None:
        super().__init__(system)
        self.data = data
        self.address: int = data.ctypes.data
        self.region = HostRegion(self.address, len(data))
        self._private = private

    def contents(self) -> _Contents:
        if self._private:
            raise Misuse(ValidationRule.STORAGE, "the contents of a private buffer are asked for")
        return _Contents(self.data)

    def length(self) -> int:
        return len(self.data)

    def storageMode(self) -> int:
        return c.MTLStorageModePrivate if self._private else c.MTLStorageModeShared

    def gpuAddress(self) -> int:
        return self.address

    def addDebugMarker_range_(self, marker: str, extent: tuple[int, int]) -> None:
        start, length = map(unsigned, extent)
        if start + length > len(self.data):
            raise Misuse(
                ValidationRule.OFFSET, f"a marker ends at {start + length} of {len(self.data)}"
            )
        self.region = HostRegion(self.address + start, length, len(self.data) - start - length)

    def removeAllDebugMarkers(self) -> None:
        self.region = HostRegion(self.address, len(self.data))


class AddressSpace:
    """A device's live buffers. It keeps none alive.

    Those that borrow the host's pages may share some, and are told apart by their markers.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._starts: list[int] = []
        self._buffers: dict[int, weakref.ref[MTLBuffer]] = {}
        self._borrowed: list[weakref.ref[MTLBuffer]] = []
        self._size = 0
        # The collector may run in the middle of any method, so it only leaves a note here.
        self._freed: list[tuple[int, int]] = []

    def add(self, buffer: MTLBuffer) -> None:
        extent, freed = (buffer.address, len(buffer.data)), self._freed
        with self._lock:
            self._drop_freed()
            bisect.insort(self._starts, buffer.address)
            self._buffers[buffer.address] = weakref.ref(buffer, lambda _: freed.append(extent))
            self._size += len(buffer.data)

    def borrow(self, buffer: MTLBuffer) -> None:
        with self._lock:
            self._borrowed = [weakref.ref(each) for each in (buffer, *self._live_borrowed())]

    def _live_borrowed(self) -> list[MTLBuffer]:
        return [buffer for reference in self._borrowed if (buffer := reference())]

    def find(self, address: int) -> MTLBuffer | None:
        with self._lock:
            for borrowed in self._live_borrowed():
                if 0 <= address - borrowed.region.address < borrowed.region.size:
                    return borrowed
            self._drop_freed()
            after = bisect.bisect(self._starts, address)
            buffer = self._buffers[self._starts[after - 1]]() if after else None
        return buffer if buffer and address < buffer.address + len(buffer.data) else None

    def size(self) -> int:
        with self._lock:
            self._drop_freed()
            return self._size + sum(len(buffer.data) for buffer in self._live_borrowed())

    def _drop_freed(self) -> None:
        while self._freed:
            address, length = self._freed.pop()
            del self._starts[bisect.bisect_left(self._starts, address)]
            del self._buffers[address]
            self._size -= length


class MTLResidencySetDescriptor(NSObject):
    since = 15


class MTLResidencySet(NSObject):
    """Apple does not promise that it retains its members, so it does not."""

    since = 15

    def __init__(self, system: System) -> None:
        super().__init__(system)
        self.committed: weakref.WeakSet[MTLBuffer] = weakref.WeakSet()
        self._changes: list[tuple[weakref.ref[MTLBuffer], Any]] = []

    def addAllocation_(self, buffer: MTLBuffer) -> None:
        self._changes.append((weakref.ref(buffer), self.committed.add))

    def removeAllocation_(self, buffer: MTLBuffer) -> None:
        self._changes.append((weakref.ref(buffer), self.committed.discard))

    def commit(self) -> None:
        changes, self._changes = self._changes, []
        for reference, change in changes:
            if buffer := reference():
                change(buffer)
