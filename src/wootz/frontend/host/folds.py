"""Reductions and products of whole arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from wootz import dtypes
from wootz.dtypes import DType
from wootz.frontend.context import Context
from wootz.frontend.host.batches import over_shape
from wootz.frontend.host.lazy import LazyArrays, Position
from wootz.frontend.operations import arithmetic, numbers
from wootz.frontend.operations.views import ONE
from wootz.frontend.values import Object
from wootz.ir.core import Value
from wootz.numpy.reducers import REDUCERS, widened


def reduce(
    formulas: LazyArrays, x: Object, name: str, axes: Sequence[int], keepdims: bool, dtype: DType
) -> Object:
    cx, source = formulas.cx, formulas.operand(x)
    rank, reduced = len(source.shape), sorted(axes)
    kept = [a for a in range(rank) if keepdims or a not in reduced]
    lengths = [source.shape[a] for a in reduced]

    def at(outer: Position) -> Object:
        def term(inner: Position) -> Object:
            places = dict(zip([*kept, *reduced], [*outer, *inner], strict=True))
            return formulas.element(source, source.shape, [places[a] for a in range(rank)])

        return _fold(cx, name, dtype, lengths, term, along_rows=rank - 1 in reduced)

    shape = [ONE if a in reduced else source.shape[a] for a in kept]
    return formulas.stored(formulas.generated(shape, at)) if kept else at(())


def matmul(formulas: LazyArrays, a: Object, b: Object) -> Object:
    cx, left, right = formulas.cx, formulas.operand(a), formulas.operand(b)
    (*rows, length), (_, *columns) = left.shape, right.shape
    if rows or columns:  # Each element is then read many times.
        left, right = map(formulas.materialised, (left, right))
    dtype = dtypes.promote(left.dtype, right.dtype)
    wide = widened(dtype)

    def at(outer: Position) -> Object:
        def term(inner: Position) -> Object:
            x = formulas.element(left, left.shape, [*outer[: len(rows)], *inner])
            y = formulas.element(right, right.shape, [*inner, *outer[len(rows) :]])
            return arithmetic.apply(cx, "multiply", *(numbers.cast(cx, v, wide) for v in (x, y)))

        total = _fold(cx, "sum", wide, [length], term, along_rows=not columns)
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
    """The reduction `name` of the terms over `shape`, as `dtype`.

    Terms that lie along rows become SIMD lanes. Other terms are taken one by one, so that it is
    neighbouring results that share a vector; and so long a chain needs double precision.
    """
    reducer, wide = REDUCERS[name], widened(dtype)
    if name == "sum" and wide.kind in "fc" and not along_rows:
        wide = dtypes.promote(wide, dtypes.float64)

    def step(position: Position, *parts: Value) -> list[Value]:
        total = numbers.from_parts(list(parts), weak=False)
        item = numbers.cast(cx, numbers.cast(cx, term(position), dtype), wide)
        return numbers.parts(cx, cx.call(reducer.combiner(wide), total, item), wide)

    start = numbers.parts(cx, reducer.neutral(wide), wide)
    is_operator = reducer.combiner(wide) is reducer.on_reals
    totals = over_shape(cx, shape, step, start, is_parallel=along_rows and is_operator)
    return numbers.cast(cx, numbers.from_parts(list(totals), weak=False), dtype)
