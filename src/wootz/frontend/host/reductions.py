"""Reductions of whole arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from wootz import dtypes
from wootz.dtypes import DType
from wootz.frontend.context import Context
from wootz.frontend.host.batches import over_shape
from wootz.frontend.host.lazy import LazyArrays, Position
from wootz.frontend.operations import numbers
from wootz.frontend.operations.views import ONE
from wootz.frontend.values import Object
from wootz.ir.core import Value
from wootz.numpy.reducers import REDUCERS, widened


def reduce(
    host: LazyArrays, x: Object, name: str, axes: Sequence[int], keepdims: bool, dtype: DType
) -> Object:
    cx, source = host.cx, host.array(x)
    rank, reduced = len(source.shape), sorted(axes)
    kept = [a for a in range(rank) if keepdims or a not in reduced]
    lengths = [source.shape[a] for a in reduced]

    def at(outer: Position) -> Object:
        def term(inner: Position) -> Object:
            places = dict(zip([*kept, *reduced], [*outer, *inner], strict=True))
            return host.element(source, source.shape, [places[a] for a in range(rank)])

        return total_of(cx, name, dtype, lengths, term, along_rows=rank - 1 in reduced)

    shape = [ONE if a in reduced else source.shape[a] for a in kept]
    return host.stored(host.generated(shape, at)) if kept else at(())


def total_of(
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
