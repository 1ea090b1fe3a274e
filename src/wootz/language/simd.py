"""The warp, or SIMD-group: 32 consecutive threads of a group, on every device.

These functions act on the lanes that reach them together, under any control.
"""

from __future__ import annotations

from typing import SupportsIndex, TypeVar

from wootz.language import threads as _threads
from wootz.operands import Operand, Result

__all__ = [
    "all",
    "any",
    "ballot",
    "barrier",
    "cumsum",
    "index",
    "lane",
    "max",
    "min",
    "prod",
    "shuffle",
    "shuffle_down",
    "shuffle_up",
    "shuffle_xor",
    "size",
    "sum",
]

T = TypeVar("T")

size = 32


def lane() -> int:
    """The thread's place in its warp: its flat number in its group, modulo 32."""
    return _threads.in_cpython("simd.lane")


def index() -> int:
    """The warp's place in its group: the thread's flat number, divided by 32."""
    return _threads.in_cpython("simd.index")


def shuffle(value: T, lane: SupportsIndex) -> T:
    """The `value` of an active lane, whose number is taken modulo 32."""
    return _threads.in_cpython("simd.shuffle", value, lane)


def shuffle_up(value: T, delta: SupportsIndex) -> T:
    """The `value` of the lane `delta` below. A lane with none there keeps its own."""
    return _threads.in_cpython("simd.shuffle_up", value, delta)


def shuffle_down(value: T, delta: SupportsIndex) -> T:
    """The `value` of the lane `delta` above. A lane with none there keeps its own."""
    return _threads.in_cpython("simd.shuffle_down", value, delta)


def shuffle_xor(value: T, mask: SupportsIndex) -> T:
    """The `value` of the lane whose number differs in the bits of `mask`."""
    return _threads.in_cpython("simd.shuffle_xor", value, mask)


def sum(value: Operand) -> Result:
    """The sum over the active lanes, given to each."""
    return _threads.in_cpython("simd.sum", value)


def prod(value: Operand) -> Result:
    """The product over the active lanes."""
    return _threads.in_cpython("simd.prod", value)


def min(value: Operand) -> Result:
    """The least value in the active lanes, or NaN if there is one."""
    return _threads.in_cpython("simd.min", value)


def max(value: Operand) -> Result:
    """The greatest value in the active lanes, or NaN if there is one."""
    return _threads.in_cpython("simd.max", value)


def cumsum(value: Operand) -> Result:
    """The sum over this lane and the active ones below it."""
    return _threads.in_cpython("simd.cumsum", value)


def any(value: Operand) -> bool:
    """Whether `value` is true in some active lane."""
    return _threads.in_cpython("simd.any", value)


def all(value: Operand) -> bool:
    """Whether `value` is true in every active lane."""
    return _threads.in_cpython("simd.all", value)


def ballot(value: Operand) -> Result:
    """A uint32 with bit k set if lane k is active and its `value` is true."""
    return _threads.in_cpython("simd.ballot", value)


def barrier() -> None:
    """Wait for the active lanes, and see what they wrote."""
    _threads.in_cpython("simd.barrier")
