"""Times work on an NVIDIA GPU by events, without waiting for it."""

from __future__ import annotations

import ctypes
import functools
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from wootz.runtime.watching import Interval

if TYPE_CHECKING:
    from wootz.runtime.cuda import CudaDevice

_ORIGIN_SECONDS = 4
"""The driver gives milliseconds as a float32, which after this long still resolves half a µs."""


class _Event:
    def __init__(self, device: CudaDevice) -> None:
        self.device = device
        self.handle = 0
        self.handle = device.driver.get("cuEventCreate", 0)
        self.record = device.driver.bound("cuEventRecord", self.handle, device.streams.current)

    def since(self, earlier: _Event) -> float:
        milliseconds = ctypes.c_float()
        self.device.call("cuEventSynchronize", self.handle)
        self.device.call(
            "cuEventElapsedTime", ctypes.byref(milliseconds), earlier.handle, self.handle
        )
        return milliseconds.value / 1000

    def __del__(self) -> None:
        if self.handle:
            self.device.unused.append(("cuEventDestroy_v2", self.handle))


class Clock:
    def __init__(self, device: CudaDevice) -> None:
        self._device = device
        self._origin: tuple[_Event, float] | None = None

    def timed(self, run: Callable[[], Any]) -> tuple[Any, Interval]:
        """An idle GPU passes the first event at once, so `run` should do little but queue."""
        with self._device.current():
            origin, at = self._recent_origin()
            start, end = _Event(self._device), _Event(self._device)
            start.record()
            result = run()
            end.record()

        @functools.cache
        def interval() -> tuple[float, float]:
            began = at + start.since(origin)
            return began, began + end.since(start)

        return result, interval

    def _recent_origin(self) -> tuple[_Event, float]:
        """An event, and the host's time when the GPU passed it."""
        if not self._origin or time.perf_counter() - self._origin[1] > _ORIGIN_SECONDS:
            self._device.destroy_unused()
            event = _Event(self._device)
            event.record()
            self._device.call("cuEventSynchronize", event.handle)
            self._origin = event, time.perf_counter()
        return self._origin
