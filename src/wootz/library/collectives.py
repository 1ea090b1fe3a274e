"""Reductions, scans and broadcasts across threads, built from shuffles and group memory."""

from __future__ import annotations

from typing import Any

from wootz.language import group, simd
from wootz.language.elementwise import ctz, maximum, minimum, where
from wootz.language.summation import in_pairs

_ALL_LANES = 0xFFFFFFFF
_DISTANCES = (1, 2, 4, 8, 16)

_COMBINE: dict[str, Any] = {
    "add": lambda a, b: a + b,
    "mul": lambda a, b: a * b,
    "minimum": minimum,
    "maximum": maximum,
}
_IN_SIMD_GROUP = {
    "add": simd.sum,
    "minimum": simd.min,
    "maximum": simd.max,
    "and": simd.all,
    "or": simd.any,
}


def simd_reduce(value: Any, operator: str) -> Any:
    combine, active = _COMBINE[operator], simd.ballot(True)
    if active == _ALL_LANES:
        for distance in _DISTANCES:
            value = combine(value, simd.shuffle_xor(value, distance))
        return value
    total = simd.shuffle(value, ctz(active))
    while active := active & (active - 1):
        total = combine(total, simd.shuffle(value, ctz(active)))
    return total


def simd_scan(value: Any, operator: str) -> Any:
    combine, active = _COMBINE[operator], simd.ballot(True)
    if active == _ALL_LANES:
        for distance in _DISTANCES:
            below = simd.shuffle_up(value, distance)
            value = where(simd.lane() >= distance, combine(below, value), value)
        return value
    total = simd.shuffle(value, ctz(active))
    while active := active & (active - 1):
        following = simd.shuffle(value, ctz(active))
        total = where(simd.lane() >= ctz(active), combine(total, following), total)
    return total


def _simd_groups() -> Any:
    return (group.size() + simd.size - 1) // simd.size


def group_reduce(value: Any, operator: str, few: int) -> Any:
    """Every SIMD-group combines the partial results in one order, so all get the same bits.

    If there are `few`, each thread reads them all, which costs less than a SIMD-group's reduction.
    """
    reduce, count = _IN_SIMD_GROUP[operator], _simd_groups()
    partials = group.array(count, value.dtype)
    partial = reduce(value)
    if simd.lane() == 0:
        partials[simd.index()] = partial
    group.barrier()
    if operator in _COMBINE and (count <= few or group.size() % simd.size):
        return in_pairs(_COMBINE[operator], tuple(partials))
    if group.size() % simd.size:
        return (all if operator == "and" else any)(partials)
    if operator == "add":
        return reduce(partials[simd.lane()] if simd.lane() < count else -value.dtype.type(0))
    return reduce(partials[min(simd.lane(), count - 1)])


def group_scan(value: Any, operator: str) -> Any:
    totals = group.array(_simd_groups(), value.dtype)
    value = simd.cumsum(value)
    if simd.lane() == simd.size - 1:
        totals[simd.index()] = value
    group.barrier()
    before = -value.dtype.type(0)
    for earlier in range(simd.index()):
        before += totals[earlier]
    return before + value


def group_broadcast(value: Any, thread: Any) -> Any:
    slot = group.array(1, value.dtype)
    if group.thread() == thread:
        slot[0] = value
    group.barrier()
    return slot[0]
