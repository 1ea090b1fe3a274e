"""The worker pool as Python sees it."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from wootz.native import llvm, locks, translate
from wootz.runtime.cpu import workers

_WORD = ctypes.c_int64
_SERVICES = (
    "wootz_release_gil",
    "wootz_parallel",
    "wootz_heap",
    "wootz_zeros",
    "wootz_keep",
    "wootz_collect",
    "wootz_release",
)
_PRIVATISATION = ("wootz_begin_updates", "wootz_copy_of", "wootz_claim", "wootz_end_updates")


class WorkerPool:
    """The workers' code and memory. Workers outlive the interpreter, so neither is ever freed."""

    server: Callable[[int, int], int]
    """What answers host functions' calls of the array library. Their launcher provides it."""

    def __init__(self, threads: int, cores: int) -> None:
        self._code = translate.load(workers)
        self._memory = np.zeros(workers.NEXT + (threads + 1) * workers.LINE, np.uint8)
        self.address = self._memory.ctypes.data + -self._memory.ctypes.data % workers.LINE
        self.launch_address = self._code["launch"]
        self.launch = ctypes.PYFUNCTYPE(*[_WORD] * 6)(self.launch_address)
        self._routine("create", 4)(self.address, threads, cores, threading.main_thread().ident)
        os.register_at_fork(
            after_in_child=functools.partial(self._routine("after_fork", 1), self.address)
        )
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def _routine(self, name: str, arity: int) -> Any:
        return ctypes.CFUNCTYPE(*[_WORD] * (arity + 1))(self._code[name])

    def imports(self, code: bytes) -> dict[str, int]:
        """The addresses of what the object `code` may call on."""
        used = {name: self.services[name] for name in _SERVICES if name.encode() in code}
        used |= {name: self.privatisation[name] for name in _PRIVATISATION if name.encode() in code}
        if b"wootz_library" in code:
            used["wootz_library"] = self.callbacks["wootz_library"]
        return {"wootz_pool": self.address, "wootz_poll": self._code["poll"], **used}

    @locks.once
    def services(self) -> llvm.LoadedObject:
        from wootz.runtime.cpu import services

        return translate.load(services)

    @locks.once
    def privatisation(self) -> llvm.LoadedObject:
        from wootz.runtime.cpu import privatisation

        return translate.load(privatisation, {"wootz_pool": self.address})

    @locks.once
    def callbacks(self) -> llvm.LoadedObject:
        from wootz.runtime.cpu import callbacks

        return translate.load(callbacks, {"wootz_server": id(self.server)})

    @locks.once
    def invoke(self) -> Any:
        return ctypes.PYFUNCTYPE(*[_WORD] * 6)(self.services["invoke"])

    @locks.once
    def replay_code(self) -> llvm.LoadedObject:
        from wootz.runtime.cpu import replay

        code = translate.load(replay)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(code))  # The workers may be started by it.
        return code

    @locks.once
    def repeat(self) -> Any:
        return ctypes.PYFUNCTYPE(*[_WORD] * 5)(self.replay_code["repeat"])

    def size(self) -> int:
        """How many threads may work for the calling one, itself included."""
        return int(self._routine("thread_limit", 1)(self.address))

    @contextlib.contextmanager
    def limited(self, count: int) -> Iterator[None]:
        limit = self._routine("set_thread_limit", 2)
        before = limit(self.address, count)
        try:
            yield
        finally:
            limit(self.address, before)
