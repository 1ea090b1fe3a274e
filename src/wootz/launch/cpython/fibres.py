"""Fibres: a function stops half way and goes on later, since it has a thread of its own.

Only one thread runs at a time, so the order is fixed and a debugger has the terminal to itself.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from typing import Any


class Leave(BaseException):
    """Unwinds a function that will never go on."""


def _held_lock() -> Any:
    lock = threading.Lock()
    lock.acquire()
    return lock


class Fibre(threading.Thread):
    def __init__(self, pool: FibrePool) -> None:
        super().__init__(name="wootz kernel", daemon=True)
        self.task: Callable[[], None] | None = None
        self.must_leave = False
        self._pool, self._turn = pool, _held_lock()
        self.start()

    def run(self) -> None:
        pool = self._pool
        try:
            self._await_turn()
            while self.task:
                sys.settrace(pool.trace)
                try:
                    self.task()
                except Leave:
                    pass
                except BaseException as error:
                    pool.escaped = error
                sys.settrace(None)
                self.task, self.must_leave = None, False
                pool.idle.append(self)
                self.pause()
        except Leave:
            pass

    def pause(self) -> None:
        """Called by the task. It returns at the next `resume`."""
        if not self._pool.is_closed:
            self._pool.returned.release()
        self._await_turn()

    def _await_turn(self) -> None:
        if not self._pool.is_closed:
            self._turn.acquire()
        if self.must_leave or self._pool.is_closed:
            raise Leave

    def resume(self) -> None:
        """Let the task run until it pauses or ends, and raise what it raised."""
        pool = self._pool
        pool.running = self
        self._turn.release()
        while not pool.returned.acquire(timeout=0.1):
            pass  # A Ctrl-C that comes just before a wait begins does not end that wait.
        pool.running, escaped, pool.escaped = None, pool.escaped, None
        if escaped:
            raise escaped

    def dismiss(self) -> None:
        if self._turn.locked():
            self._turn.release()


class FibrePool:
    """`trace` is the trace function of their tasks."""

    def __init__(self, trace: Any) -> None:
        self.trace = trace
        self.idle: list[Fibre] = []
        self.running: Fibre | None = None
        self.escaped: BaseException | None = None
        self.returned = _held_lock()
        self.is_closed = False
        self._all: list[Fibre] = []

    def take(self, task: Callable[[], None]) -> Fibre:
        """A fibre that will start `task` at its first `resume`."""
        if not self.idle:
            self._all.append(Fibre(self))
            self.idle.append(self._all[-1])
        fibre = self.idle.pop()
        fibre.task = task
        return fibre

    def close(self) -> None:
        """End all tasks. One is still running only after Ctrl-C, and must notice by itself."""
        self.is_closed = True
        for fibre in self._all:
            fibre.dismiss()
            if fibre is not self.running:
                fibre.join()
