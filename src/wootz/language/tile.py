"""What a kernel does with tiles, besides NumPy's functions. `wootz.tile` is its public name."""

from __future__ import annotations

from collections.abc import Sequence

from wootz.dtypes import float32
from wootz.language.threads import in_cpython
from wootz.operands import ArrayLike, Index, Operand, Result

__all__ = ["arange", "atomic_add", "full", "gather", "load", "ones", "scatter", "store", "zeros"]

MAX_AXES = 4
MAX_ELEMENTS = 1 << 16


def load(array: ArrayLike, offset: Index, shape: int | Sequence[int], fill: Operand = 0) -> Result:
    """The elements of `array` from the index `offset` on, with `fill` for those past its edges.

    An offset never wraps. With fewer axes than `offset`, `shape` is that of the last ones.
    """
    return in_cpython("tile.load", array, offset, shape, fill)


def store(array: ArrayLike, offset: Index, tile: ArrayLike) -> None:
    """Convert `tile` to the type of `array`, and write what fits from the index `offset` on."""
    in_cpython("tile.store", array, offset, tile)


def atomic_add(array: ArrayLike, offset: Index, tile: ArrayLike) -> None:
    """As `store`, but add each element atomically."""
    in_cpython("tile.atomic_add", array, offset, tile)


def gather(array: ArrayLike, indices: ArrayLike, fill: Operand = 0) -> Result:
    """The elements of `array` at `indices`, with `fill` for those past its edges.

    `indices` is a tile, or a tuple with a tile or a number for each axis. They broadcast together.
    """
    return in_cpython("tile.gather", array, indices, fill)


def scatter(array: ArrayLike, indices: ArrayLike, tile: ArrayLike) -> None:
    """Write `tile` at those `indices` that lie within `array`. Of equal indices, one wins."""
    in_cpython("tile.scatter", array, indices, tile)


def arange(n: int) -> Result:
    """The int32s from 0 to `n - 1`."""
    return in_cpython("tile.arange", n)


def full(shape: int | Sequence[int], value: Operand, dtype: object = None) -> Result:
    """`value` in every element. Without `dtype`, the tile has the type of `value`."""
    return in_cpython("tile.full", shape, value, dtype)


def zeros(shape: int | Sequence[int], dtype: object = float32) -> Result:
    """A tile of zeros."""
    return full(shape, 0, dtype)


def ones(shape: int | Sequence[int], dtype: object = float32) -> Result:
    """A tile of ones."""
    return full(shape, 1, dtype)
