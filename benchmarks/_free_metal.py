"""A stand-in for PyObjC's modules whose calls do nothing, so that only Wootz's own time is left.

It runs no kernel. Its GPU is either busy, and finishes a command buffer only when that is waited
for, or so quick that every launch finds it idle.
"""

import collections
import contextlib
import itertools
import sys
from types import SimpleNamespace

from wootz.emulator.api import constants
from wootz.emulator.api.objects import NSObject
from wootz.runtime.metal import MetalDevice
from wootz.runtime.metal.frameworks import Frameworks

_ANSWERS = {
    "GPUEndTime": 1e-5,
    "GPUStartTime": 0.0,
    "currentAllocatedSize": 0,
    "error": None,
    "functionConstantsDictionary": {},
    "functionType": constants.MTLFunctionTypeKernel,
    "maxBufferLength": 1 << 32,
    "maxTotalThreadsPerThreadgroup": 1024,
    "name": "Metal made free",
    "recommendedMaxWorkingSetSize": 1 << 34,
    "signaledValue": 1 << 62,
    "threadExecutionWidth": 32,
}
_ADDRESSES = itertools.count(1 << 32, 1 << 32)


def open_device(api_version, *, is_busy):
    """One object plays every part, and answers each selector that the emulator's classes do."""
    kind = type("Metal", (_Busy if is_busy else _Idle,), {})
    gpu, parts = kind(), [NSObject]
    for part in parts:
        parts += part.__subclasses__()
    selectors = {name for part in parts for name in vars(part) if not name.startswith("_")}
    for selector in {"alloc", *selectors} - set(dir(kind)):
        result = (gpu, None) if selector.endswith("_error_") else _ANSWERS.get(selector, gpu)
        setattr(kind, selector, _answering(selector.count("_"), result))
    metal = {part.__name__: gpu for part in parts} | vars(constants)
    modules = SimpleNamespace(**metal, MTLCreateSystemDefaultDevice=lambda: gpu), gpu, gpu
    return MetalDevice("metal", Frameworks(*modules), api_version, "msl")


@contextlib.contextmanager
def counting():
    """Gives a list that gets the name of each call that the runtime makes to the stand-in."""
    calls = []

    def note(frame, event, _):
        if event == "call" and frame.f_globals is globals() is not frame.f_back.f_globals:
            calls.append(frame.f_code.co_name)

    sys.setprofile(note)
    try:
        yield calls
    finally:
        sys.setprofile(None)


def _answering(count, result):
    """CPython calls a method fastest if it takes just its `count` arguments."""
    methods = (
        lambda _: result,
        lambda _, a: result,
        lambda _, a, b: result,
        lambda _, a, b, c: result,
    )
    return methods[count] if count < len(methods) else lambda *_: result


class _Idle:
    def supportsFamily_(self, family):
        return family in (constants.MTLGPUFamilyApple7, constants.MTLGPUFamilyMetal4)

    def autorelease_pool(self):
        return self

    def __enter__(self):
        pass

    def __exit__(self, kind, error, traceback):
        pass

    def as_buffer(self, size):
        return bytearray(size)

    def gpuAddress(self):
        return next(_ADDRESSES)

    def status(self):
        return constants.MTLCommandBufferStatusCompleted

    def addFeedbackHandler_(self, handler):
        handler(self)


class _Busy(_Idle):
    """Each command buffer of Metal 3 is played by a copy, which has its own `status`."""

    def __init__(self):
        self._unfinished = collections.deque()
        self._status = constants.MTLCommandBufferStatusCommitted

    def commandBuffer(self):
        commands = object.__new__(type(self))
        commands._unfinished, commands._status = self._unfinished, self._status
        self._unfinished.append(commands._finish)
        return commands

    def _finish(self, gpu):
        self._status = constants.MTLCommandBufferStatusCompleted

    def status(self):
        return self._status

    def addFeedbackHandler_(self, handler):
        self._unfinished.append(handler)

    def waitUntilSignaledValue_timeoutMS_(self, value, timeout):
        self._unfinished.popleft()(self)
