"""What a kernel does with tiles, besides NumPy's functions. `wootz.tile` is its public name."""

from __future__ import annotations

from collections.abc import Sequence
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
