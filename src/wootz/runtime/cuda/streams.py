"""Puts a thread's work on another library's stream, where that library may also capture it.

The stream waits for the default one first, and the default one for it afterwards. So Wootz's own
arrays and its pool stay in one order. A capture cannot be ordered with other streams: the host
waits for them instead, and the graph keeps the memory that its launches were given.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from wootz.native.words import routine, word

if TYPE_CHECKING:
    from wootz.runtime.cuda import CudaDevice

DEFAULT_STREAM, LEGACY_STREAM = 0, 1

_EVENT_WITHOUT_TIMING = 2
_RELAXED_CAPTURE = 2
_NO_DESTRUCTOR_SYNC = _MOVE = 1


class Visit(NamedTuple):
    """`held` has what was allocated meanwhile. `graph` is 0 unless the stream is being captured."""

    stream: int
    graph: int
    held: list[object]


class _Thread(threading.local):
    visit: Visit | None = None


def _python(name: str, *arguments: int) -> int:
    signature = ctypes.PYFUNCTYPE(ctypes.c_uint64, *[ctypes.c_uint64] * len(arguments))
    return int(signature((name, ctypes.pythonapi))(*arguments))


class Streams:
    """`key` is the thread-specific storage in which native code finds the thread's stream.

    `others` has the streams on which native code launches by itself, which a wait must include.
    """

    def __init__(self, device: CudaDevice) -> None:
        self._device, self._driver = device, device.driver
        self.thread = _Thread()
        self.others: set[int] = set()
        self.key = _python("PyThread_tss_alloc")
        _python("PyThread_tss_create", self.key)
        signature = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_uint64, ctypes.c_uint64)
        self._set = functools.partial(signature(("PyThread_tss_set", ctypes.pythonapi)), self.key)
        self._graphs: list[tuple[ctypes.c_int64, list[object]]] = []

    @property
    def current(self) -> int:
        return visit.stream if (visit := self.thread.visit) else DEFAULT_STREAM

    @property
    def is_capturing(self) -> bool:
        return bool((visit := self.thread.visit) and visit.graph)

    def require_no_capture(self, what: str) -> None:
        if self.is_capturing:
            raise RuntimeError(
                f"this launch must {what}, which a CUDA graph cannot capture; give it only arrays "
                "on the GPU, and launch a tuned kernel once before the capture"
            )

    def event(self, stream: int) -> int:
        event = self._driver.get("cuEventCreate", _EVENT_WITHOUT_TIMING)
        self._driver.call("cuEventRecord", event, stream)
        return event

    def order(self, first: int, second: int) -> None:
        """Make `second` wait for the work that is queued on `first`."""
        event = self.event(first)
        self._driver.call("cuStreamWaitEvent", second, event, 0)
        self._driver.call("cuEventDestroy_v2", event)

    def precede(self, stream: int) -> None:
        """Make `stream` wait for the thread's work; or the host, if `stream` is being captured."""
        if stream == self.current:
            return
        if not self.graph_of(stream):
            self.order(self.current, stream)
        elif self.is_free(self.current):
            with self._relaxed():
                self._device.drain(self.current)

    def graph_of(self, stream: int) -> int:
        """The graph that `stream` is being captured into, or 0."""
        state, graph = ctypes.c_uint64(), ctypes.c_uint64()
        if stream != DEFAULT_STREAM:
            places = ctypes.byref(state), 0, ctypes.byref(graph), 0, 0
            self._driver.call("cuStreamGetCaptureInfo_v2", stream, *places)
        return graph.value if state.value else 0

    def is_free(self, stream: int) -> bool:
        """Whether no capture holds `stream`, as that of a blocking stream holds the default one."""
        state = ctypes.c_uint64()
        return not (
            self._driver.attempt("cuStreamIsCapturing", stream, ctypes.byref(state)) or state.value
        )

    @contextlib.contextmanager
    def visiting(self, streams: Sequence[int]) -> Iterator[None]:
        """Work on the first of `streams`, in order with the others."""
        outer, device = self.thread.visit, self._device
        own, *others = dict.fromkeys(
            0 if s == LEGACY_STREAM else s for s in [*streams, self.current]
        )
        with device.current(), contextlib.ExitStack() as leaving:
            visit = Visit(own, self.graph_of(own), [])
            if visit.graph:
                leaving.enter_context(self._relaxed())
                leaving.callback(self._give_to_graph, visit)
            if device.status.alarm[0] and not visit.graph:
                device.synchronize()
            for other in others:
                if not visit.graph:
                    self.order(other, own)
                    leaving.callback(self.order, own, other)
                elif self.is_free(other):
                    device.drain(other)
            if others:
                self._enter(visit)
                leaving.callback(self._enter, outer)
            yield

    def _enter(self, visit: Visit | None) -> None:
        self.thread.visit = visit
        self._set(self.current)

    @contextlib.contextmanager
    def _relaxed(self) -> Iterator[None]:
        """Let this thread allocate memory and load code during a capture."""
        mode = ctypes.c_int(_RELAXED_CAPTURE)
        self._driver.call("cuThreadExchangeStreamCaptureMode", ctypes.byref(mode))
        try:
            yield
        finally:
            self._driver.call("cuThreadExchangeStreamCaptureMode", ctypes.byref(mode))

    def _give_to_graph(self, visit: Visit) -> None:
        if visit.held:
            self._graphs.append((is_gone := ctypes.c_int64(), visit.held))
            parts = ctypes.addressof(is_gone), _code()["note_destroyed"], 1, _NO_DESTRUCTOR_SYNC
            user_object = self._driver.get("cuUserObjectCreate", *parts)
            self._driver.call("cuGraphRetainUserObject", visit.graph, user_object, 1, _MOVE)

    def release_graphs(self) -> None:
        """Let go of the memory of the graphs that have been destroyed."""
        for entry in [entry for entry in self._graphs if entry[0].value]:
            with contextlib.suppress(ValueError):  # Another thread was first.
                self._graphs.remove(entry)


@routine
def note_destroyed(flag: int) -> int:
    """The driver calls this on a thread of its own."""
    word[flag] = 1
    return 0


@functools.cache
def _code() -> Any:
    from wootz.native import translate

    code = translate.load(sys.modules[__name__])
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(code))  # A graph may outlive this module.
    return code
