"""A thread's place in the launch, and its memory."""

from __future__ import annotations

import math
from collections.abc import Sequence

from wootz.dtypes import int64
from wootz.frontend.context import Context, GridFacts, LaunchMismatch
from wootz.frontend.intrinsics.table import implements
from wootz.frontend.operations import containers, numbers, views
from wootz.frontend.values import Object, number
from wootz.ir import ops
from wootz.ir.core import Geometry, Value, constant
from wootz.ir.types import Space
from wootz.language import group, simd, threads


def _grid(cx: Context) -> GridFacts:
    return cx.grid or cx.fail("only a kernel has a grid and groups", "loop with `wz.batch`")


def group_shape(cx: Context) -> tuple[int, ...]:
    """The group's size along each axis of the grid, for code that tells its threads apart."""
    _grid(cx).sees_threads = True
    return use_groups(cx)


def use_tiles(cx: Context) -> None:
    use_groups(cx)
    _grid(cx).has_tiles = True


def use_groups(cx: Context) -> tuple[int, ...]:
    """Make the kernel cooperative, and give the group's size along each axis of the grid."""
    grid = _grid(cx)
    if grid.group_size is None:
        grid.group_size = (group.DEFAULT_SIZE,)
        grid.missing = LaunchMismatch(
            "a kernel that uses `wz.group` or `wz.simd` must be given its group size",
            cx.b.span,
            hint="pass `group_size=` to the launch or to `@wz.kernel`",
        )
    grid.cooperative = True
    return Geometry(len(grid.threads), grid.group_size).group_shape


def flat_thread(cx: Context) -> Value:
    return cx.b(ops.thread_index, constant(int64, math.prod(group_shape(cx))))


def _per_axis(cx: Context, n: Object, values: Sequence[Value]) -> Object:
    count = cx.static_int(n, "the number of axes")
    if not 1 <= count <= 3:
        cx.fail(f"a grid has 1 to 3 axes, not {count}")
    if count != len(values):
        raise LaunchMismatch(
            f"this asks for {_axes(count)}, but the launch has {_axes(len(values))}",
            cx.b.span,
            hint=f"launch with {_axes(count)}, or ask for {len(values)}",
        )
    found = tuple(number(value, weak=True) for value in values)
    return found[0] if count == 1 else found


def _axes(count: int) -> str:
    return "1 axis" if count == 1 else f"{count} axes"


@implements(threads.index)
def _index(cx: Context, n: Object = 1) -> Object:
    _grid(cx).sees_threads = True
    sizes = enumerate(_grid(cx).threads)
    return _per_axis(cx, n, [cx.b(ops.index, size, axis=axis) for axis, size in sizes])


@implements(threads.grid_size)
def _grid_size(cx: Context, n: Object = 1) -> Object:
    _grid(cx).sees_threads = True
    return _per_axis(cx, n, _grid(cx).threads)


def _counts(cx: Context) -> list[Value]:
    pairs = zip(_grid(cx).threads, use_groups(cx), strict=True)
    return [cx.b(ops.floordiv, total, size) for total, size in pairs]


@implements(group.count)
def _count(cx: Context, n: Object = 1) -> Object:
    return _per_axis(cx, n, _counts(cx))


@implements(group.index)
def _group_index(cx: Context, n: Object = 1) -> Object:
    counts = enumerate(_counts(cx))
    return _per_axis(cx, n, [cx.b(ops.group_index, count, axis=axis) for axis, count in counts])


def _own_shape(cx: Context, n: Object) -> tuple[int, ...]:
    """The group's shape with the grid's axes, or with as many as `group_size=` had."""
    shape, given = group_shape(cx), _grid(cx).group_size or ()
    return given if cx.static_int(n, "the number of axes") == len(given) else shape


@implements(group.size)
def _size(cx: Context, n: Object = 1) -> Object:
    return _per_axis(cx, n, [constant(int64, size) for size in _own_shape(cx, n)])


@implements(group.thread)
def _thread(cx: Context, n: Object = 1) -> Object:
    shape = [constant(int64, size) for size in _own_shape(cx, n)]
    return _per_axis(cx, n, cx.b.unflatten(flat_thread(cx), shape))


@implements(simd.lane)
def _lane(cx: Context) -> Object:
    return number(cx.b(ops.mod, flat_thread(cx), simd.size), weak=True)


@implements(simd.index)
def _simd_index(cx: Context) -> Object:
    return number(cx.b(ops.floordiv, flat_thread(cx), simd.size), weak=True)


@implements(threads.local_array)
def _local_array(cx: Context, shape: Object, dtype: Object) -> Object:
    sizes, element = containers.static_shape(cx, shape), numbers.as_dtype(cx, dtype)
    array = views.allocate(cx, Space.THREAD, sizes, element)
    views.store(cx, views.packed(array.pointer, element, [math.prod(sizes)]), 0)
    return array


@implements(group.array)
def _group_array(cx: Context, shape: Object, dtype: Object) -> Object:
    use_groups(cx)
    sizes = containers.static_shape(cx, shape)
    return views.allocate(cx, Space.GROUP, sizes, numbers.as_dtype(cx, dtype))
