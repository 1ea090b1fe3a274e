"""The product of two matrices, or of stacks of them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from wootz import dtypes
from wootz.array import layouts
from wootz.array.algorithms.statistics import reduce
from wootz.array.core import Array, Template, allocate
from wootz.dtypes import DType
from wootz.integers import ceil_power, round_up
from wootz.language import group, tile
from wootz.language.threads import Const, cdiv, index
from wootz.launch.kernel import kernel
from wootz.launch.specialise import target_of
from wootz.numpy.dispatch import Shape
from wootz.numpy.reducers import widened
from wootz.operands import Tensor
from wootz.runtime.base import Device
from wootz.runtime.view import Strided

_NARROW, _SHALLOW = 8, 64
_LEAST_SIDE = 16
_THIN_TILE = 4096
_ENOUGH_GROUPS = 96
"""To keep a GPU busy."""
_WORTH_A_CORE = 1 << 17
"""Multiply-adds."""
_FEW_TILES = 8
"""Along an axis that has more, a last one that is nearly empty costs little."""
_LEAST_SHARE = 2048
"""Terms. A longer sum is shared among groups, if the result has too few tiles."""


class Tiling(NamedTuple):
    rows: int
    columns: int
    depth: int
    total: DType


Multiply: TypeAlias = Callable[[Array, Array], Array]


def multiplier(a: Array, b: Array, shape: Shape) -> Multiply | None:
    """What gives `a @ b`, of this `shape`, for arrays of their forms and of one type. It is `None`
    if their stacks must first be copied.
    """
    dtype, device, (*batch, rows, columns) = a.dtype, a.device, _as_matrices(a, b, shape)
    a, b = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    wide = [layouts.broadcast(x._layout, (*batch, *x.shape[-2:])).strides for x in (a, b)]
    sizes, steps = layouts.collapsed(batch, [strides[:-2] for strides in wide])
    (*_, down, across), depth = wide[0], a.shape[-1]
    if sizes and not any(steps[1]) and steps[0] == (rows * down,):  # It is one tall matrix.
        rows, sizes, steps = rows * sizes[0], (), [(), ()]
    if len(sizes) > (2 if dtype.itemsize >= 4 else 1):
        return None
    stacked = (math.prod(sizes), rows, columns) if sizes else (rows, columns)
    matrices = ((rows, depth), (down, across)), ((depth, columns), wide[1][-2:])
    by_columns = tuple(own[0] == dtype.itemsize != own[1] for _, own in matrices)
    tiling, groups, share = _plan(stacked, depth, dtype, device, by_columns)
    flipped = by_columns if groups else (False, False)

    def seen(k: int) -> Callable[[Array], Strided]:
        sides, strides = (own[::-1] if flipped[k] else own for own in matrices[k])
        outer = (sizes, steps[k]) if any(steps[k]) else ((), ())
        return Template(device, dtype, outer[0] + sides, outer[1] + strides).over

    left, right, result = seen(0), seen(1), Template.packed(device, dtype, shape, a.storage)
    target = Template.packed(device, dtype, stacked, a.storage).over

    def by_elements(a: Array, b: Array) -> Array:
        c = result.new()
        _by_elements(left(a), right(b), target(c), tiling.total, grid=c.size)
        return c

    def by_tiles(a: Array, b: Array) -> Array:
        c = result.new()
        _by_tiles(left(a), right(b), target(c), None, tiling, flipped, groups=groups)
        return c

    def by_shares(a: Array, b: Array) -> Array:
        parts = allocate((groups[0], rows, columns), tiling.total, device, a.storage)
        _by_tiles(left(a), right(b), parts, share, tiling, flipped, groups=groups)
        total = reduce(parts, "sum", (0,), False, tiling.total).astype(dtype, copy=False)
        return total if total._shape == shape else total.reshape(shape)

    return by_shares if share else by_tiles if groups else by_elements


def _as_matrices(a: Array, b: Array, shape: Shape) -> Shape:
    """The `shape` of `a @ b`, had a vector been a row or a column."""
    shape = (*shape, 1) if b.ndim == 1 else shape
    return (*shape[:-1], 1, shape[-1]) if a.ndim == 1 else shape


def suits_thin_tiles(a: Array, b: Array, shape: Shape, dtype: DType) -> bool:
    """Whether `a @ b` is of a matrix and a vector, and faster by tiles than as a reduction."""
    fewer, more = sorted(_as_matrices(a, b, shape)[-2:])
    is_large = fewer == 1 and more >= _LEAST_SIDE and a.shape[-1] > _SHALLOW
    return is_large and a.dtype is b.dtype is dtype and _is_thin(1, dtype, a.device)


def _is_thin(vectors: int, dtype: DType, device: Device) -> bool:
    return (
        dtype.kind == "f" and dtype.bits <= 32 and 0 < vectors <= target_of(device).for_tiles.thin
    )


@functools.lru_cache(1024)
def _plan(
    shape: tuple[int, ...], depth: int, dtype: DType, device: Device, by_columns: tuple[bool, ...]
) -> tuple[Tiling, tuple[int, ...], int | None]:
    """The tiles; the groups, or none where tiles do not suit; and any share of the steps."""
    count, rows, columns = (1, *shape)[-3:]
    total = dtypes.int32 if dtype.kind in "biu" and dtype.bits < 32 else widened(dtype)
    is_cpu, work = device.name == "cpu", math.prod(shape) * depth
    enough = (
        min(getattr(device, "threads", 1), cdiv(work, _WORTH_A_CORE)) if is_cpu else _ENOUGH_GROUPS
    )
    for *sides, step in _tiles(dtype, device):
        height, width = map(_even if is_cpu else _fitted, sides, (rows, columns))
        tiling = Tiling(height, width, _even(step, depth) if is_cpu else step, total)
        if _is_thin(min(rows, columns), dtype, device):
            tiling = _thin_tiling(rows, columns, depth, by_columns)
        groups = count, cdiv(rows, tiling.rows), cdiv(columns, tiling.columns)
        parts = min(_ENOUGH_GROUPS * 2 // max(math.prod(groups), 1), depth // _LEAST_SHARE)
        parts = parts if len(shape) == 2 and parts >= 4 else 1
        if math.prod(groups) * parts >= enough:
            break
    if not work or (min(rows, columns) < _NARROW and depth <= _SHALLOW):
        return tiling, (), None
    if parts == 1:
        return tiling, groups, None
    share = cdiv(depth, parts * tiling.depth)
    return tiling, (cdiv(depth, share * tiling.depth), *groups[1:]), share


def _thin_tiling(rows: int, columns: int, depth: int, by_columns: tuple[bool, ...]) -> Tiling:
    """The wide operand's tile is long in the way that its elements lie."""
    is_left = rows >= columns
    step = min(ceil_power(max(depth, _SHALLOW)), 64 if by_columns[not is_left] == is_left else 256)
    side = _THIN_TILE // step
    return Tiling(*((side, columns) if is_left else (rows, side)), step, dtypes.float32)


def _fitted(side: int, size: int) -> int:
    return min(side, max(ceil_power(size), _LEAST_SIDE))


def _even(side: int, size: int) -> int:
    """Up to `side`, and such that the last tile along `size` is nearly full."""
    if size > _FEW_TILES * side:
        return side
    return round_up(cdiv(max(size, 1), cdiv(max(size, 1), side)), _LEAST_SIDE)


def _tiles(dtype: DType, device: Device) -> list[tuple[int, int, int]]:
    """From the largest, which is fastest where there are enough of them."""
    if device.name == "cpu":
        large = [(128, 128, 128), (64, 128, 128)] if dtype.itemsize <= 4 else []
        return [*large, (64, 64, 128), (32, 64, 128)]
    if dtype.itemsize > 4:
        return [(32, 32, 16) if dtype.kind == "c" else (64, 64, 16)]
    if getattr(device, "capability", 0) >= 90 and widened(dtype) is not dtype:
        return [(128, 256, 64), (64, 128, 64), (64, 64, 64), (64, 32, 128)]
    if device.is_cuda and dtype is dtypes.float32:
        return [(64, 64, 32), (32, 32, 32), (16, 32, 64)]
    return [(64, 64, 32)]


def _member(stack: Tensor, n: int) -> Tensor:
    if stack.ndim == 4:
        return stack[divmod(n, max(stack.shape[1], 1))]
    return stack if stack.ndim == 2 else stack[n]


def _load(matrix: Tensor, at: Shape, shape: Shape, is_flipped: bool) -> Tensor:
    return (
        tile.load(matrix, at[::-1], shape[::-1]).T if is_flipped else tile.load(matrix, at, shape)
    )


@kernel(boundscheck=False)
def _by_tiles(
    a: Tensor, b: Tensor, c: Tensor, share: int | None, tiling: Const, flipped: Const
) -> None:
    """A `flipped` operand is given transposed, so that its rows are contiguous."""
    (n, i, j), (rows, columns, step, dtype) = group.index(3), tiling
    depth = a.shape[-2 if flipped[0] else -1]
    first = 0 if share is None else n * share * step
    stop = depth if share is None else min(first + share * step, depth)
    total = tile.zeros((rows, columns), dtype)
    own_a, own_b = _member(a, n), _member(b, n)
    for k in range(first, stop, step):
        left = _load(own_a, (i * rows, k), (rows, step), flipped[0])
        total += left @ _load(own_b, (k, j * columns), (step, columns), flipped[1])
    tile.store(_member(c, n), (i * rows, j * columns), total)


@kernel(boundscheck=False)
def _by_elements(a: Tensor, b: Tensor, c: Tensor, dtype: Const) -> None:
    row, j = divmod(index(), max(c.shape[-1], 1))
    n, i = divmod(row, max(c.shape[-2], 1))
    total = dtype(0)
    for k in range(a.shape[-1]):
        total += dtype(_member(a, n)[i, k]) * dtype(_member(b, n)[k, j])
    _member(c, n)[i, j] = total
