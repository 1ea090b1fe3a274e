"""Arrays on the heap."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from wootz import dtypes
from wootz.dtypes import DType, float64
from wootz.frontend.context import Context
from wootz.frontend.operations.overlap import any_of
from wootz.frontend.operations.views import ONE, ZERO
from wootz.frontend.values import View
from wootz.ir import ops
from wootz.ir.builder import TRUE, Builder
from wootz.ir.core import Value, constant, literal, undefined
from wootz.ir.types import Pointer, Space

_MAX_BYTES = 1 << 56
_NO_ROOM = "there is no room for an array of {:,.0f} bytes"


def allocate(cx: Context, shape: Sequence[Value], dtype: DType, wanted: Value = TRUE) -> View:
    """A row-major array, which exists only if `wanted` holds."""
    b = cx.b
    count, *strides = _row_major(b, shape)
    type = Pointer(Space.DEVICE, dtypes.real_part(dtype))

    def acquire() -> list[Value]:
        room = _size_as_float(cx, shape, dtype.itemsize)
        cx.check(b(ops.lt, room, _MAX_BYTES), MemoryError, _NO_ROOM, room)
        pointer = b(ops.heap, b(ops.mul, count, 1 + (dtype.kind == "c")), type=type)
        cx.check(b(ops.ne, b(ops.address, pointer), 0), MemoryError, _NO_ROOM, room)
        return [pointer]

    (pointer,) = b.if_(wanted, acquire, lambda: [undefined(type)])
    return View(dtype, pointer, ZERO, tuple(shape), tuple(strides))


def _size_as_float(cx: Context, shape: Sequence[Value], itemsize: int) -> Value:
    """As an integer, too large a size could wrap round to a sound one."""
    b = cx.b
    product: Value = constant(float64, itemsize)
    for size in shape:
        cx.check(b(ops.le, 0, size), ValueError, "negative dimensions are not allowed")
        product = b(ops.mul, product, b.convert(size, float64))
    return product


def _row_major(b: Builder, shape: Sequence[Value]) -> list[Value]:
    """The number of elements, and then the strides."""
    products: list[Value] = [ONE]
    for size in reversed(shape):
        products.insert(0, b(ops.mul, products[0], size))
    return products


def reshaped(cx: Context, view: View, sizes: Sequence[Value]) -> View:
    """A row-major array in another shape. The constant -1 stands for whatever size is left."""
    b = cx.b
    count, *packed = _row_major(b, view.shape)
    has_gap = any_of(
        b,
        (
            b(ops.and_, b(ops.lt, 1, size), b(ops.ne, stride, wanted))
            for size, stride, wanted in zip(view.shape, view.strides, packed, strict=True)
        ),
    )
    message = "only a contiguous array can change its shape; use `.copy()` first"
    cx.check(b(ops.or_, b(ops.not_, has_gap), b(ops.eq, count, 0)), ValueError, message)

    given = [size for size in sizes if literal(size) != -1]
    if len(given) < len(sizes) - 1:
        cx.fail("only one size can be -1")
    rest = b(ops.floordiv, count, b(ops.maximum, _row_major(b, given)[0], 1))
    shape = [rest if literal(size) == -1 else size for size in sizes]
    total, *strides = _row_major(b, shape)
    room = _size_as_float(cx, shape, 1)
    fits = b(ops.and_, b(ops.eq, total, count), b(ops.lt, room, _MAX_BYTES))
    cx.check(fits, ValueError, "an array of {} elements cannot take this shape", count)
    return View(view.dtype, view.pointer, view.offset, tuple(shape), tuple(strides))


def either(b: Builder, condition: Value, first: View, second: View) -> View:
    """One of two arrays of the same type and shape."""
    choose = functools.partial(b, ops.select, condition)
    return View(
        first.dtype,
        choose(first.pointer, second.pointer),
        choose(first.offset, second.offset),
        first.shape,
        tuple(map(choose, first.strides, second.strides)),
    )
