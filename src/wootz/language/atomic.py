"""Atomic operations on one element in global or shared memory.

Each gives the element's old value. They are relaxed: only `fence` orders them with other accesses.
"""

from __future__ import annotations

from wootz.language import threads as _threads
from wootz.operands import ArrayLike, Index, Operand, Result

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


def add(array: ArrayLike, index: Index, value: Operand) -> Result:
    """Add `value` to `array[index]`."""
    return _threads.in_cpython("atomic.add", array, index, value)


def sub(array: ArrayLike, index: Index, value: Operand) -> Result:
    """Subtract `value` from `array[index]`."""
    return _threads.in_cpython("atomic.sub", array, index, value)


def min(array: ArrayLike, index: Index, value: Operand) -> Result:
    """Lower `array[index]` to `value`. NaN wins."""
    return _threads.in_cpython("atomic.min", array, index, value)


def max(array: ArrayLike, index: Index, value: Operand) -> Result:
    """Raise `array[index]` to `value`. NaN wins."""
    return _threads.in_cpython("atomic.max", array, index, value)


def and_(array: ArrayLike, index: Index, value: Operand) -> Result:
    """Clear the bits of `array[index]` that `value` lacks."""
    return _threads.in_cpython("atomic.and_", array, index, value)


def or_(array: ArrayLike, index: Index, value: Operand) -> Result:
    """Set the bits of `array[index]` that `value` has."""
    return _threads.in_cpython("atomic.or_", array, index, value)


def xor(array: ArrayLike, index: Index, value: Operand) -> Result:
    """Flip the bits of `array[index]` that `value` has."""
    return _threads.in_cpython("atomic.xor", array, index, value)


def exchange(array: ArrayLike, index: Index, value: Operand) -> Result:
    """Replace `array[index]`."""
    return _threads.in_cpython("atomic.exchange", array, index, value)


def compare_exchange(array: ArrayLike, index: Index, expected: Operand, new: Operand) -> Result:
    """Replace `array[index]` if it has the bits of `expected`."""
    return _threads.in_cpython("atomic.compare_exchange", array, index, expected, new)


def load(array: ArrayLike, index: Index) -> Result:
    """Read `array[index]`."""
    return _threads.in_cpython("atomic.load", array, index)


def store(array: ArrayLike, index: Index, value: Operand) -> None:
    """Write `array[index]`."""
    _threads.in_cpython("atomic.store", array, index, value)


def fence() -> None:
    """Let no thread see this one's later accesses before its earlier ones."""
    _threads.in_cpython("atomic.fence")
