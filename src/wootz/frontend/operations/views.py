"""Arrays: indexing, slicing, loads and stores."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from wootz import dtypes
from wootz.dtypes import DType, int64
from wootz.frontend.context import Context
from wootz.frontend.operations import matrices, numbers, overlap
from wootz.frontend.values import (
    LazyArray,
    Matrix,
    Object,
    Scalar,
    TileValue,
    View,
    describe,
    is_number,
    size_of,
)
from wootz.ir import ops
from wootz.ir.builder import FALSE, TRUE, Builder
from wootz.ir.core import Value, constant, literal
from wootz.ir.types import Pointer, Space, pointer_of
from wootz.language.matrices import has_matrix_shape

ZERO, ONE = constant(int64, 0), constant(int64, 1)


def packed(pointer: Value, dtype: DType, shape: Sequence[int]) -> View:
    """A row-major array of a fixed shape."""
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    sizes, steps = (tuple(constant(int64, n) for n in ns) for ns in (shape, strides))
    return View(dtype, pointer, ZERO, sizes, steps)


def row_major(b: Builder, shape: Sequence[Value]) -> list[Value]:
    """The number of elements, and then the strides."""
    products: list[Value] = [ONE]
    for size in reversed(shape):
        products.insert(0, b(ops.mul, products[0], size))
    return products


def allocate(cx: Context, space: Space, shape: Sequence[int], dtype: DType) -> View:
    count = max(math.prod(shape), 1) * (1 + (dtype.kind == "c"))
    pointer = cx.b(ops.allocate, type=Pointer(space, dtypes.real_part(dtype)), count=count)
    return packed(pointer, dtype, shape)


def as_view(cx: Context, array: View | NDArray[np.generic]) -> View:
    """`array`, or for a captured one its elements in constant memory."""
    if isinstance(array, View):
        return array
    dtype = dtypes.as_dtype(array.dtype)
    data = array.tobytes() or bytes(dtype.itemsize)
    pointer = cx.b(ops.table, type=Pointer(Space.CONSTANT, dtypes.real_part(dtype)), data=data)
    return packed(pointer, dtype, array.shape)


def agree(cx: Context, a: Value, b: Value) -> Value:
    """Whether two sizes or strides do, which range analysis can usually decide for a launch."""
    return TRUE if a is b else cx.b(ops.specialise_on, cx.b(ops.eq, a, b))


def size(cx: Context, view: View | LazyArray) -> Value:
    return functools.reduce(functools.partial(cx.b, ops.mul), view.shape, ONE)


def position(cx: Context, index: Object, length: Value, message: str) -> Value:
    """`index` wrapped and checked. `message` has a `{}` for it and one for `length`."""
    if isinstance(index, TileValue):
        cx.fail("a tile cannot be an index", "use `wz.tile.gather` or `wz.tile.scatter`")
    given = numbers.as_index(cx, as_operand(cx, index), "an index")
    wrapped = cx.b(ops.wrap, given, length)
    if cx.boundscheck:
        cx.check(cx.b(ops.within, wrapped, length), IndexError, message, given, length)
    return wrapped


def row(cx: Context, view: View, index: Value) -> View:
    """`view[index]` for an index known to be in range."""
    offset = cx.b(ops.add, view.offset, cx.b(ops.mul, index, view.strides[0]))
    return View(view.dtype, view.pointer, offset, view.shape[1:], view.strides[1:])


def spelt_out(cx: Context, x: View | TileValue | Matrix, key: Object) -> list[Object]:
    """The items of `key`, with a whole slice for each axis that it leaves out."""
    keys = list(key) if isinstance(key, tuple) else [key]
    used = sum(item is not None and item is not ... for item in keys)
    if used > len(x.shape):
        hint = "give at most one index for each axis" if x.shape else "index it with `[()]`"
        cx.fail(f"too many indices: {describe(x)} is given {used}", hint)
    ellipses = [at for at, item in enumerate(keys) if item is ...] or [len(keys)]
    if len(ellipses) > 1:
        cx.fail("an index can have only one `...`")
    keys[ellipses[0] : ellipses[0] + 1] = [slice(None)] * (len(x.shape) - used)
    return keys


def select(cx: Context, view: View, key: Object) -> View:
    """The part of `view` that `key` names; one element is a view with no axes."""
    keys = spelt_out(cx, view, key)
    b, offset, shape, strides = cx.b, view.offset, [], []
    axes = enumerate(zip(view.shape, view.strides, strict=True))
    for item in keys:
        if item is None:
            shape.append(ONE)
            strides.append(ZERO)
            continue
        axis, (length, stride) = next(axes)
        if isinstance(item, slice):
            start, count, step = _slice(cx, item, length)
            shape.append(count)
            strides.append(b(ops.mul, stride, step))
        else:
            message = f"index {{}} is out of bounds for axis {axis} with size {{}}"
            start = position(cx, item, length, message)
        offset = b(ops.add, offset, b(ops.mul, start, stride))
    return replace(view, offset=offset, shape=tuple(shape), strides=tuple(strides))


def _slice(cx: Context, item: slice, length: Value) -> tuple[Value, Value, Value]:
    """The first index, count and step of a slice, clipped as Python clips them."""
    b = cx.b
    start, stop, step = (
        None if part is None else numbers.as_index(cx, part, "a slice's bound")
        for part in (item.start, item.stop, item.step)
    )
    step = b(ops.maximum, step or ONE, -int64.limits[1])  # The least int64 has no magnitude.
    cx.check(b(ops.ne, step, 0), ValueError, "slice step cannot be zero")
    forwards = b(ops.lt, 0, step)
    low = b(ops.select, forwards, ZERO, -1)
    high = b(ops.add, length, low)

    def clipped(bound: Value | None, default: Value) -> Value:
        if bound is None:
            return default
        return b(ops.minimum, b(ops.maximum, b(ops.wrap, bound, length), low), high)

    first = clipped(start, b(ops.select, forwards, low, high))
    if start is None and stop is None and literal(step) in (1, -1):
        return first, length, step
    return (
        first,
        b.range_length(first, clipped(stop, b(ops.select, forwards, high, low)), step),
        step,
    )


def part(cx: Context, view: View, name: str) -> View:
    """The "real" or "imag" parts of the elements, in place."""
    if view.dtype.kind != "c":
        return view
    offset = addresses(cx, view)[name == "imag"]
    strides = tuple(cx.b(ops.mul, stride, 2) for stride in view.strides)
    return View(dtypes.real_part(view.dtype), view.pointer, offset, view.shape, strides)


def addresses(cx: Context, element: View) -> list[Value]:
    """Where the one or two parts of an element lie."""
    if element.dtype.kind != "c":
        return [element.offset]
    first = cx.b(ops.mul, element.offset, 2)
    return [first, cx.b(ops.add, first, 1)]


def load(cx: Context, view: View) -> Object:
    """The number in a view with no axes; any other view stands for itself."""
    if view.shape:
        return view
    parts = [cx.b(ops.load, view.pointer, address) for address in addresses(cx, view)]
    return numbers.from_parts(parts, weak=False)


def as_operand(cx: Context, value: Object) -> Object:
    """`value`, or if it is an array with no axes, its number."""
    if isinstance(value, np.ndarray) and not value.shape:
        return value[()]
    return load(cx, value) if isinstance(value, View) else value


def load_matrix(cx: Context, view: View, shape: tuple[int, ...]) -> Object:
    """The leading elements of `view` as a vector or matrix."""
    if len(shape) != len(view.shape) or not has_matrix_shape(shape):
        cx.fail(f"a vector or matrix of shape {shape} cannot be read from {describe(view)}")
    select(cx, view, tuple(length - 1 for length in shape))
    return matrices.make(cx, shape, [load(cx, element) for element in elements(cx, view, shape)])


def is_writable(view: View) -> bool:
    return pointer_of(view.pointer.type).space is not Space.CONSTANT


def require_writable(cx: Context, view: View) -> None:
    if not is_writable(view):
        cx.fail("a captured array is a constant, and cannot be written", "pass it as an argument")


def store(cx: Context, view: View, value: Object) -> None:
    """Assign a number to every element of `view`, or a vector or matrix to its last axes."""
    require_writable(cx, view)
    if isinstance(value, TileValue):
        cx.fail(f"{describe(value)} cannot be assigned to an array", "use `wz.tile.store`")
    value = as_operand(cx, value)
    if isinstance(value, View | np.ndarray) and not matrices.is_matrix(value):
        _copy(cx, view, as_view(cx, value))
        return
    if not is_number(value):
        value = matrices.as_matrix(cx, value)
    rank = len(value.shape) if isinstance(value, Matrix) else 0
    if rank > len(view.shape):
        _refuse_store(cx, view, value)
    if rank < len(view.shape):

        def each(index: Value) -> list[Value]:
            store(cx, row(cx, view, index), value)
            return [TRUE]

        cx.b.for_([ZERO, view.shape[0], ONE], [], each)
    elif isinstance(value, Matrix):
        for length, wanted in zip(view.shape, value.shape, strict=True):
            if cx.boundscheck:
                message = f"cannot store {wanted} values along an axis of size {{}}"
                cx.check(cx.b(ops.eq, length, wanted), ValueError, message, length)
        for element, item in zip(elements(cx, view, value.shape), value.items, strict=True):
            store(cx, element, item)
    else:
        parts = numbers.parts(cx, value, view.dtype)
        for address, part in zip(addresses(cx, view), parts, strict=True):
            cx.b.effect(ops.store, view.pointer, address, part)


def _refuse_store(cx: Context, view: View, value: Object) -> NoReturn:
    target = describe(view) if view.shape else "one element"
    cx.fail(f"{describe(value)} cannot be stored in {target}")


def _copy(cx: Context, target: View, source: View) -> None:
    """Assign one array to another, broadcasting. Two runs along one line may overlap."""
    b = cx.b
    if len(source.shape) > len(target.shape):
        _refuse_store(cx, target, source)
    is_line = len(target.shape) == 1
    if source.pointer is target.pointer and not (is_line and source.strides == target.strides):
        cx.fail(
            "these parts of one array may overlap, so they cannot be copied without a buffer",
            "copy the elements in a loop",
        )
    whole, is_backwards = _broadcast(cx, source, target.shape), FALSE
    if source.pointer is target.pointer:
        is_backwards = _is_ahead(cx, target, b(ops.sub, target.offset, source.offset))
    elif overlap.may_share(target, source):
        may_overlap = b(ops.may_overlap, target.pointer, source.pointer)
        (is_backwards,) = b.if_(may_overlap, lambda: [_order(cx, target, whole)], lambda: [FALSE])
    _copy_rows(cx, target, whole, is_backwards)


def _is_ahead(cx: Context, target: View, distance: Value) -> Value:
    """Whether `target`, which starts `distance` past its source, would catch up with it."""
    return cx.b(ops.eq, cx.b(ops.lt, 0, distance), cx.b(ops.lt, 0, target.strides[0]))


def _order(cx: Context, target: View, source: View) -> Value:
    """Whether to copy backwards, between arrays that may overlap. Faults if neither way will do."""
    b, is_run = cx.b, FALSE
    if len(target.shape) == 1 and source.dtype.itemsize == target.dtype.itemsize:
        (stride,) = source.strides
        is_run = b(ops.or_, b(ops.eq, stride, target.strides[0]), b(ops.le, target.shape[0], 1))
    is_safe = b(ops.or_, b(ops.not_, overlap.may_clobber(b, target, [source])), is_run)
    message = "these arrays overlap, so one cannot be assigned to the other; pass a copy of one"
    cx.check(b(ops.or_, is_safe, b(ops.eq, size(cx, target), 0)), ValueError, message)
    starts = (overlap.extent_of(b, view).start for view in (target, source))
    return _is_ahead(cx, target, b(ops.sub, *starts))


def _copy_rows(cx: Context, target: View, source: View, is_backwards: Value = FALSE) -> None:
    if not target.shape:
        store(cx, target, load(cx, source))
        return
    b, count = cx.b, target.shape[0]

    def each(step: Value) -> list[Value]:
        index = b(ops.select, is_backwards, b(ops.sub, b(ops.sub, count, 1), step), step)
        _copy_rows(cx, row(cx, target, index), row(cx, source, index))
        return [TRUE]

    b.for_([ZERO, count, ONE], [], each)


def _broadcast(cx: Context, view: View, shape: Sequence[Value]) -> View:
    """`view` repeated to fill `shape`, which has at least as many axes."""
    b, added = cx.b, len(shape) - len(view.shape)
    strides = [ZERO] * added
    for length, stride, wanted in zip(view.shape, view.strides, shape[added:], strict=True):
        is_same = b(ops.eq, length, wanted)
        if cx.boundscheck:
            fits = b(ops.or_, is_same, b(ops.eq, length, 1))
            message = "cannot store {} values along an axis of size {}"
            cx.check(fits, ValueError, message, length, wanted)
        strides.append(b(ops.select, is_same, stride, ZERO))
    return replace(view, shape=tuple(shape), strides=tuple(strides))


def elements(cx: Context, view: View, shape: Sequence[int]) -> list[View]:
    """The leading elements of `view` in row-major order, unchecked."""
    found = [view]
    for length in shape:
        found = [row(cx, part, constant(int64, k)) for part in found for k in range(length)]
    return found


def shape_of(view: View | LazyArray) -> tuple[int | Scalar, ...]:
    return tuple(map(size_of, view.shape))
