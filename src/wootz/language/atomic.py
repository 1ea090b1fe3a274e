"""Atomic operations on one element in global or shared memory.

Each gives the element's old value. They are relaxed: only `fence` orders them with other accesses.
"""

from __future__ import annotations

from typing import Any

from wootz.language import threads as _threads

__all__ = [
    "add",
    "and_",
    "compare_exchange",
    "exchange",
    "fence",
    "load",
    "max",
    "min",
    "or_",
    "store",
    "sub",
    "xor",
]


def add(array: Any, index: Any, value: Any) -> Any:
    """Add `value` to `array[index]`."""
    return _threads.in_cpython("atomic.add", array, index, value)


def sub(array: Any, index: Any, value: Any) -> Any:
    """Subtract `value` from `array[index]`."""
    return _threads.in_cpython("atomic.sub", array, index, value)


def min(array: Any, index: Any, value: Any) -> Any:
    """Lower `array[index]` to `value`. NaN wins."""
    return _threads.in_cpython("atomic.min", array, index, value)


def max(array: Any, index: Any, value: Any) -> Any:
    """Raise `array[index]` to `value`. NaN wins."""
    return _threads.in_cpython("atomic.max", array, index, value)


def and_(array: Any, index: Any, value: Any) -> Any:
    """Clear the bits of `array[index]` that `value` lacks."""
    return _threads.in_cpython("atomic.and_", array, index, value)


def or_(array: Any, index: Any, value: Any) -> Any:
    """Set the bits of `array[index]` that `value` has."""
    return _threads.in_cpython("atomic.or_", array, index, value)


def xor(array: Any, index: Any, value: Any) -> Any:
    """Flip the bits of `array[index]` that `value` has."""
    return _threads.in_cpython("atomic.xor", array, index, value)


def exchange(array: Any, index: Any, value: Any) -> Any:
    """Replace `array[index]`."""
    return _threads.in_cpython("atomic.exchange", array, index, value)


def compare_exchange(array: Any, index: Any, expected: Any, new: Any) -> Any:
    """Replace `array[index]` if it has the bits of `expected`."""
    return _threads.in_cpython("atomic.compare_exchange", array, index, expected, new)


def load(array: Any, index: Any) -> Any:
    """Read `array[index]`."""
    return _threads.in_cpython("atomic.load", array, index)


def store(array: Any, index: Any, value: Any) -> None:
    """Write `array[index]`."""
    _threads.in_cpython("atomic.store", array, index, value)


def fence() -> None:
    """Let no thread see this one's later accesses before its earlier ones."""
    _threads.in_cpython("atomic.fence")
