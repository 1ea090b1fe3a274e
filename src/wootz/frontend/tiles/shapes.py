"""Indexing and rearranging tiles, under NumPy's names."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from wootz.dtypes import int64
from wootz.frontend.context import Context
from wootz.frontend.operations import numbers, views
from wootz.frontend.tiles.lifting import checked_shape, each_part, elementwise
from wootz.frontend.values import Object, Scalar, Tile, describe, is_list, is_number, is_static
from wootz.ir import ops, tiles
from wootz.ir.core import Value, constant
from wootz.ir.types import dtype_of, tile_of


def items_of(cx: Context, value: Object) -> tuple[Object, ...]:
    """The items of a tuple or list; anything else is its own one item."""
    if is_list(value):
        return tuple(cx.usable(cx.state[value, key], f"item {key}") for key in value.fields)
    return value if isinstance(value, tuple) else (value,)


def read_axis(cx: Context, axis: Object, rank: int) -> int:
    found = cx.static_int(axis, "an axis")
    if not -rank <= found < rank:
        cx.fail(f"a tile with {rank} {'axis' if rank == 1 else 'axes'} has no axis {found}")
    return found % rank


def read_axes(cx: Context, axes: Object, rank: int) -> list[int]:
    found = [read_axis(cx, axis, rank) for axis in items_of(cx, axes)]
    if len(set(found)) < len(found):
        cx.fail(f"the axes {tuple(found)} name one twice")
    return found


def _read_shape(cx: Context, *given: Object) -> list[int]:
    sizes = items_of(cx, given[0]) if len(given) == 1 else given
    return [cx.static_int(size, "a shape") for size in sizes]


def in_shape(cx: Context, x: Tile, shape: Sequence[int]) -> Object:
    if shape:
        checked_shape(cx, shape)
    return each_part(x, lambda part: tiles.reshaped(cx.b, part, shape))


def subscript(cx: Context, x: Tile, key: Object) -> Object:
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
        x = each_part(
            x,
            lambda v: cx.b(
                tiles.slice_, v, *starts, type=type(dtype_of(v.type)), steps=tuple(steps)
            ),
        )
    return in_shape(cx, x, shape) if shape else x


def _range(cx: Context, item: slice, size: int) -> range:
    if not is_static(item):
        cx.require_constant("a slice of a tile")
    try:
        return range(size)[item]
    except (TypeError, ValueError) as error:
        cx.fail(str(error))


def _position(cx: Context, index: Object, size: int) -> Value:
    """Clamped as well as checked, since even a thread that has faulted takes its part."""
    if isinstance(index, Tile):
        cx.fail("a tile cannot index a tile", "store it in a group array, and `wz.tile.gather`")
    b, given = cx.b, numbers.as_index(cx, index, "an index")
    length = constant(int64, size)
    wrapped = b(ops.wrap, given, length)
    if cx.boundscheck or not isinstance(index, Scalar):
        message = "index {} is out of bounds for a tile's axis with size {}"
        cx.check(b(ops.within, wrapped, length), IndexError, message, given, length)
    return b(ops.minimum, b(ops.maximum, wrapped, 0), size - 1)


def reshape(cx: Context, x: Tile, /, *sizes: Object, shape: Object = None) -> Object:
    wanted, count = _read_shape(cx, *(sizes or [shape])), math.prod(x.shape)
    found = [count // max(-math.prod(wanted), 1) if size == -1 else size for size in wanted]
    if math.prod(found) != count or wanted.count(-1) > 1:
        cx.fail(f"{describe(x)} cannot be reshaped to {tuple(wanted)}")
    return in_shape(cx, x, found)


def ravel(cx: Context, x: Tile, /) -> Object:
    return reshape(cx, x, -1)


def transpose(cx: Context, x: Tile, /, *order: Object, axes: Object = None) -> Object:
    rank, given = len(x.shape), order[0] if len(order) == 1 else order or axes
    found = list(range(rank))[::-1] if given is None else read_axes(cx, given, rank)
    if len(found) != rank:
        cx.fail(f"the axes {tuple(found)} are no permutation of those of {describe(x)}")
    shape = [x.shape[axis] for axis in found]
    return each_part(x, lambda part: tiles.spread_to(cx.b, part, shape, found))


def swapaxes(cx: Context, x: Tile, axis1: Object = -1, axis2: Object = -2) -> Object:
    order = list(range(len(x.shape)))
    a, b = (read_axis(cx, axis, len(order)) for axis in (axis1, axis2))
    order[a], order[b] = b, a
    return transpose(cx, x, tuple(order))


def flip(cx: Context, x: Tile, /, axis: Object = None) -> Object:
    axes = range(len(x.shape))
    flipped = axes if axis is None else read_axes(cx, axis, len(axes))
    return subscript(cx, x, tuple(slice(None, None, -1 if n in flipped else 1) for n in axes))


def expand_dims(cx: Context, x: Tile, /, axis: Object = 0) -> Object:
    place = read_axis(cx, axis, len(x.shape) + 1)
    return in_shape(cx, x, (*x.shape[:place], 1, *x.shape[place:]))


def squeeze(cx: Context, x: Tile, /, axis: Object = None) -> Object:
    units = [n for n, size in enumerate(x.shape) if size == 1]
    dropped = units if axis is None else read_axes(cx, axis, len(x.shape))
    if not set(dropped) <= set(units):
        cx.fail(f"only an axis of length 1 can be squeezed out of {describe(x)}")
    return in_shape(cx, x, [size for n, size in enumerate(x.shape) if n not in dropped])


def broadcast_to(cx: Context, x: Object, /, shape: Object) -> Object:
    wanted, own = checked_shape(cx, _read_shape(cx, shape)), getattr(x, "shape", ())
    pairs = zip(own[::-1], wanted[::-1], strict=False)
    is_value = is_number(x) or isinstance(x, Tile)
    if not is_value or len(own) > len(wanted) or any(a not in (1, b) for a, b in pairs):
        cx.fail(f"{describe(x)} cannot be broadcast to {wanted}")
    return elementwise(cx, lambda item: item, x, shape=wanted)


def _all_tiles(cx: Context, given: Object) -> tuple[Tile, ...]:
    found = items_of(cx, given)
    if isinstance(given, Tile):  # As a sequence, it is its rows.
        found = tuple(subscript(cx, given, row) for row in range(given.shape[0]))
    for item in found:
        if not isinstance(item, Tile):
            cx.fail(f"a tile cannot be joined with {describe(item)}")
    return found


def concat(cx: Context, arrays: Object, /, axis: Object = 0) -> Object:
    given = _all_tiles(cx, arrays)
    if axis is None:
        return concat(cx, tuple(ravel(cx, x) for x in given))
    place = read_axis(cx, axis, len(given[0].shape))
    if len({(len(x.shape), *x.shape[:place], *x.shape[place + 1 :]) for x in given}) > 1:
        cx.fail(f"{' and '.join(map(describe, given))} cannot be joined along axis {place}")
    floats_first = sorted((x.type for x in given), key=lambda type: type.dtype.kind not in "fc")
    type = functools.reduce(functools.partial(numbers.promote, cx), floats_first)
    met = [elementwise(cx, lambda item: numbers.as_type(cx, item, type), x) for x in given]
    shape = list(given[0].shape)
    shape[place] = sum(x.shape[place] for x in given)
    joined = tile_of(dtype_of(met[0].parts[0].type), checked_shape(cx, shape))
    columns = zip(*(x.parts for x in met), strict=True)
    return Tile(tuple(cx.b(tiles.concat, *c, type=joined, axis=place) for c in columns), type.weak)


def split(cx: Context, x: Tile, /, indices_or_sections: Object, axis: Object = 0) -> Object:
    place, cuts = read_axis(cx, axis, len(x.shape)), _read_shape(cx, indices_or_sections)
    size = x.shape[place]
    if is_number(indices_or_sections):
        (count,) = cuts
        if count <= 0 or size % count:
            cx.fail(f"an axis of size {size} cannot be split into {count} equal parts")
        cuts = list(range(size // count, size, size // count))
    before = (slice(None),) * place
    return tuple(
        subscript(cx, x, (*before, part)) for part in map(slice, [0, *cuts], [*cuts, size])
    )


def stack(cx: Context, arrays: Object, /, axis: Object = 0) -> Object:
    return concat(cx, tuple(expand_dims(cx, x, axis) for x in _all_tiles(cx, arrays)), axis)
