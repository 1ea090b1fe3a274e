"""Where things are: extremes, true elements, and places in a sorted array."""

from __future__ import annotations

import functools
from typing import Any

from wootz import dtypes
from wootz.array.algorithms.folding import fold
from wootz.array.algorithms.keys import exceeds, key_of
from wootz.array.algorithms.statistics import cumulative_sum, flat_unless, widened
from wootz.array.core import Array, allocate
from wootz.array.engine import layouts
from wootz.array.engine.operands import Ref, as_array, as_arrays
from wootz.array.engine.precision import held, require_supported
from wootz.array.mapping import apply, stored
from wootz.array.tiles import of_tiles_too
from wootz.dtypes import DType, int32, int64, uint32
from wootz.language import group, simd
from wootz.language.elementwise import popcount, where
from wootz.language.threads import cdiv
from wootz.launch.kernel import kernel

__all__ = ["argmax", "argmin", "argwhere", "flatnonzero", "nonzero", "searchsorted"]

_GROUP_SIZE = 128
_STEPS = 16


@of_tiles_too
def argmax(x: Any, /, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Any:
    """The index of the first greatest element, or of the first NaN; by default a flat index."""
    return stored(_extreme("argmax", as_array(x), axis, keepdims), out)


@of_tiles_too
def argmin(x: Any, /, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Any:
    """The index of the first least element, or of the first NaN; by default a flat index."""
    return stored(_extreme("argmin", as_array(x), axis, keepdims), out)


def _extreme(name: str, x: Array, axis: int | None, keepdims: bool) -> Any:
    lined = flat_unless(axis, x)
    own = layouts.read_axis(0 if axis is None else axis, lined.ndim)
    if not (length := lined.shape[own]):
        raise ValueError(f"attempt to get {name} of an empty sequence")
    f, op = _contest(name, widened(x.dtype), int32 if length < 1 << 31 else int64)
    options: Any = {"finish": _winner, "commutative": True, "numbered": True}
    found = fold(f, op, [lined], axis=own, keepdims=keepdims, **options)
    return found.reshape((1,) * x.ndim) if keepdims and lined is not x else found


@functools.cache
def _contest(name: str, dtype: DType, integer: DType) -> tuple[Any, Any]:
    def entry(j: Any, value: Any) -> Any:
        return dtype(value), integer(j)

    def better(a: Any, b: Any, in_order: bool = False) -> Any:
        (x, i), (y, j) = a, b
        if in_order and dtype.kind != "c":
            loses = ~(y <= x if name == "argmax" else y >= x) & (x == x)
        else:
            beaten = exceeds(y, x) if name == "argmax" else exceeds(x, y)
            loses = beaten | where(j < i, (x == y) | (y != y), (y != y) & (x == x))
        return where(loses, y, x), where(loses, j, i)

    return entry, better


def _winner(best: Any) -> Any:
    return int64(best[1])


def nonzero(x: Any, /) -> tuple[Array, ...]:
    """For each axis, the indices of the true elements in row-major order. It waits to count."""
    x = as_array(x)
    if not x.ndim:
        raise ValueError("a 0-d array has no indices for `nonzero` to give; use `atleast_1d`")
    return tuple(argwhere(x).T)


def flatnonzero(x: Any, /) -> Array:
    """The indices of the true elements in the flattened array."""
    return nonzero(as_array(x).reshape(-1))[0]


def argwhere(x: Any, /) -> Array:
    """A row of indices for each true element."""
    x = as_array(x)
    require_supported(x.dtype, x.device)
    flat, groups = x.reshape(-1), cdiv(x.size, _GROUP_SIZE * _STEPS)
    counts = allocate((groups * _GROUP_SIZE // simd.size,), int64, x.device)
    _count_true(flat, counts, groups=groups)
    ends = cumulative_sum(counts)
    found = allocate((x.ndim, int(ends[-1]) if groups else 0), int64, x.device, x.storage)
    if found.size:
        _list_true(flat, x.shape[1:], ends, found, groups=groups)
    return found.T


def _truths(x: Any) -> Any:
    """The index of each 32 elements that the SIMD-group takes, and a bit for each true one."""
    for step in range(_STEPS):
        first = (_own_run() * _STEPS + step) * simd.size
        yield first, simd.ballot(first + simd.lane() < len(x) and x[first + simd.lane()] != 0)


def _own_run() -> Any:
    return group.index() * (_GROUP_SIZE // simd.size) + simd.index()


@kernel(boundscheck=False, group_size=_GROUP_SIZE)
def _count_true(x: Any, counts: Any) -> None:
    count = sum(popcount(votes) for _, votes in _truths(x))
    if simd.lane() == 0:
        counts[_own_run()] = count


@kernel(boundscheck=False, group_size=_GROUP_SIZE)
def _list_true(x: Any, inner: Any, ends: Any, found: Any) -> None:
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


def _set_bit(bits: Any, rank: Any) -> Any:
    """The position of the set bit that has `rank` others below it."""
    place = uint32(0)
    for step in (16, 8, 4, 2, 1):
        below = popcount(bits & (uint32(1) << (place | step)) - 1)
        place |= where(below <= rank, uint32(step), 0)
    return place


def searchsorted(x1: Any, x2: Any, /, side: str = "left", sorter: Any = None) -> Any:
    """Where each of `x2` would go in the sorted `x1`: before its equals, or on the right after."""
    if side not in ("left", "right"):
        raise ValueError(f'`side` must be "left" or "right", not {side!r}')
    table, wanted, *order = as_arrays(x1, x2, *([] if sorter is None else [sorter]))
    if table.ndim != 1:
        raise ValueError(f"the sorted array must have one axis, but its shape is {table.shape}")
    if order:
        if not order[0].dtype.is_integer:
            raise TypeError(f"`sorter` must hold integers, not {order[0].dtype}")
        if order[0].shape != table.shape:
            raise ValueError(f"`sorter` has shape {order[0].shape}, and the array {table.shape}")
        table = table[order[0]]
    require_supported(table.dtype, table.device)
    dtype = held(dtypes.promote(table.dtype, wanted.dtype), table.device)
    is_mixed = table.dtype.is_integer and wanted.dtype.is_integer and not dtype.is_integer
    return apply(_bisection(None if is_mixed else dtype, side), [Ref(table), wanted])


@functools.cache
def _bisection(dtype: DType | None, side: str) -> Any:
    """With no `dtype`, for signed integers and uint64, which only a float would hold together."""

    def key(value: Any) -> Any:
        return value if dtype is None else key_of(dtype(value))

    def bisect(table: Any, value: Any) -> Any:
        """Every thread takes the same number of steps."""
        wanted, low, count = key(value), 0, len(table)
        while count > 0:
            half = count // 2
            found = key(table[low + half])
            low += where(found < wanted if side == "left" else found <= wanted, count - half, 0)
            count = half
        return int64(low)

    return bisect
