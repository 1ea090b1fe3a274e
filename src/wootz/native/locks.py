"""Locks that a fork waits for, so that the child inherits none from a thread that it lacks."""

from __future__ import annotations

import contextlib
import itertools
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from wootz.native.imports import ImportLock
from wootz.properties import cached_property

T = TypeVar("T")

_locks: set[weakref.ref[Any]] = set()


class _Forking(threading.local):
    def __init__(self) -> None:
        self.held: list[Any] = []


_forking = _Forking()
_imports = ImportLock()


def new() -> threading.RLock:
    return adopt(threading.RLock())


def adopt(lock: T) -> T:
    """Make forks wait for a lock that was made elsewhere."""
    _locks.add(weakref.ref(lock, _locks.discard))
    return lock


class Shared:
    """A readers-writer lock whose only writer is a fork. A reader holds a lock of its `own`."""

    def __init__(self) -> None:
        self._joining = threading.RLock()
        self._readers: weakref.WeakSet[threading.RLock] = weakref.WeakSet()
        self._thread = threading.local()
        self._taken: list[contextlib.ExitStack] = []
        adopt(self)

    def own(self) -> threading.RLock:
        if not (lock := getattr(self._thread, "lock", None)):
            with self._joining:
                self._readers.add(lock := threading.RLock())
            self._thread.lock = lock
        return lock

    def acquire(self, blocking: bool = True) -> bool:
        """A reader that has left stays out meanwhile, so busy ones cannot starve the writer."""
        with contextlib.ExitStack() as taken:
            for lock in itertools.chain([self._joining], self._readers):
                if not lock.acquire(blocking):
                    return False
                taken.callback(lock.release)
            self._taken.append(taken.pop_all())
        return True

    def release(self) -> None:
        self._taken.pop().close()


class once(cached_property[T]):
    """A cached property that is computed once, however many threads ask for it together."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        super().__init__(compute)
        self._computing = new()

    if not TYPE_CHECKING:  # Which would lose the overloads.

        def __get__(self, instance, owner=None):
            with self._computing:
                return super().__get__(instance, owner)


def _take_all() -> None:
    """It waits for a lock only while it holds no other, so no order among them can deadlock it."""
    held = _forking.held
    while busy := _take_free(held):
        _release_all()
        busy.acquire()
        held.append(busy)


def _take_free(held: list[Any]) -> Any:
    """Take locks until one is busy, and give that one."""
    for lock in _all_locks():
        if not lock.acquire(blocking=False):
            return lock
        held.append(lock)
    return None


def _all_locks() -> Iterator[Any]:
    yield _imports  # First, since an import may make more.
    yield from filter(None, (reference() for reference in _locks.copy()))


def _release_all() -> None:
    while _forking.held:
        _forking.held.pop().release()


os.register_at_fork(before=_take_all, after_in_parent=_release_all, after_in_child=_release_all)
