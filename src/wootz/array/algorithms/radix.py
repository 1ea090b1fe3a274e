"""Stable sorts of the rows of a matrix.

Long rows take a radix sort, a byte at a time from the least significant (Merrill and Grimshaw,
"High Performance and Scalable Radix Sorting", 2011). Each pass counts the digits in every tile,
sums the counts, and moves the tiles. No group waits for another.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from wootz.array.algorithms.keys import key_of, word_bits
from wootz.array.algorithms.lines import kind_of
from wootz.array.core import Array, allocate
from wootz.dtypes import DType, int32, int64, uint32
from wootz.language import atomic, group, simd
from wootz.language.elementwise import popcount, where
from wootz.language.threads import Const, cdiv, index
from wootz.language.tracing import primitive
from wootz.launch.kernel import kernel
from wootz.numpy.reductions import cumulative_sum
from wootz.operands import Number, Result, Tensor

_BITS = 8
_DIGITS = 1 << _BITS
"""Also the threads in a group, so that each has a digit to look after."""

_SHORT_ROW = {"cpu": 48, "gpu": 128}
"""Up to this length it is quicker to compare each element with every other."""
_TILE_OF_ONE_THREAD = 1 << 16
_MOST_EACH = 16
_STAGED_BYTES = 20 * 1024
"""What Metal's group memory has left beside the counts."""


@primitive
def sort(x: Array, descending: bool, with_order: bool) -> tuple[Array, Array | None]:
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    values, order = _sort_rows(rows, descending, with_order=with_order)
    return values.reshape(x.shape), None if order is None else order.reshape(x.shape)


def _sort_rows(x: Array, descending: bool, *, with_order: bool) -> tuple[Array, Array | None]:
    """The sorted rows, and if it is wanted the column from which each element came."""
    (rows, length), device = x.shape, x.device

    def fresh(dtype: DType) -> Array:
        return allocate(x.shape, dtype, device, x.storage)

    if length <= _SHORT_ROW[kind_of(device)] or not rows:
        values, order = fresh(x.dtype), fresh(int64) if with_order else None
        _place_by_rank(x, values, order, descending, grid=x.shape)
        return values, order

    integer = int32 if length < 1 << 30 else int64
    if kind_of(device) == "cpu":
        count, move, tile = _count_alone, _move_alone, _TILE_OF_ONE_THREAD
    else:
        count, move, tile = _count, _move, _DIGITS * (4 if length <= 4 * _DIGITS else _MOST_EACH)
        while tile * (x.itemsize + with_order * integer.itemsize) > _STAGED_BYTES:
            tile //= 2
    groups = rows, cdiv(length, tile)
    words = list(enumerate(word_bits(x.dtype)))
    passes = [(word, shift) for word, bits in reversed(words) for shift in range(0, bits, _BITS)]
    order = ends = None
    for word, shift in passes:
        if groups[1] > 1:
            counts = allocate((rows, _DIGITS, groups[1]), integer, device)
            count(x, counts, shift, descending, word, tile, groups=groups)
            ends = cumulative_sum(counts.reshape(rows, -1), axis=1, dtype=integer)
        is_last = (word, shift) == passes[-1]
        moved = fresh(x.dtype), fresh(int64 if is_last else integer) if with_order else None
        move((x, order), moved, ends, shift, descending, word, tile, groups=groups)
        x, order = moved
    return x, order


@kernel(boundscheck=False)
def _place_by_rank(x: Tensor, values: Tensor, order: Tensor | None, descending: bool) -> None:
    row, i = index(2)
    own, rank = key_of(x[row, i], descending), int32(0)
    for j in range(x.shape[1]):
        other = key_of(x[row, j], descending)
        rank += where(j < i, other <= own, other < own)
    values[row, uint32(rank)] = x[row, i]
    if order is not None:
        order[row, uint32(rank)] = i


def _digit(value: Number, shift: int, descending: int, word: int) -> Result:
    key = key_of(value, descending)[word]
    return uint32(key >> (key.dtype(shift) & key.dtype.bits - 1)) & _DIGITS - 1


# On the CPU, lanes would only get in each other's way, so a tile has one thread.


def _counted(row: Tensor, steps: range, *choice: int) -> Result:
    found = group.array(_DIGITS, int64)
    found[:] = 0
    for i in steps:
        found[_digit(row[i], *choice)] += 1
    return found


@kernel(boundscheck=False, group_size=1)
def _count_alone(
    x: Tensor, counts: Tensor, shift: int, descending: bool, word: Const, size: Const
) -> None:
    row, tile = group.index(2)
    steps = range(tile * size, min(tile * size + size, x.shape[1]))
    counts[row, :, tile] = _counted(x[row], steps, shift, descending, word)


@kernel(boundscheck=False, group_size=1)
def _move_alone(
    old: tuple[Tensor, Tensor | None],
    new: tuple[Tensor, Tensor | None],
    ends: Tensor | None,
    shift: int,
    descending: bool,
    word: Const,
    size: Const,
) -> None:
    (row, tile), (x, order), (new_x, new_order) = group.index(2), old, new
    steps = range(tile * size, min(tile * size + size, x.shape[1]))
    if ends is None:
        places, start = _counted(x[row], steps, shift, descending, word), 0
        for digit in range(_DIGITS):
            places[digit], start = start, start + places[digit]
    else:
        places = group.array(_DIGITS, int64)
        for digit in range(_DIGITS):
            at = digit * group.count(2)[1] + tile
            places[digit] = ends[row, at - 1] if at else 0
    for i in steps:
        value = x[row, i]
        digit = _digit(value, shift, descending, word)
        at = places[digit] & (1 << 62) - 1  # Which shows that it does not count from the end.
        places[digit], new_x[row, at] = at + 1, value
        if new_order is not None:
            new_order[row, at] = i if order is None else order[row, i]


# On a GPU, a tile has a group.


def _own_places(each: int) -> list[int]:
    """A SIMD-group takes a run of its tile, 32 elements at a time."""
    first = (group.index(2)[1] * _DIGITS + simd.index() * simd.size) * each + simd.lane()
    return [first + k * simd.size for k in range(each)]


def _read(row: Tensor, places: Sequence[int]) -> Sequence[Number]:
    return [row[at] if at < len(row) else row.dtype(0) for at in places]


def _digits(
    values: Sequence[Number], places: Sequence[int], length: int, *choice: int
) -> Sequence[Number]:
    """What lies past the end of the row has the last digit, and so stays there."""
    pairs = zip(values, places, strict=True)
    return [where(at < length, _digit(value, *choice), _DIGITS - 1) for value, at in pairs]


@kernel(boundscheck=False, group_size=_DIGITS)
def _count(
    x: Tensor, counts: Tensor, shift: int, descending: bool, word: Const, size: Const
) -> None:
    (row, tile), own = group.index(2), group.thread()
    places, found = _own_places(size // _DIGITS), group.array(_DIGITS, int32)
    values = _read(x[row], places)
    found[own] = 0
    group.barrier()
    for digit in _digits(values, places, x.shape[1], shift, descending, word):
        atomic.add(found, digit, 1)
    group.barrier()
    counts[row, own, tile] = found[own]


def _rank_in_run(counts: Tensor, digit: Number) -> Number:
    """How many of the SIMD-group's earlier elements have this digit. `counts` is kept up."""
    others = uint32(0)
    for bit in tuple(range(_BITS)):
        is_set = digit & 1 << bit != 0
        others |= simd.ballot(is_set) ^ where(is_set, uint32(-1), 0)
    up_to_own = popcount(~others << simd.size - 1 - simd.lane())
    rank = counts[digit] + up_to_own
    simd.barrier()
    if ~others >> simd.lane() == 1:
        counts[digit] = rank
    simd.barrier()
    return rank - 1


@kernel(boundscheck=False, group_size=_DIGITS)
def _move(
    old: tuple[Tensor, Tensor | None],
    new: tuple[Tensor, Tensor | None],
    ends: Tensor | None,
    shift: int,
    descending: bool,
    word: Const,
    size: Const,
) -> None:
    """Sort a tile in group memory, so that it leaves in runs of consecutive elements."""
    (row, tile), own, length = group.index(2), group.thread(), old[0].shape[1]
    (x, order), (new_x, new_order), each = old, new, size // _DIGITS
    runs, places = tuple(range(_DIGITS // simd.size)), _own_places(each)
    values = _read(x[row], places)
    digits = _digits(values, places, length, shift, descending, word)
    if ends is not None:
        end = ends[row, own * group.count(2)[1] + tile]

    counts = group.array((len(runs), _DIGITS), uint32)
    for run in runs:
        counts[run, own] = 0
    group.barrier()
    ranks = [_rank_in_run(counts[simd.index()], digit) for digit in digits]
    group.barrier()

    found = [counts[run, own] for run in runs]
    start = end_in_tile = group.cumsum(sum(found))
    for run in runs[::-1]:
        start -= found[run]
        counts[run, own] = start
    if ends is not None:
        distances = group.array(_DIGITS, ends.dtype)
        distances[own] = end - int32(end_in_tile)
    group.barrier()

    staged = group.array(size, x.dtype)
    if new_order is not None:
        origins = places if order is None else _read(order[row], places)
        staged_order = group.array(size, int32 if ends is None else ends.dtype)
    for k in tuple(range(each)):
        slot = counts[simd.index(), digits[k]] + ranks[k]
        staged[slot] = values[k]
        if new_order is not None:
            staged_order[slot] = origins[k]
    group.barrier()

    for slot in [own + k * _DIGITS for k in range(each)]:
        if tile * size + slot < length:
            at: int = slot
            value = staged[slot]
            if ends is not None:
                at = max(slot + distances[_digit(value, shift, descending, word)], 0)
            new_x[row, at] = value
            if new_order is not None:
                new_order[row, at] = staged_order[slot]
