"""Reductions, scans and products of tiles, under NumPy's names."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from wootz import dtypes
from wootz.dtypes import DType, bool_, float32, int32, int64
from wootz.frontend.context import Context
from wootz.frontend.operations import arithmetic, numbers
from wootz.frontend.tiles import lifting, shapes
from wootz.frontend.values import Object, Tile, describe
from wootz.ir import ops, tiles
from wootz.ir.core import Value, constant
from wootz.ir.types import Tile as TileType
from wootz.language import whole

_OPERATORS = {
    "sum": "add",
    "prod": "mul",
    "min": "minimum",
    "max": "maximum",
    "any": "or",
    "all": "and",
}


def _ufunc(cx: Context, name: str, *operands: Object) -> Object:
    return lifting.apply(cx, functools.partial(arithmetic.apply, cx, name), *operands)


def _widened(cx: Context, name: str, x: Tile, dtype: DType | None) -> tuple[Tile, str, DType]:
    """`x` in the type in which `name` works, the operator, and the type of the result."""
    x = lifting.cast(cx, x, dtype) if dtype else x
    wide = numbers.accumulator(x.type, name)
    if x.dtype.kind == "c" and name not in ("sum", "any", "all"):
        cx.fail(f"`{name}` is not defined for {describe(x)}")
    is_short = x.dtype.is_float and wide.dtype.is_float
    result = dtype or (x.dtype if is_short else wide.dtype)
    work = dtypes.promote(wide.dtype, float32) if is_short else dtype or wide.dtype
    operator = _OPERATORS[name]
    if work is bool_:
        operator = "or" if name in ("sum", "max", "any") else "and"
    return lifting.cast(cx, x, work), operator, result


def reduce(
    name: str,
    cx: Context,
    x: Tile,
    /,
    axis: Object = None,
    *,
    keepdims: Object = False,
    dtype: DType | None = None,
) -> Object:
    rank = len(x.shape)
    axes = range(rank) if axis is None else shapes.read_axes(cx, axis, rank)
    total, operator, result = _widened(cx, name, x, dtype)
    for each in sorted(axes, reverse=True):
        along = functools.partial(tiles.reduced, cx.b, operator=operator, axis=each)
        total = lifting.each_part(total, along)
    total = lifting.cast(cx, total, result)
    return _with_dims(cx, total, x, axes) if keepdims else total


def _with_dims(cx: Context, total: Object, x: Tile, axes: Sequence[int]) -> Object:
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    is_tile = isinstance(total, Tile)
    return shapes.in_shape(cx, total, shape) if is_tile else shapes.broadcast_to(cx, total, shape)


def mean(cx: Context, x: Tile, /, axis: Object = None, *, keepdims: Object = False) -> Object:
    dtype = x.dtype if x.dtype.kind in "fc" else cx.float
    total = reduce("sum", cx, x, axis, keepdims=keepdims, dtype=dtypes.promote(dtype, float32))
    return lifting.cast(cx, _ufunc(cx, "divide", total, _terms(x, total)), dtype)


def var(
    cx: Context,
    x: Tile,
    /,
    axis: Object = None,
    *,
    ddof: Object = 0,
    correction: Object = None,
    keepdims: Object = False,
    root: bool = False,
) -> Object:
    """The variance, or with `root` the standard deviation."""
    dtype = x.dtype if x.dtype.kind in "fc" else cx.float
    wide = lifting.cast(cx, x, dtypes.promote(dtype, float32))
    gaps = _ufunc(cx, "absolute", _ufunc(cx, "subtract", wide, mean(cx, wide, axis, keepdims=True)))
    total = reduce("sum", cx, _ufunc(cx, "square", gaps), axis, keepdims=keepdims)
    free = _ufunc(cx, "subtract", _terms(x, total), cx.call(whole.degrees_lost, ddof, correction))
    found = _ufunc(
        cx, "divide", total, lifting.cast(cx, _ufunc(cx, "maximum", free, 0), gaps.dtype)
    )
    return lifting.cast(cx, _ufunc(cx, "sqrt", found) if root else found, dtypes.real_part(dtype))


def _terms(x: Tile, total: Object) -> int:
    """How many elements of `x` went into each of `total`."""
    return math.prod(x.shape) // math.prod(getattr(total, "shape", ()))


def triangle(comparison: str, cx: Context, x: Tile, /, k: Object = 0) -> Object:
    """`x` where column minus row compares so with `k`, and zero elsewhere."""
    if len(x.shape) < 2:
        cx.fail(f"{describe(x)} has no diagonal")
    rows, columns = (Tile((cx.b(tiles.arange, type=TileType(int32, (n,))),)) for n in x.shape[-2:])
    above = _ufunc(cx, "subtract", columns, shapes.expand_dims(cx, rows, 1))
    kept = tiles.spread_to(cx.b, _ufunc(cx, comparison, above, k).parts[0], x.shape)
    return lifting.each_part(x, lambda part: cx.b(ops.select, kept, part, constant(part.type, 0)))


def outer(cx: Context, a: Tile, b: Object, /) -> Object:
    return _ufunc(cx, "multiply", shapes.reshape(cx, a, -1, 1), shapes.concat(cx, (b,), None))


def scan(
    name: str, cx: Context, x: Tile, /, axis: Object = None, *, dtype: DType | None = None
) -> Object:
    if axis is None:
        x, axis = shapes.ravel(cx, x), 0
    place = shapes.read_axis(cx, axis, len(x.shape))
    wide, operator, result = _widened(cx, name, x, dtype)
    totals = lifting.each_part(wide, lambda v: cx.b(tiles.scan, v, operator=operator, axis=place))
    return lifting.cast(cx, totals, result)


def cumulative(
    name: str, cx: Context, x: Tile, /, *, axis: Object = None, dtype: DType | None = None
) -> Object:
    """`scan` under the array API's name, which flattens nothing."""
    if axis is None and len(x.shape) > 1:
        cx.fail(f"{describe(x)} has several axes, so `axis` must be given")
    return scan(name, cx, x, axis, dtype=dtype)


def arg_extreme(
    name: str, cx: Context, x: Tile, /, axis: Object = None, *, keepdims: Object = False
) -> Object:
    """The first place of the "min" or "max", or of a NaN."""
    b, shape = cx.b, x.shape
    axes = range(len(shape)) if axis is None else [shapes.read_axis(cx, axis, len(shape))]
    best = reduce(name, cx, x, tuple(axes), keepdims=True)
    wins = _ufunc(cx, "logical_or", _ufunc(cx, "equal", x, best), _ufunc(cx, "not_equal", x, x))
    places, count = constant(TileType(int32, shape), 0), 1
    for each in reversed(axes):
        along = b(tiles.arange, type=TileType(int32, (shape[each],)))
        where = [0 if n == each else None for n in range(len(shape))]
        places = b(ops.add, places, tiles.spread_to(b, b(ops.mul, along, count), shape, where))
        count *= shape[each]
    candidates = Tile((b(ops.select, wins.parts[0], places, count),))
    return lifting.cast(cx, reduce("min", cx, candidates, tuple(axes), keepdims=keepdims), int64)


def matmul(cx: Context, a: Object, b: Object, /) -> Object:
    """16-bit floats give float32, and integers of under 32 bits give int32."""
    if not (isinstance(a, Tile) and isinstance(b, Tile)):
        hint = "read an array with `wz.tile.load`"
        cx.fail(f"`@` cannot multiply {describe(a)} by {describe(b)}", hint)
    try:
        if a.shape[-1] != b.shape[-min(len(b.shape), 2)]:
            raise ValueError
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    except ValueError:
        cx.fail(f"`@` cannot multiply {describe(a)} by {describe(b)}")
    shape = (*batch, *a.shape[-2:-1], *b.shape[1:][-1:])
    dtype = numbers.promote(cx, a.type, b.type).dtype
    left = shapes.expand_dims(cx, a, 0) if len(a.shape) == 1 else a
    right = shapes.expand_dims(cx, b, 1) if len(b.shape) == 1 else b
    left, right = (
        lifting.cast(cx, x, dtypes.int8 if dtype is bool_ else dtype) for x in (left, right)
    )
    result = shapes.in_shape(cx, _batched(cx, left, right), shape)
    return lifting.cast(cx, result, bool_) if dtype is bool_ else result


def dot(cx: Context, a: Object, b: Object, /) -> Object:
    if isinstance(b, Tile) and len(b.shape) > 2 and len(getattr(a, "shape", ())) > 1:
        cx.fail(f"`dot` cannot take {describe(b)}", "for a batch of products, use `@`")
    return matmul(cx, a, b)


def _batched(cx: Context, a: Tile, b: Tile) -> Object:
    rank = max(len(a.shape), len(b.shape))
    if rank == 2:
        return _product(cx, a, b)
    count = max(x.shape[0] for x in (a, b) if len(x.shape) == rank)

    def member(x: Tile, n: int) -> Object:
        return shapes.subscript(cx, x, n % x.shape[0]) if len(x.shape) == rank else x

    return shapes.stack(cx, tuple(_batched(cx, member(a, n), member(b, n)) for n in range(count)))


def _product(cx: Context, a: Tile, b: Tile) -> Tile:
    part = dtypes.real_part(a.dtype)
    wide = part if part.bits >= 32 else float32 if part.is_float else int32
    type = TileType(wide, lifting.checked_shape(cx, (a.shape[0], b.shape[1])))

    def times(x: Value, y: Value, total: Value = constant(type, 0)) -> Value:  # noqa: B008
        return cx.b(tiles.dot, x, y, total)

    if len(a.parts) == 1:
        return Tile((times(*a.parts, *b.parts),))
    (p, q), (r, s) = a.parts, b.parts
    return Tile((times(cx.b(ops.neg, q), s, times(p, r)), times(q, r, times(p, s))))
