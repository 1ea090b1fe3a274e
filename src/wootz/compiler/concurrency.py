"""How compilations in several threads share the process.

Any number may run at once. Their Python takes turns under the GIL, while LLVM, the CUDA driver and
Metal's compiler run in parallel. Only translations go one at a time, since they run the user's own
code and read what it captures. A fork waits for them all.
"""

from __future__ import annotations

import contextlib
import gc
import sys
import threading
from collections.abc import Iterator
from typing import ClassVar

from wootz.native import locks

_RECURSION_LIMIT = 20_000

_compiling = locks.Shared()
_translating = threading.RLock()


class _Settings:
    """The interpreter's own, which `threads` have set aside while they compile."""

    lock = threading.RLock()
    threads: ClassVar[set[int]] = set()
    recursion_limit = 0
    collects = False

    @classmethod
    def enter(cls, thread: int) -> None:
        with cls.lock:
            if not cls.threads:
                cls.recursion_limit, cls.collects = sys.getrecursionlimit(), gc.isenabled()
            cls.threads.add(thread)
            sys.setrecursionlimit(max(cls.recursion_limit, _RECURSION_LIMIT))
            gc.disable()

    @classmethod
    def leave(cls, thread: int) -> None:
        """The collector wakes at once, or overlapping compilations could keep it off for ever."""
        with cls.lock:
            if thread in cls.threads:
                cls.threads.remove(thread)
                if not cls.threads:
                    sys.setrecursionlimit(cls.recursion_limit)
                if cls.collects:
                    gc.enable()


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """With room to recurse as deep as a kernel may nest.

    The cycle collector rests meanwhile: it would walk the growing IR over and over.
    """
    with _compiling.own():
        if (thread := threading.get_ident()) in _Settings.threads:
            yield
            return
        try:
            _Settings.enter(thread)
            yield
        finally:
            _Settings.leave(thread)


@contextlib.contextmanager
def translating() -> Iterator[None]:
    """`compiling`, for the front end."""
    with compiling(), _translating:
        yield
