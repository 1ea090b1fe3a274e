"""Wootz's imports in other threads, as a lock that a fork can wait for.

Most of Wootz is imported by whichever thread first needs it. A child that was forked just then
would inherit half a module, and that module's lock, with no thread to finish either. Wootz also
sets off imports within NumPy and the standard library, so they are found on the threads' stacks.
"""

from __future__ import annotations

import _imp
import sys
import threading
import time
from types import FrameType

from wootz.provenance import is_ours

_PATIENCE = 0.002


class ImportLock:
    """While it is held, no other thread is importing for Wootz, and none can start an import."""

    def acquire(self, blocking: bool = True) -> bool:
        while True:
            _imp.acquire_lock()
            stacks = sys._current_frames()
            del stacks[threading.get_ident()]
            if not any(map(_is_importing, stacks.values())):
                return True
            _imp.release_lock()
            if not blocking:
                return False
            time.sleep(_PATIENCE)

    def release(self) -> None:
        _imp.release_lock()


def _is_importing(frame: FrameType | None) -> bool:
    """A user's module that only calls Wootz as it is imported does not count: it may never end."""
    is_within = False
    while frame:
        code = frame.f_code
        if is_ours(frame) and (is_within or code.co_name == "<module>"):
            return True
        is_within |= code.co_filename.startswith("<frozen importlib")
        frame = frame.f_back
    return False
