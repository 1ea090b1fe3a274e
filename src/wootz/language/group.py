"""The group, which is CUDA's thread block and Metal's threadgroup.

Barriers and collectives need uniform control: all the group's threads reach them, or none.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import SupportsIndex, TypeVar

from wootz.language import threads as _threads
from wootz.operands import Operand, Result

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


T = TypeVar("T")

DEFAULT_SIZE = 256
"""The threads in a group where the launch does not say."""


def index(n: int = 1) -> Result:
    """The group's position among the groups: an int, or for several axes a tuple."""
    return _threads.in_cpython("group.index", n)


def thread(n: int = 1) -> Result:
    """The thread's position in its group, on `n` axes."""
    return _threads.in_cpython("group.thread", n)


def size(n: int = 1) -> Result:
    """The number of threads in a group, on `n` axes. It is a compile-time value."""
    return _threads.in_cpython("group.size", n)


def count(n: int = 1) -> Result:
    """The number of groups, on `n` axes."""
    return _threads.in_cpython("group.count", n)


def array(shape: int | Sequence[int], dtype: object) -> Result:
    """An array in shared memory, not initialised. The shape is a compile-time value."""
    return _threads.in_cpython("group.array", shape, dtype)


def barrier() -> None:
    """Wait for the whole group, and see what it wrote to shared and global memory."""
    _threads.in_cpython("group.barrier")


def sum(value: Operand) -> Result:
    """The sum over the group's threads, given to each."""
    return _threads.in_cpython("group.sum", value)


def min(value: Operand) -> Result:
    """The least value in the group, or NaN if there is one."""
    return _threads.in_cpython("group.min", value)


def max(value: Operand) -> Result:
    """The greatest value in the group, or NaN if there is one."""
    return _threads.in_cpython("group.max", value)


def cumsum(value: Operand) -> Result:
    """The sum over this thread and those before it."""
    return _threads.in_cpython("group.cumsum", value)


def any(value: Operand) -> bool:
    """Whether `value` is true in some thread of the group."""
    return _threads.in_cpython("group.any", value)


def all(value: Operand) -> bool:
    """Whether `value` is true in every thread of the group."""
    return _threads.in_cpython("group.all", value)


def broadcast(value: T, thread: SupportsIndex) -> T:
    """The `value` of one thread, which all must name alike."""
    return _threads.in_cpython("group.broadcast", value, thread)
