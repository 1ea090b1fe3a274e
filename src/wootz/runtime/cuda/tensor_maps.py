"""Tensor maps, which describe arrays to Hopper's TMA at each launch, in word code."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable, Sequence

from wootz.native.ptx import MAP_ALIGNMENT, MAP_SIZE, MAX_MAP_AXES, MAX_MAPS, TensorMap
from wootz.native.words import Foreign, int32, routine, stack, word

SPACE = (MAX_MAPS * MAP_SIZE + MAP_ALIGNMENT) // 8
"""The words in which a launch's maps are made."""

# A table has the driver's function, the number of maps, and then these words for each.
POINTER, TYPE, ITEMSIZE, SWIZZLE, RANK, COLUMNS, ROWS, SIZES = range(8)
STRIDES = SIZES + MAX_MAP_AXES
ENTRY = STRIDES + MAX_MAP_AXES
ENDLESS, FETCH_128_BYTES = 1 << 30, 2

_TYPES = {1: 0, 2: 1, 4: 2, 8: 4}
_SWIZZLES = {16: 0, 32: 1, 64: 2, 128: 3}

encode = Foreign("", "i", "wiiwwwwwiiii")


def table_of(encoder: int, maps: Sequence[TensorMap]) -> ctypes.Array[ctypes.c_int64]:
    words = [encoder, len(maps)]
    for pointer, itemsize, sizes, strides, box in maps:
        words += pointer, _TYPES[itemsize], itemsize, _SWIZZLES[box[0] * itemsize], len(strides) + 1
        words += box
        for positions in (sizes, strides):
            words += *positions, *[-1] * (MAX_MAP_AXES - len(positions))
    return (ctypes.c_int64 * len(words))(*words)


@routine
def describe(table: int, parameters: int, space: int, places: int) -> int:
    """Make the maps in `space`, and put their addresses in `places`. Gives the driver's status."""
    sizes, strides = stack(MAX_MAP_AXES), stack(MAX_MAP_AXES)
    box, ones = stack(MAX_MAP_AXES), stack(MAX_MAP_AXES)
    for n in range(word[table, 1]):
        entry = table + 16 + 8 * ENTRY * n
        for axis in range(word[entry, RANK]):
            size, stride = word[entry, SIZES + axis], word[entry, STRIDES + axis]
            word[sizes, axis] = word[parameters, size] if size >= 0 else ENDLESS
            word[strides, axis] = word[parameters, max(stride, 0)] * word[entry, ITEMSIZE]
            int32[box, axis] = word[entry, COLUMNS + axis] if axis < 2 else 1
            int32[ones, axis] = 1
        word[places, n] = (space + MAP_ALIGNMENT - 1 & -MAP_ALIGNMENT) + MAP_SIZE * n
        status = encode(
            word[table],
            word[places, n],
            word[entry, TYPE],
            word[entry, RANK],
            word[parameters, word[entry, POINTER]],
            sizes,
            strides,
            box,
            ones,
            0,
            word[entry, SWIZZLE],
            FETCH_128_BYTES,
            0,
        )
        if status:
            return status
    return 0


@functools.cache
def describer() -> Callable[[int, int, int, int], int]:
    """`describe`, for Python to call."""
    from wootz.native import translate

    code = translate.load(sys.modules[__name__])
    function = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)(code["describe"])
    vars(function)["code"] = code
    return function
