"""Arrays on the heap."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from wootz import dtypes
from wootz.dtypes import DType, float64
from wootz.frontend.context import Context
from wootz.frontend.operations.views import ZERO, row_major
from wootz.frontend.values import View
from wootz.ir import ops
from wootz.ir.builder import TRUE, Builder
from wootz.ir.core import Value, constant, undefined
from wootz.ir.types import Pointer, Space

_MAX_BYTES = 1 << 56
_NO_ROOM = "there is no room for an array of {:,.0f} bytes"


def allocate(cx: Context, shape: Sequence[Value], dtype: DType, wanted: Value = TRUE) -> View:
    """A row-major array, which exists only if `wanted` holds."""
    b = cx.b
    count, *strides = row_major(b, shape)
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
