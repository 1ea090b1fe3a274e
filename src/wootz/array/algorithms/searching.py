"""Where things are: extremes, true elements, and places in a sorted array."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

from wootz import dtypes
from wootz.array.algorithms.keys import key_of
from wootz.array.algorithms.reduction import map_reduce
from wootz.array.core import Array, allocate
from wootz.array.engine.operands import Ref, as_array
from wootz.array.mapping import apply
from wootz.dtypes import DType, int32, int64, uint32
from wootz.language import group, simd
from wootz.language.elementwise import popcount, where
from wootz.language.threads import cdiv
from wootz.language.tracing import primitive
from wootz.launch.kernel import kernel
from wootz.numpy.dispatch import Shape
from wootz.numpy.reducers import exceeds, widened
from wootz.numpy.reductions import cumulative_sum
from wootz.numpy.shapes import flat_unless
from wootz.operands import Number, Result, ScalarFunction, Tensor
from wootz.places import moved_from

Ranked = tuple[Number, Number]
"""A value and its index."""

_GROUP_SIZE = 128
_STEPS = 16


@primitive
def first_extreme(x: Array, name: str, axes: Shape, keepdims: bool) -> Array:
    """One pass, which carries each value with its index."""
    lined, own = flat_unless(axes[0] if len(axes) == 1 else None, x)
    length = lined.shape[own]
    f, op = _arg_reducer(name, widened(x.dtype), int32 if length < 1 << 31 else int64)
    options: dict[str, Any] = {"finish": _winner, "commutative": True, "numbered": True}
    found = map_reduce(f, op, [lined], axis=own, keepdims=keepdims, **options)
    return found.reshape((1,) * x.ndim) if keepdims and lined is not x else found


@functools.cache
def _arg_reducer(name: str, dtype: DType, integer: DType) -> tuple[ScalarFunction, ScalarFunction]:
    def entry(j: int, value: object) -> Ranked:
        return dtype(value), integer(j)

    def better(a: Ranked, b: Ranked, in_order: bool = False) -> Ranked:
        (x, i), (y, j) = a, b
        if in_order and dtype.kind != "c":
            loses = ~(y <= x if name == "max" else y >= x) & (x == x)
        else:
            beaten = exceeds(y, x) if name == "max" else exceeds(x, y)
            loses = beaten | where(j < i, (x == y) | (y != y), (y != y) & (x == x))
        return where(loses, y, x), where(loses, j, i)

    return entry, better


def _winner(best: Ranked) -> Number:
    return int64(best[1])


@primitive
def true_places(x: object, /) -> Array:
    """`argwhere`, by ballots."""
    x = as_array(x)
    flat, groups = x.reshape(-1), cdiv(x.size, _GROUP_SIZE * _STEPS)
    counts = allocate((groups * _GROUP_SIZE // simd.size,), int64, x.device)
    _count_true(flat, counts, groups=groups)
    ends = cumulative_sum(counts)
    found = allocate((x.ndim, int(ends[-1]) if groups else 0), int64, x.device, x.storage)
    if found.size:
        _list_true(flat, x.shape[1:], ends, found, groups=groups)
    return found.T


def _truths(x: Tensor) -> Iterator[tuple[int, Result]]:
    """The index of each 32 elements that the SIMD-group takes, and a bit for each true one."""
    for step in range(_STEPS):
        first = (_own_run() * _STEPS + step) * simd.size
        yield first, simd.ballot(first + simd.lane() < len(x) and x[first + simd.lane()] != 0)


def _own_run() -> int:
    return group.index() * (_GROUP_SIZE // simd.size) + simd.index()


@kernel(boundscheck=False, group_size=_GROUP_SIZE)
def _count_true(x: Tensor, counts: Tensor) -> None:
    count = sum(popcount(votes) for _, votes in _truths(x))
    if simd.lane() == 0:
        counts[_own_run()] = count


@kernel(boundscheck=False, group_size=_GROUP_SIZE)
def _list_true(x: Tensor, inner: Shape, ends: Tensor, found: Tensor) -> None:
    """Each lane fetches the true element of its own rank, so that the stores are consecutive."""
    run, lane = _own_run(), simd.lane()
    start = ends[run - 1] if run else 0
    for first, votes in _truths(x):
        if lane < popcount(votes):
            at = first + int(_set_bit(votes, uint32(lane)))
            for axis in tuple(range(len(inner), 0, -1)):
                at, found[axis, start + lane] = divmod(at, max(inner[axis - 1], 1))
            found[0, start + lane] = at
        start += popcount(votes)


def _set_bit(bits: Number, rank: Number) -> Number:
    """The position of the set bit that has `rank` others below it."""
    place = uint32(0)
    for step in (16, 8, 4, 2, 1):
        below = popcount(bits & (uint32(1) << (place | step)) - 1)
        place |= where(below <= rank, uint32(step), 0)
    return place


@primitive
def bisect(table: Array, wanted: Array, side: str) -> object:
    dtype = dtypes.promote(table.dtype, wanted.dtype)
    is_mixed = table.dtype.is_integer and wanted.dtype.is_integer and not dtype.is_integer
    return apply(_bisection(None if is_mixed else dtype, side), [Ref(table), wanted])


@functools.cache
def _bisection(dtype: DType | None, side: str) -> ScalarFunction:
    """With no `dtype`, for signed integers and uint64, which only a float would hold together."""

    def key(value: Number) -> Any:
        return value if dtype is None else key_of(dtype(value))

    def bisect(table: Tensor, value: Number) -> Number:
        """Every thread takes the same number of steps."""
        wanted, low, count = key(value), 0, len(table)
        while count > 0:
            half = count // 2
            found = key(table[low + half])
            low += where(found < wanted if side == "left" else found <= wanted, count - half, 0)
            count = half
        return int64(low)

    return bisect


__getattr__ = moved_from(__name__)
