"""The group, which is CUDA's thread block and Metal's threadgroup.

Barriers and collectives need uniform control: all the group's threads reach them, or none.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from wootz.language import threads as _threads

__all__ = [
    "all",
    "any",
    "array",
    "barrier",
    "broadcast",
    "count",
    "cumsum",
    "index",
    "max",
    "min",
    "size",
    "sum",
    "thread",
]


DEFAULT_SIZE = 256
"""The threads in a group where the launch does not say."""


def index(n: int = 1) -> Any:
    """The group's position among the groups: an int, or for several axes a tuple."""
    return _threads.in_cpython("group.index", n)


def thread(n: int = 1) -> Any:
    """The thread's position in its group, on `n` axes."""
    return _threads.in_cpython("group.thread", n)


def size(n: int = 1) -> Any:
    """The number of threads in a group, on `n` axes. It is a compile-time value."""
    return _threads.in_cpython("group.size", n)


def count(n: int = 1) -> Any:
    """The number of groups, on `n` axes."""
    return _threads.in_cpython("group.count", n)


def array(shape: int | Sequence[int], dtype: Any) -> Any:
    """An array in shared memory, not initialised. The shape is a compile-time value."""
    return _threads.in_cpython("group.array", shape, dtype)


def barrier() -> None:
    """Wait for the whole group, and see what it wrote to shared and global memory."""
    _threads.in_cpython("group.barrier")


def sum(value: Any) -> Any:
    """The sum over the group's threads, given to each."""
    return _threads.in_cpython("group.sum", value)


def min(value: Any) -> Any:
    """The least value in the group, or NaN if there is one."""
    return _threads.in_cpython("group.min", value)


def max(value: Any) -> Any:
    """The greatest value in the group, or NaN if there is one."""
    return _threads.in_cpython("group.max", value)


def cumsum(value: Any) -> Any:
    """The sum over this thread and those before it."""
    return _threads.in_cpython("group.cumsum", value)


def any(value: Any) -> Any:
    """Whether `value` is true in some thread of the group."""
    return _threads.in_cpython("group.any", value)


def all(value: Any) -> Any:
    """Whether `value` is true in every thread of the group."""
    return _threads.in_cpython("group.all", value)


def broadcast(value: Any, thread: Any) -> Any:
    """The `value` of one thread, which all must name alike."""
    return _threads.in_cpython("group.broadcast", value, thread)
