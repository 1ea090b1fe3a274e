"""A thread's vectors and matrices. NumPy moves their components about, as an array of objects."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np

from wootz import dtypes
from wootz.dtypes import DType
from wootz.frontend.arrays.kind import ArrayKind, Sizes
from wootz.frontend.operations import arithmetic, matrices, numbers
from wootz.frontend.operations.overflow import checks
from wootz.frontend.values import NumberType, Object, Scalar, is_static, number
from wootz.ir import ops
from wootz.numpy import expansions, shapes
from wootz.numpy.primitives import Places
from wootz.numpy.reducers import REDUCERS, widened

_WHAT = "a vector or matrix"


class Vectors(ArrayKind):
    def _shape(self, shape: Sizes) -> tuple[int, ...]:
        return matrices.checked_shape(self.cx, self.fixed(shape, _WHAT))

    def iota(self, size: int | Scalar) -> Object:
        shape = self._shape([size])
        return matrices.make(self.cx, shape, list(np.arange(shape[0], dtype=np.int32)))

    def full(self, shape: Sizes, value: Object, dtype: DType) -> Object:
        cx, sizes = self.cx, self._shape(shape)
        items = matrices.converted(cx, 0 if value is None else value, dtype)
        return cx.call(shapes.broadcast_to, items, sizes)

    def reduce(
        self, x: Object, name: str, axes: Sequence[int], keepdims: bool, dtype: DType | None
    ) -> Object:
        grid = matrices.as_grid(self.cx, x)
        result, wide = self.types(name, numbers.common_type(self.cx, *grid.flat), dtype)
        shape = np.empty(grid.shape, bool).any(tuple(axes), keepdims=keepdims).shape
        rows = np.moveaxis(grid, axes, range(-len(axes), 0)).reshape(math.prod(shape), -1)
        totals = [self._total(name, self._terms(row, result, wide), wide) for row in rows]
        return matrices.make(self.cx, shape, [self.rounded(total, result) for total in totals])

    def scan(self, x: Object, name: str, axis: int, dtype: DType | None) -> Object:
        grid = np.moveaxis(matrices.as_grid(self.cx, x), axis, -1).copy()
        result, wide = self.types(name, numbers.common_type(self.cx, *grid.flat), dtype)
        combine = functools.partial(self.cx.call, REDUCERS[name].combiner(wide.dtype))
        for row in grid.reshape(-1, grid.shape[-1]):
            for k, total in enumerate(
                itertools.accumulate(self._terms(row, result, wide), combine)
            ):
                row[k] = self.rounded(total, result)
        return matrices.from_grid(self.cx, np.moveaxis(grid, -1, axis))

    def types(
        self, name: str, source: NumberType, wanted: DType | None
    ) -> tuple[NumberType, NumberType]:
        """That of a reduction's result, and that of its work. Python's numbers stay weak."""
        result = REDUCERS[name].result_type(source.dtype, wanted)
        weak = source.weak and not wanted and result is not dtypes.bool_
        is_exact = REDUCERS[name].identity is None
        return NumberType(result, weak), NumberType(result if is_exact else widened(result), weak)

    def _terms(self, items: Iterable[Object], result: NumberType, wide: NumberType) -> list[Object]:
        cx = self.cx
        if not result.weak:
            items = [
                v if self._has(v, result) else numbers.cast(cx, v, result.dtype) for v in items
            ]
        return [numbers.as_type(cx, item, wide) for item in items]

    def _has(self, item: Object, type: NumberType) -> bool:
        return numbers.type_of(self.cx, item) == type

    def _total(self, name: str, terms: Sequence[Object], wide: NumberType) -> Object:
        cx, reducer = self.cx, REDUCERS[name]
        is_checked = wide == numbers.INT or any(map(checks.is_narrowed, terms))
        if wide.dtype.kind in "bc" or is_checked or is_static(tuple(terms)):
            return functools.reduce(functools.partial(cx.call, reducer.combiner(wide.dtype)), terms)
        values = [numbers.convert(cx, term, wide.dtype) for term in terms]
        return number(cx.b(ops.reduce, *values, operator=reducer.operator), wide.weak)

    def rounded(self, total: Object, type: NumberType) -> Object:
        """A total of 16-bit floats, back in their `type`; any other as it is."""
        is_short = widened(type.dtype) is not type.dtype
        return numbers.cast(self.cx, total, type.dtype) if is_short else total

    def matmul(self, a: Object, b: Object, shape: Sizes, dtype: DType) -> Object:
        cx = self.cx
        left, right = matrices.as_grid(cx, a), matrices.as_grid(cx, b)
        if max(left.ndim, right.ndim) > 2:
            return cx.call(expansions.stacked_products, a, b, shape)
        type = numbers.common_type(cx, *left.flat, *right.flat)
        wide = NumberType(widened(type.dtype), type.weak)

        def product(*factors: Object) -> Object:
            x, y = (numbers.as_type(cx, numbers.as_type(cx, v, type), wide) for v in factors)
            return arithmetic.apply(cx, "multiply", x, y)

        def inner(row: Iterable[Object], column: Iterable[Object]) -> Object:
            terms = [numbers.as_type(cx, term, wide) for term in map(product, row, column)]
            return self.rounded(self._total("sum", terms, wide), type)

        columns = right.reshape(len(right), -1).T
        items = [inner(row, column) for row in left.reshape(-1, len(right)) for column in columns]
        return matrices.make(cx, self.fixed(shape, _WHAT), items)

    def sort(self, x: Object, descending: bool, with_order: bool) -> Object:
        values = matrices.as_matrix(self.cx, x)
        masks = tuple(expansions.bitonic_masks(values.shape[-1]))
        return self.cx.call(expansions.bitonic_sort, values, descending, with_order, masks)

    def view(self, x: Object, places: Places, shape: Sizes) -> Object:
        grid, sizes = matrices.as_grid(self.cx, x), self._shape(shape)
        along = np.indices(sizes, sparse=True)
        key = [
            0 if p is None or n == 1 else along[p] for p, n in zip(places, grid.shape, strict=True)
        ]
        return matrices.from_grid(self.cx, np.broadcast_to(grid[(*key, ...)], sizes))

    def reshape(self, x: Object, shape: Sizes, may_copy: bool) -> Object:
        return matrices.from_grid(self.cx, matrices.as_grid(self.cx, x).reshape(self._shape(shape)))

    def concat(self, parts: Sequence[Object], axis: int, shape: Sizes, dtype: DType) -> Object:
        cx = self.cx
        grid = np.concatenate([matrices.as_grid(cx, x) for x in parts], axis)
        items = list(grid.flat)
        if numbers.common_type(cx, *items).dtype is not dtype:
            items = [numbers.cast(cx, item, dtype) for item in items]
        return matrices.make(cx, grid.shape, items)
