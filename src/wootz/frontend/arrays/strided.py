"""A kernel's arrays. A thread can view one anew, or loop over one to make a number.

It has nowhere to put a new one. So for all else, one whose shape is known is read as a vector.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

from wootz.dtypes import DType
from wootz.frontend.arrays.kind import Sizes
from wootz.frontend.arrays.vector import Vectors
from wootz.frontend.operations import arithmetic, matrices, numbers, views
from wootz.frontend.operations.views import ONE, ZERO, row_major
from wootz.frontend.values import Builtin, NumberType, Object, View, describe, expect
from wootz.ir import ops
from wootz.ir.builder import FALSE, TRUE
from wootz.ir.core import Value
from wootz.language import iterables
from wootz.numpy.primitives import Places
from wootz.numpy.reducers import REDUCERS, widened


class StridedKind(Vectors):
    def sizes(self, shape: Sizes) -> tuple[Value, ...]:
        return tuple(numbers.as_index(self.cx, size, "a size") for size in shape)

    def view(self, x: Object, places: Places, shape: Sizes) -> Object:
        b, sizes, x = self.cx.b, self.sizes(shape), expect(x, View)
        strides: list[Value] = [ZERO] * len(sizes)
        for place, size, stride in zip(places, x.shape, x.strides, strict=True):
            if place is not None:
                step = b(ops.select, views.agree(self.cx, size, sizes[place]), stride, ZERO)
                strides[place] = b(ops.add, strides[place], step)
        return views.load(self.cx, replace(x, shape=sizes, strides=tuple(strides)))

    def reshape(self, x: Object, shape: Sizes, may_copy: bool) -> Object:
        seen, is_reached = self.restrided(expect(x, View), self.sizes(shape))
        if is_reached is not TRUE and may_copy and matrices.fixed_shape(x):
            return super().reshape(x, shape, may_copy)
        self.require_reached(is_reached)
        return views.load(self.cx, seen)

    def require_reached(self, is_reached: Value) -> None:
        self.cx.check(is_reached, ValueError, "this view cannot take that shape without a copy")

    def restrided(self, x: View, shape: tuple[Value, ...]) -> tuple[View, Value]:
        """`x` in `shape`, and whether those strides do reach its elements in row-major order.

        They do unless two axes of `x` that do not run on from each other meet within a new axis.
        """
        if x.shape == shape:
            return x, TRUE
        b = self.cx.b
        (count, *old), (_, *new) = row_major(b, x.shape), row_major(b, shape)
        agreements = map(functools.partial(views.agree, self.cx), x.strides, old)
        is_packed = b.all(agreements)
        if is_packed is TRUE:
            return replace(x, shape=shape, strides=tuple(new)), TRUE
        strides: list[Value] = [ZERO] * len(new)
        is_reached: Value = TRUE
        following: Value = ZERO  # The stride that would run on from the axes after this one.
        for size, stride, span in reversed(list(zip(x.shape, x.strides, old, strict=True))):
            is_long, span = b(ops.lt, ONE, size), b(ops.maximum, span, ONE)
            seams = (b(ops.eq, span, other) for other in (ONE, *new))
            is_seam = functools.reduce(functools.partial(b, ops.or_), seams, FALSE)
            is_smooth = b(ops.or_, b(ops.not_, is_long), b(ops.eq, stride, following))
            is_reached = b(ops.and_, is_reached, b(ops.or_, is_seam, is_smooth))
            following = b(ops.select, is_long, b(ops.mul, stride, size), following)
            for axis, step in enumerate(new):
                index = b(ops.mod, b(ops.floordiv, step, span), b(ops.maximum, size, ONE))
                strides[axis] = b(ops.add, strides[axis], b(ops.mul, index, stride))
        chosen = map(functools.partial(b, ops.select, is_packed), new, strides)
        is_reached = b(ops.or_, is_packed, b(ops.or_, is_reached, b(ops.eq, count, 0)))
        return replace(x, shape=shape, strides=tuple(chosen)), is_reached

    def reduce(
        self, x: Object, name: str, axes: Sequence[int], keepdims: bool, dtype: DType | None
    ) -> Object:
        cx = self.cx
        if not matrices.is_unbounded(x):
            return super().reduce(views.as_operand(cx, x), name, axes, keepdims, dtype)
        if len(axes) < len(x.shape):
            cx.fail(
                f"a thread can reduce {describe(x)} only to one number",
                "index it first, or read a few elements with `wz.load`",
            )
        result, wide = self.types(name, NumberType(x.dtype), dtype)

        def step(_: object, total: Object, item: Object) -> Object:
            (term,) = self._terms([item], result, wide)
            return cx.call(REDUCERS[name].combiner(wide.dtype), total, term)

        start = REDUCERS[name].neutral(wide.dtype)
        total = self.rounded(cx.call(iterables.combined, Builtin(name, step), start, x), result)
        return matrices.make(cx, (1,) * len(axes) * keepdims, [total])

    def matmul(self, a: Object, b: Object, shape: Sizes, dtype: DType) -> Object:
        cx = self.cx
        if not any(map(matrices.is_unbounded, (a, b))):
            return super().matmul(a, b, shape, dtype)
        if shape:
            cx.fail(
                f"`@` cannot multiply {describe(a)} by {describe(b)}",
                "index them down to one axis, or read a few elements with `wz.load`",
            )

        def product(_: object, *factors: Object) -> Object:
            x, y = (numbers.cast(cx, factor, widened(dtype)) for factor in factors)
            return arithmetic.apply(cx, "multiply", x, y)

        total = cx.call(iterables.inner_product, Builtin("@", product), widened(dtype)(0), a, b)
        return self.rounded(total, NumberType(dtype))
