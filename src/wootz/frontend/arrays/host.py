"""The arrays of `wz.jit`, which lie on the heap or are still expressions."""

from __future__ import annotations

from collections.abc import Sequence

from wootz.dtypes import DType, int64
from wootz.frontend.arrays.kind import Sizes, element_type
from wootz.frontend.arrays.strided import StridedKind
from wootz.frontend.context import Context, Host
from wootz.frontend.host import memory
from wootz.frontend.host.library import call_library
from wootz.frontend.operations import numbers, views
from wootz.frontend.operations.overlap import space_of
from wootz.frontend.values import Object, Scalar, View
from wootz.ir import ops
from wootz.ir.builder import TRUE
from wootz.ir.core import Value
from wootz.ir.types import Space
from wootz.numpy import associative, expansions, indexing
from wootz.numpy.primitives import Places
from wootz.numpy.reducers import REDUCERS, widened

_LARGE_SORT = 1 << 13


class HostArrays(StridedKind):
    def __init__(self, cx: Context, host: Host) -> None:
        super().__init__(cx)
        self.host = host

    def _in_memory(self, x: Object) -> View:
        found = self.cx.in_memory(x)
        if isinstance(found, View):
            return found
        shape = self.sizes(getattr(found, "shape", ()))
        return self.host.full(shape, element_type(self.cx, found).dtype, found)

    def _cast(self, x: Object, dtype: DType) -> Object:
        return x if element_type(self.cx, x).dtype is dtype else self.cx.call(dtype, x)

    def iota(self, size: int | Scalar) -> Object:
        (length,) = self.sizes([size])
        return self.host.tabulate(length, lambda k: numbers.cast(self.cx, k, int64))

    def full(self, shape: Sizes, value: Object, dtype: DType) -> Object:
        return self.host.full(self.sizes(shape), dtype, value)

    def reduce(
        self, x: Object, name: str, axes: Sequence[int], keepdims: bool, dtype: DType | None
    ) -> Object:
        result = REDUCERS[name].result_type(element_type(self.cx, x).dtype, dtype)
        return self.host.reduce(x, name, axes, keepdims, result)

    def scan(self, x: Object, name: str, axis: int, dtype: DType | None) -> Object:
        result = REDUCERS[name].result_type(element_type(self.cx, x).dtype, dtype)
        combine, terms = REDUCERS[name].combiner(result), self._cast(x, result)
        wide = self._cast(terms, widened(result))
        totals = self.cx.call(expansions.on_one, associative.scan_in_turn, wide, combine, axis)
        return self._cast(totals, result)

    def matmul(self, a: Object, b: Object, shape: Sizes, dtype: DType) -> Object:
        return self.host.matmul(a, b)

    def sort(self, x: Object, descending: bool, with_order: bool) -> Object:
        """A large sort is the library's. Values that have derivatives are gathered by the order."""
        cx, b, source = self.cx, self.cx.b, self._in_memory(x)
        by_order = with_order or bool(cx.modes)
        found = memory.allocate(cx, source.shape, int64 if by_order else source.dtype)

        def by_library() -> Sequence[Value]:
            call_library(cx, "sort", [found], [source], descending=descending, with_order=by_order)
            return ()

        def by_merging() -> Sequence[Value]:
            cx.call(expansions.merge_sort, source, descending, by_order, found)
            return ()

        b.if_(b(ops.le, _LARGE_SORT, views.size(cx, source)), by_library, by_merging)
        return (cx.call(indexing.take_along_axis, source, found) if by_order else found), found

    def by_library(
        self, step: str, shape: Sizes, dtypes: Sequence[DType], arguments: Sequence[Object]
    ) -> tuple[Object, ...]:
        results = [memory.allocate(self.cx, self.sizes(shape), dtype) for dtype in dtypes]
        call_library(self.cx, step, results, [*map(self._in_memory, arguments)], count=len(results))
        return tuple(views.load(self.cx, result) for result in results)

    def view(self, x: Object, places: Places, shape: Sizes) -> Object:
        if (
            shape
            and places == tuple(range(len(shape)))
            and self.sizes(shape) == getattr(x, "shape", ())
        ):
            return x
        return super().view(self._in_memory(x), places, shape)

    def reshape(self, x: Object, shape: Sizes, may_copy: bool) -> Object:
        """As in NumPy, whether it copies is decided at run time."""
        cx, source, sizes = self.cx, self._in_memory(x), self.sizes(shape)
        seen, is_reached = self.restrided(source, sizes)
        if is_reached is TRUE or not may_copy:
            self.require_reached(is_reached)
            return views.load(cx, seen)
        if space_of(source) is not Space.DEVICE:
            return self.reshape(self.host.stored(source), shape, False)
        is_copied = cx.b(ops.not_, is_reached)
        spare = memory.allocate(cx, source.shape, source.dtype, is_copied)
        cx.b.if_(is_copied, lambda: self.host.fill(spare, source))
        return views.load(cx, memory.either(cx.b, is_copied, self.restrided(spare, sizes)[0], seen))

    def concat(self, parts: Sequence[Object], axis: int, shape: Sizes, dtype: DType) -> Object:
        return self.cx.call(expansions.looped_concat, tuple(parts), axis, shape, dtype)

    def gather(self, x: Object, indices: Sequence[Object]) -> Object:
        """It is stored at once, since nothing else knows that it reads `x`."""
        found = super().gather(self._in_memory(x), indices)
        return self.host.stored(found) if self.cx.host_for(found) else found

    def scatter(self, x: Object, indices: Sequence[Object], values: Object) -> None:
        self.cx.call(expansions.looped_scatter, self._in_memory(x), tuple(indices), values)
