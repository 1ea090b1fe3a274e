"""Tiles: blocks of numbers that a whole thread block holds as one value.

A tile's shape is known at compile time. Operations on tiles are group operations, so they need
uniform control, and the numbers that they take must be the same in every thread.

Called as `wz.tile(x, repetitions)`, this is the array API's function that repeats an array.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from wootz.dtypes import float32
from wootz.language.threads import in_cpython

__all__ = ["arange", "atomic_add", "full", "gather", "load", "ones", "scatter", "store", "zeros"]

MAX_AXES = 4
MAX_ELEMENTS = 1 << 16


def load(array: Any, offset: Any, shape: int | Sequence[int], fill: Any = 0) -> Any:
    """The elements of `array` from the index `offset` on, with `fill` for those past its edges.

    An offset never wraps. With fewer axes than `offset`, `shape` is that of the last ones.
    """
    return in_cpython("tile.load", array, offset, shape, fill)


def store(array: Any, offset: Any, tile: Any) -> None:
    """Convert `tile` to the type of `array`, and write what fits from the index `offset` on."""
    in_cpython("tile.store", array, offset, tile)


def atomic_add(array: Any, offset: Any, tile: Any) -> None:
    """As `store`, but add each element atomically."""
    in_cpython("tile.atomic_add", array, offset, tile)


def gather(array: Any, indices: Any, fill: Any = 0) -> Any:
    """The elements of `array` at `indices`, with `fill` for those past its edges.

    `indices` is a tile, or a tuple with a tile or a number for each axis. They broadcast together.
    """
    return in_cpython("tile.gather", array, indices, fill)


def scatter(array: Any, indices: Any, tile: Any) -> None:
    """Write `tile` at those `indices` that lie within `array`. Of equal indices, one wins."""
    in_cpython("tile.scatter", array, indices, tile)


def arange(n: int) -> Any:
    """The int32s from 0 to `n - 1`."""
    return in_cpython("tile.arange", n)


def full(shape: int | Sequence[int], value: Any, dtype: Any = None) -> Any:
    """`value` in every element. Without `dtype`, the tile has the type of `value`."""
    return in_cpython("tile.full", shape, value, dtype)


def zeros(shape: int | Sequence[int], dtype: Any = float32) -> Any:
    """A tile of zeros."""
    return full(shape, 0, dtype)


def ones(shape: int | Sequence[int], dtype: Any = float32) -> Any:
    """A tile of ones."""
    return full(shape, 1, dtype)


class _Callable(ModuleType):
    def __call__(self, x: Any, repetitions: Any, /) -> Any:
        from wootz.numpy.joining import tile

        return tile(x, repetitions)


sys.modules[__name__].__class__ = _Callable
