"""The product of two matrices, or of stacks of them."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

from wootz import dtypes
from wootz.array.algorithms.statistics import reduce
from wootz.array.core import Array, allocate
from wootz.dtypes import DType
from wootz.integers import ceil_power
from wootz.language import group, tile
from wootz.language.threads import Const, cdiv, index
from wootz.launch.kernel import kernel
from wootz.numpy.reducers import widened
from wootz.runtime.base import Device

_NARROW, _SHALLOW = 8, 64
_LEAST_SIDE = 16
_ENOUGH_GROUPS = 96
"""To keep a GPU busy."""
_LEAST_SHARE = 2048
"""Terms. A longer sum is shared among groups, if the result has too few tiles."""


class Tiling(NamedTuple):
    rows: int
    columns: int
    depth: int
    total: DType


def multiply_matrices(a: Array, b: Array, count: int | None) -> Array:
    """`a @ b` for arrays of one type. Each is a matrix, or a stack of `count` if that is given."""
    (rows, depth), columns = a.shape[-2:], b.shape[-1]
    shape = (rows, columns) if count is None else (count, rows, columns)
    tiling, groups, share = _plan(shape, depth, a.dtype, a.device)
    if share:
        c = allocate((groups[0], rows, columns), tiling.total, a.device, a.storage)
    else:
        c = allocate(shape, a.dtype, a.device, a.storage)
    if not groups:
        _by_elements(a, b, c, tiling.total, grid=c.size)
        return c
    flipped = _is_by_columns(a), _is_by_columns(b)
    left, right = (x.mT if flip else x for x, flip in zip((a, b), flipped, strict=True))
    _by_tiles(left, right, c, share, tiling, flipped, groups=groups)
    if not share:
        return c
    total = reduce(c, "sum", (0,), False, tiling.total)
    return total.astype(a.dtype, copy=False)


def _is_by_columns(x: Array) -> bool:
    return x.strides[-2] == x.itemsize != x.strides[-1]


@functools.lru_cache(1024)
def _plan(
    shape: tuple[int, ...], depth: int, dtype: DType, device: Device
) -> tuple[Tiling, tuple[int, ...], int | None]:
    """The tiles; the groups, or none where tiles do not suit; and any share of the steps."""
    count, rows, columns = (1, *shape)[-3:]
    total = dtypes.int32 if dtype.kind in "biu" and dtype.bits < 32 else widened(dtype)
    for *sides, step in _tiles(dtype, device):
        height, width = (
            min(side, max(ceil_power(size), _LEAST_SIDE))
            for side, size in zip(sides, (rows, columns), strict=True)
        )
        tiling = Tiling(height, width, step, total)
        groups = count, cdiv(rows, height), cdiv(columns, width)
        if math.prod(groups) >= _ENOUGH_GROUPS:
            break
    if not (depth and math.prod(shape)) or (min(rows, columns) < _NARROW and depth <= _SHALLOW):
        return tiling, (), None
    parts = min(_ENOUGH_GROUPS * 2 // math.prod(groups), depth // _LEAST_SHARE)
    if len(shape) > 2 or parts < 4:
        return tiling, groups, None
    share = cdiv(depth, parts * tiling.depth)
    return tiling, (cdiv(depth, share * tiling.depth), *groups[1:]), share


def _tiles(dtype: DType, device: Device) -> list[tuple[int, int, int]]:
    """From the largest, which is fastest where there are enough of them."""
    if device.name == "cpu":
        return [(128, 128, 128) if dtype.itemsize <= 4 else (64, 64, 128)]
    if dtype.itemsize > 4:
        return [(32, 32, 16) if dtype.kind == "c" else (64, 64, 16)]
    if getattr(device, "capability", 0) >= 90 and widened(dtype) is not dtype:
        return [(128, 256, 64), (64, 128, 64), (64, 64, 64), (64, 32, 128)]
    return [(64, 64, 32)]


def _member(stack: Any, n: Any) -> Any:
    return stack if stack.ndim == 2 else stack[n]


def _load(matrix: Any, at: Any, shape: Any, is_flipped: bool) -> Any:
    return (
        tile.load(matrix, at[::-1], shape[::-1]).T if is_flipped else tile.load(matrix, at, shape)
    )


@kernel(boundscheck=False)
def _by_tiles(a: Any, b: Any, c: Any, share: Any, tiling: Const, flipped: Const) -> None:
    """A `flipped` operand is given transposed, so that its rows are contiguous."""
    (n, i, j), (rows, columns, step, dtype) = group.index(3), tiling
    depth = a.shape[-2 if flipped[0] else -1]
    first = 0 if share is None else n * share * step
    stop = depth if share is None else min(first + share * step, depth)
    total = tile.zeros((rows, columns), dtype)
    for k in range(first, stop, step):
        left = _load(_member(a, n), (i * rows, k), (rows, step), flipped[0])
        total += left @ _load(_member(b, n), (k, j * columns), (step, columns), flipped[1])
    tile.store(_member(c, n), (i * rows, j * columns), total)


@kernel(boundscheck=False)
def _by_elements(a: Any, b: Any, c: Any, dtype: Const) -> None:
    row, j = divmod(index(), max(c.shape[-1], 1))
    n, i = divmod(row, max(c.shape[-2], 1))
    total = dtype(0)
    for k in range(a.shape[-1]):
        total += dtype(_member(a, n)[i, k]) * dtype(_member(b, n)[k, j])
    _member(c, n)[i, j] = total
