"""Reductions and products of whole arrays."""

from __future__ import annotations

import math
from collections.abc import Callable

from wootz import dtypes
from wootz.dtypes import DType
from wootz.frontend.context import Context
from wootz.frontend.host.batches import over_shape
from wootz.frontend.host.lazy import LazyArrays, Position
from wootz.frontend.operations import arithmetic, numbers
from wootz.frontend.operations.views import ONE
from wootz.frontend.values import NumberType, Object, describe
from wootz.ir import ops
from wootz.ir.core import Value

_UFUNCS = {
    "sum": "add",
    "prod": "multiply",
    "min": "minimum",
    "max": "maximum",
    "any": "logical_or",
    "all": "logical_and",
}


def reduce(formulas: LazyArrays, name: str, x: Object, axis: Object, keepdims: bool) -> Object:
    cx, source = formulas.cx, formulas.operand(x)
    rank, reduced = len(source.shape), axes_of(cx, source, axis)
    kept = [a for a in range(rank) if keepdims or a not in reduced]
    lengths = [source.shape[a] for a in reduced]
    if name in ("min", "max"):
        if source.dtype.kind == "c":
            cx.fail(f"complex numbers have no {name}imum", "compare their `abs` or their parts")
        for length in lengths:
            cx.check(cx.b(ops.ne, length, 0), ValueError, f"an empty array has no {name}imum")

    def at(outer: Position) -> Object:
        def term(inner: Position) -> Object:
            places = dict(zip([*kept, *reduced], [*outer, *inner], strict=True))
            return formulas.element(source, source.shape, [places[a] for a in range(rank)])

        return _fold(cx, name, source.dtype, lengths, term, along_rows=rank - 1 in reduced)

    shape = [ONE if a in reduced else source.shape[a] for a in kept]
    return formulas.stored(formulas.generated(shape, at)) if kept else at(())


def axes_of(cx: Context, array: Object, axis: Object) -> list[int]:
    """The axes that `axis` names, in order."""
    rank = len(array.shape)
    if axis is None:
        return list(range(rank))
    named = [cx.static_int(a, "`axis`") for a in (axis if isinstance(axis, tuple) else [axis])]
    for a in named:
        if not -rank <= a < rank:
            cx.fail(f"{describe(array)} has no axis {a}")
    axes = sorted({a % rank for a in named})
    return axes if len(axes) == len(named) else cx.fail("`axis` names an axis twice")


def matmul(formulas: LazyArrays, a: Object, b: Object) -> Object:
    cx, left, right = formulas.cx, formulas.operand(a), formulas.operand(b)
    if any(len(getattr(side, "shape", ())) not in (1, 2) for side in (left, right)):
        cx.fail(f"`@` cannot multiply {describe(a)} by {describe(b)}", "each needs 1 or 2 axes")
    (*rows, length), (other, *columns) = left.shape, right.shape
    message = "`@` cannot multiply rows of {} elements by columns of {}"
    cx.check(formulas.shapes.equal(length, other), ValueError, message, length, other)
    if rows or columns:  # Each element is then read many times.
        left, right = map(formulas.materialised, (left, right))
    dtype = dtypes.promote(left.dtype, right.dtype)
    wide = numbers.accumulator(NumberType(dtype), "sum").dtype

    def at(outer: Position) -> Object:
        def term(inner: Position) -> Object:
            x = formulas.element(left, left.shape, [*outer[: len(rows)], *inner])
            y = formulas.element(right, right.shape, [*inner, *outer[len(rows) :]])
            return arithmetic.apply(cx, "multiply", *(numbers.cast(cx, v, wide) for v in (x, y)))

        total = _fold(cx, "sum", dtype, [length], term, along_rows=not columns)
        return numbers.cast(cx, total, dtype)

    shape = [*rows, *columns]
    return formulas.stored(formulas.generated(shape, at)) if shape else at(())


def _fold(
    cx: Context,
    name: str,
    dtype: DType,
    shape: Position,
    term: Callable[[Position], Object],
    *,
    along_rows: bool,
) -> Object:
    """The reduction `name` of the terms over `shape`.

    Terms that lie along rows become SIMD lanes. Other terms are taken one by one, so that it is
    neighbouring results that share a vector; and so long a chain needs double precision.
    """
    wide = numbers.accumulator(NumberType(dtype), name).dtype
    result = dtype if wide.kind in "fc" else wide
    if name == "sum" and wide.kind in "fc" and not along_rows:
        wide = dtypes.promote(wide, dtypes.float64)

    def step(position: Position, *parts: Value) -> list[Value]:
        total = numbers.from_parts(list(parts), weak=False)
        item = numbers.cast(cx, term(position), wide)
        return numbers.parts(cx, arithmetic.apply(cx, _UFUNCS[name], total, item), wide)

    start = numbers.parts(cx, _neutral(name, wide), wide)
    totals = over_shape(cx, shape, step, start, is_parallel=along_rows)
    return numbers.cast(cx, numbers.from_parts(list(totals), weak=False), result)


def _neutral(name: str, dtype: DType) -> Object:
    if name not in ("min", "max"):
        return {"sum": 0, "prod": 1, "any": False, "all": True}[name]
    low, high = (-math.inf, math.inf) if dtype.is_float else dtype.limits
    return dtype(high if name == "min" else low)
