"""Tiles. A complex one is two of the IR's, so most primitives act on each part."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from wootz import dtypes
from wootz.dtypes import DType, bool_, int32
from wootz.frontend.arrays.kind import ArrayKind, Sizes
from wootz.frontend.operations import lifting, matrices
from wootz.frontend.values import Matrix, NumberType, Object, Scalar, TileValue, expect, is_number
from wootz.ir import ops, tiles
from wootz.ir.core import Value, constant
from wootz.ir.types import Tile, dtype_of, tile_of
from wootz.language import group, tile
from wootz.numpy import associative, expansions, shapes
from wootz.numpy.primitives import Places, accumulator
from wootz.numpy.reducers import REDUCERS, widened


class Tiles(ArrayKind):
    def _shape(self, shape: Sizes) -> tuple[int, ...]:
        return lifting.checked_shape(self.cx, self.fixed(shape, "a tile")) if shape else ()

    def iota(self, size: int | Scalar) -> Object:
        return TileValue((self.cx.b(tiles.arange, type=Tile(int32, self._shape([size]))),))

    def full(self, shape: Sizes, value: Object, dtype: DType) -> Object:
        items = matrices.converted(self.cx, 0 if value is None else value, dtype)
        if not is_number(items):
            return self.cx.call(shapes.broadcast_to, matrices.as_tile(self.cx, items), shape)
        return lifting.splat(self.cx, items, self._shape(shape))

    def _terms(self, x: TileValue, name: str, dtype: DType | None) -> tuple[TileValue, str, DType]:
        """`x` in the type in which `name` works, the IR's operator, and the type of the result."""
        reducer = REDUCERS[name]
        result = reducer.result_type(x.dtype, dtype)
        terms = lifting.cast(self.cx, lifting.cast(self.cx, x, result), widened(result))
        on_truths = "or" if name in ("sum", "max", "any") else "and"
        return expect(terms, TileValue), on_truths if result is bool_ else reducer.operator, result

    def reduce(
        self, x: Object, name: str, axes: Sequence[int], keepdims: bool, dtype: DType | None
    ) -> Object:
        cx, x = self.cx, expect(x, TileValue)
        total: Object
        total, operator, result = self._terms(x, name, dtype)
        for axis in sorted(axes, reverse=True):
            if result.kind == "c" and operator != "add":
                combine = REDUCERS[name].on_complex
                total = cx.call(
                    expansions.on_one, associative.reduce_in_pairs, total, combine, axis
                )
            else:
                along = functools.partial(tiles.reduced, cx.b, operator=operator, axis=axis)
                total = lifting.each_part(expect(total, TileValue), along)
        shape = [1 if k in axes else n for k, n in enumerate(x.shape) if keepdims or k not in axes]
        return self.reshape(lifting.cast(cx, total, result), shape, True)

    def scan(self, x: Object, name: str, axis: int, dtype: DType | None) -> Object:
        cx = self.cx
        terms, operator, result = self._terms(expect(x, TileValue), name, dtype)
        if result.kind == "c" and operator != "add":
            combine = REDUCERS[name].on_complex
            return cx.call(expansions.on_one, associative.scan_by_doubling, terms, combine, axis)
        along = functools.partial(cx.b, tiles.scan, operator=operator, axis=axis)
        return lifting.cast(cx, lifting.each_part(terms, along), result)

    def matmul(self, a: Object, b: Object, shape: Sizes, dtype: DType) -> Object:
        cx, (a, b) = self.cx, (matrices.as_tile(self.cx, x) for x in (a, b))
        if max(len(a.shape), len(b.shape)) > 2:
            return cx.call(expansions.stacked_products, a, b, shape)
        left = self.reshape(a, (1, *a.shape)[-2:], True)
        right = self.reshape(b, (*b.shape, 1)[:2], True)
        factors = (
            expect(lifting.cast(cx, x, dtypes.int8 if dtype is bool_ else dtype), TileValue)
            for x in (left, right)
        )
        result = self.reshape(self._product(*factors), shape, True)
        return lifting.cast(cx, result, bool_) if dtype is bool_ else result

    def _product(self, a: TileValue, b: TileValue) -> TileValue:
        shape = self._shape((a.shape[0], b.shape[1]))
        zero = constant(Tile(accumulator(dtypes.real_part(a.dtype)), shape), 0)

        def times(x: Value, y: Value, total: Value = zero) -> Value:
            return self.cx.b(tiles.dot, x, y, total)

        if len(a.parts) == 1:
            return TileValue((times(*a.parts, *b.parts),))
        (p, q), (r, s) = a.parts, b.parts
        return TileValue((times(self.cx.b(ops.neg, q), s, times(p, r)), times(q, r, times(p, s))))

    def sort(self, x: Object, descending: bool, with_order: bool) -> Object:
        """The stages are a table, so that they stay a loop."""
        x = expect(x, TileValue)
        masks = np.array(expansions.bitonic_masks(x.shape[-1]), np.int32)
        typed = lifting.cast(self.cx, x, x.dtype)
        return self.cx.call(expansions.bitonic_sort, typed, descending, with_order, masks)

    def view(self, x: Object, places: Places, shape: Sizes) -> Object:
        sizes = self._shape(shape)
        if is_number(x):
            return lifting.splat(self.cx, x, sizes)
        x = matrices.as_tile(self.cx, x)
        long = [None if size == 1 else place for place, size in zip(places, x.shape, strict=True)]
        if not sizes:
            return self.reshape(x, (), True)
        if any(place is not None and long.count(place) > 1 for place in long):
            lines = [self.view(self.iota(n), (k,), sizes) for k, n in enumerate(sizes)]
            return self.gather(x, [0 if place is None else lines[place] for place in long])
        axes = [long.index(k) if k in long else None for k in range(len(sizes))]
        return lifting.each_part(x, lambda part: tiles.broadcast_to(self.cx.b, part, sizes, axes))

    def reshape(self, x: Object, shape: Sizes, may_copy: bool) -> Object:
        sizes = self._shape(shape)
        if is_number(x):
            return lifting.splat(self.cx, x, sizes)
        return lifting.in_shape(self.cx, matrices.as_tile(self.cx, x), sizes)

    def concat(self, parts: Sequence[Object], axis: int, shape: Sizes, dtype: DType) -> Object:
        cx, given = self.cx, [matrices.as_tile(self.cx, x) for x in parts]
        weak = all(x.type == NumberType(dtype, weak=True) for x in given)
        met = given if weak else [expect(lifting.cast(cx, x, dtype), TileValue) for x in given]
        joined = tile_of(dtype_of(met[0].parts[0].type), self._shape(shape))
        columns = zip(*(x.parts for x in met), strict=True)
        return TileValue(
            tuple(cx.b(tiles.concat, *c, type=joined, axis=axis) for c in columns), weak
        )

    def gather(self, x: Object, indices: Sequence[Object]) -> Object:
        """Threads hold the elements, so they pass through group memory."""
        cx = self.cx
        if not isinstance(x, TileValue | Matrix):
            return super().gather(x, indices)
        source = matrices.as_tile(cx, x)
        memory = cx.call(group.array, source.shape, source.dtype)
        cx.call(tile.store, memory, (0,) * len(source.shape), source)
        lifted = [matrices.as_tile(cx, k) if isinstance(k, Matrix) else k for k in indices]
        return super().gather(memory, lifted)
