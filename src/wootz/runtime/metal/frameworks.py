"""The modules through which Metal is called, and what their failures mean."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from wootz.errors import DeviceError

Handle: TypeAlias = Any
"""An Objective-C object."""

Size: TypeAlias = tuple[int, int, int]
"""An `MTLSize`. PyObjC takes a tuple wherever it takes a struct."""

SLOTS = 31
"""How many buffers a kernel can be bound to."""

INLINE_LIMIT = 4096
"""The most bytes that can be bound to a slot without a buffer of their own."""

AXIS_LIMIT = 2**32 - 1
"""The most threads along one axis of a grid."""

WATCHDOG_VARIABLE = "AGX_RELAX_CDM_CTXSTORE_TIMEOUT"
"""Apple's driver reads it. llama.cpp sets it, so that long kernels are not killed so soon."""

_KILLED = re.compile(r"Interactivity|Timeout|GPU Hang|MTL4CommandQueueErrorDomain error 1\b")


class _Process:
    """Knows this process's `id`. To ask the system would take as long as the CPU's launch."""

    def __init__(self) -> None:
        self._renew()
        os.register_at_fork(after_in_child=self._renew)

    def _renew(self) -> None:
        self.id = os.getpid()


process = _Process()


@dataclass(frozen=True)
class Frameworks:
    """PyObjC's modules `Metal`, `objc` and `dispatch`, and the process that first used them."""

    metal: Any
    objc: Any
    dispatch: Any
    process: int = field(default_factory=os.getpid)

    def require_own_process(self) -> None:
        """A fork copies no thread that finishes Metal's work, so a child would wait for ever."""
        if process.id != self.process:
            raise DeviceError(
                "Metal cannot be used in the child of a fork; use the 'spawn' start method"
            )

    def autorelease_pool(self) -> Any:
        """What a call to Metal that may make an object is made within."""
        self.require_own_process()
        return self.objc.autorelease_pool()


def made(what: str, handle: Handle, error: Handle = None) -> Handle:
    """`handle`, which Metal gives as `None` when it fails to make something."""
    if handle is None:
        reason = "" if error is None else f": {error.localizedDescription()}"
        raise DeviceError(f"Metal could not make {what}{reason}")
    return handle


def failure(error: Handle) -> Exception:
    """The exception for the `NSError` of failed work: its underlying one, if that is Python's."""
    underlying = error.userInfo().get("NSUnderlyingError")
    if isinstance(underlying, Exception):
        return underlying
    reason = str(error.localizedDescription())
    if not _KILLED.search(reason):
        return DeviceError(f"the GPU failed to run queued work: {reason}")
    return DeviceError(
        f"macOS's watchdog stopped a kernel that kept the GPU too long, so its results are "
        f"incomplete: {reason}\nhelp: split the work into shorter launches, or let the display "
        f"sleep; if another library uses Metal first, start Python with {WATCHDOG_VARIABLE}=1"
    )
