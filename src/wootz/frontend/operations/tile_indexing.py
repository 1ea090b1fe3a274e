"""Indexing tiles by integers, slices and `None`."""

from __future__ import annotations

import functools

from wootz.dtypes import int64
from wootz.frontend.array_errors import refuse
from wootz.frontend.context import Context
from wootz.frontend.operations import numbers, views
from wootz.frontend.operations.lifting import checked_shape, each_part, in_shape
from wootz.frontend.values import Object, Scalar, TileValue, expect, is_static
from wootz.ir import ops, tiles
from wootz.ir.core import Value, constant
from wootz.ir.types import dtype_of, tile_of


def subscript(cx: Context, x: TileValue, key: Object) -> Object:
    """`x[key]`. An index may be known only at run time, but not the bounds of a slice."""
    keys = views.spelt_out(cx, x, key)
    starts: list[Value] = []
    steps, lengths, shape = [], [], []
    for item in keys:
        if item is None:
            shape.append(1)
            continue
        size = x.shape[len(starts)]
        taken = _range(cx, item, size) if isinstance(item, slice) else range(1)
        is_slice = isinstance(item, slice)
        starts.append(constant(int64, taken.start) if is_slice else _position(cx, item, size))
        steps.append(taken.step if len(taken) > 1 else 1)
        lengths.append(len(taken))
        shape += [len(taken)] * is_slice
    if not shape or tuple(lengths) != x.shape or min(steps) < 0:
        type = functools.partial(tile_of, shape=checked_shape(cx, lengths) if shape else ())
        part = each_part(
            x,
            lambda v: cx.b(
                tiles.slice_, v, *starts, type=type(dtype_of(v.type)), steps=tuple(steps)
            ),
        )
        if not shape:
            return part
        x = expect(part, TileValue)
    return in_shape(cx, x, shape)


def _range(cx: Context, item: slice, size: int) -> range:
    if not is_static(item):
        cx.require_constant("a slice of a tile")
    try:
        return range(size)[item]
    except (TypeError, ValueError) as error:
        refuse(cx, error)


def _position(cx: Context, index: Object, size: int) -> Value:
    """Clamped as well as checked, since even a thread that has faulted takes its part."""
    b, given = cx.b, numbers.as_index(cx, index, "an index")
    length = constant(int64, size)
    wrapped = b(ops.wrap, given, length)
    if cx.boundscheck or not isinstance(index, Scalar):
        message = "index {} is out of bounds for a tile's axis with size {}"
        cx.check(b(ops.within, wrapped, length), IndexError, message, given, length)
    return b(ops.minimum, b(ops.maximum, wrapped, 0), size - 1)
