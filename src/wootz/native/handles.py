"""Keeps calls into llvmlite, and the ends of its objects, safe from Ctrl-C and the collector.

llvmlite takes its lock in Python, so an interrupt can leave it held and every other thread waiting
for ever. Its destructors take that lock too, wherever they happen to run, and in a cycle they run
in any order, though a context must outlast its module. So every call is made in a `guarded`
or `concurrent` function, and an object that outlives one is closed only at the start of a later
`guarded` one.

LLVM itself needs no lock between threads that share neither a context nor a target machine. The
two calls that take nearly all of its time are therefore made `unlocked`.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import llvmlite.binding as binding

from wootz.native import locks
from wootz.native.interrupts import uninterrupted

P = ParamSpec("P")
T = TypeVar("T")

_lock = locks.adopt(binding.ffi.lib._lock._lock)
_working = locks.Shared()
_closers: dict[weakref.ref[object], list[Callable[[], None]]] = {}
_dropped: list[weakref.ref[object]] = []


def guarded(function: Callable[P, T]) -> Callable[P, T]:
    """`function`, run by one thread at a time and with Ctrl-C held back."""

    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        with _lock, uninterrupted():
            while _dropped:
                for close in reversed(_closers.pop(_dropped.pop())):
                    close()
            return function(*arguments, **keywords)

    return call


def concurrent(function: Callable[P, T]) -> Callable[P, T]:
    """`function`, run with Ctrl-C and forks held back, by any number of threads at once."""

    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        with _working.own(), uninterrupted():
            return function(*arguments, **keywords)

    return call


def unlocked(name: str) -> Callable[..., Any]:
    """A routine of llvmlite's library, without the lock. It releases the GIL."""
    routine: Callable[..., Any] = getattr(binding.ffi.lib, name)._cfn
    return routine


def close_after(owner: object, close: Callable[[], None]) -> None:
    """Call `close` once `owner` has gone, and before those that it was given earlier."""
    _closers.setdefault(weakref.ref(owner, _dropped.append), []).append(close)
