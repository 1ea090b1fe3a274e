"""`wz.tile`: making tiles, and moving them to and from memory."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from wootz.frontend.arrays.tile import Tiles
from wootz.frontend.context import Context
from wootz.frontend.intrinsics.table import implements
from wootz.frontend.intrinsics.threads import use_tiles
from wootz.frontend.operations import containers, lifting, matrices, numbers, views
from wootz.frontend.values import (
    Matrix,
    Object,
    TileValue,
    View,
    describe,
    expect,
    is_number,
    number,
)
from wootz.ir import ops, tiles
from wootz.ir.builder import TRUE
from wootz.ir.types import Space, Tile, dtype_of, pointer_of
from wootz.language import tile


def _shape(cx: Context, shape: Object) -> tuple[int, ...]:
    use_tiles(cx)
    return lifting.checked_shape(cx, containers.static_shape(cx, shape))


@implements(tile.full)
def _full(cx: Context, shape: Object, value: Object, dtype: Object = None) -> Object:
    sizes, value = _shape(cx, shape), views.as_operand(cx, value)
    element = numbers.type_of(cx, value).dtype if dtype is None else numbers.as_dtype(cx, dtype)
    return Tiles(cx).full(sizes, value, element)


@implements(tile.arange)
def _arange(cx: Context, n: Object) -> Object:
    return Tiles(cx).iota(*_shape(cx, cx.static_int(n, "the length")))


def _array(cx: Context, array: Object, *, is_written: bool = False) -> View:
    if not isinstance(array, View | np.ndarray):
        cx.fail(f"an array is needed here, not {describe(array)}")
    view = views.as_view(cx, array)
    if pointer_of(view.pointer.type).space is Space.THREAD:
        cx.fail("a local array belongs to one thread, and a tile to all", "use `wz.group.array`")
    if is_written:
        views.require_writable(cx, view)
    return view


def _real_parts(cx: Context, view: View) -> list[View]:
    names = ("real", "imag") if view.dtype.kind == "c" else ("real",)
    return [views.part(cx, view, name) for name in names]


def _per_axis(cx: Context, view: View, given: Object, what: str) -> list[Object]:
    is_single = is_number(given) or isinstance(given, TileValue | View)
    found = [given] if is_single else containers.listed(cx, given)
    if len(found) != len(view.shape):
        for_rows = isinstance(given, TileValue) and len(view.shape) == 2
        cx.fail(
            f"{describe(view)} needs {what} for each axis, and is given {len(found)}",
            "for whole rows, pass `(rows[:, None], wz.tile.arange(width))`" if for_rows else None,
        )
    return [views.as_operand(cx, item) for item in found]


def _windows(
    cx: Context, view: View, offset: Object, shape: Sequence[int]
) -> tuple[list[tiles.Window], tuple[int, ...]]:
    """A window on each real part, and `shape` with as many axes as they have."""
    starts = [
        numbers.as_index(cx, v, "an offset") for v in _per_axis(cx, view, offset, "an offset")
    ]
    if len(shape) > len(starts):
        cx.fail(f"a tile of {tuple(shape)} has more axes than {describe(view)}")
    windows = [
        tiles.Window(
            part.pointer, part.offset, (*map(tiles.Extent, starts, view.shape, part.strides),)
        )
        for part in _real_parts(cx, view)
    ]
    return windows, (1,) * (len(starts) - len(shape)) + tuple(shape)


@implements(tile.load)
def _load(cx: Context, array: Object, offset: Object, shape: Object, fill: Object = 0) -> Object:
    sizes, view = _shape(cx, shape), _array(cx, array)
    windows, covered = _windows(cx, view, offset, sizes)
    fills = numbers.parts(cx, views.as_operand(cx, fill), view.dtype)
    parts = (
        cx.b(tiles.load, *window.operands, part, type=Tile(dtype_of(part.type), covered))
        for window, part in zip(windows, fills, strict=True)
    )
    return lifting.in_shape(cx, TileValue(tuple(parts)), sizes)


def _store(adds: bool, cx: Context, array: Object, offset: Object, tile: Object) -> None:
    view = _array(cx, array, is_written=True)
    tile = matrices.as_tile(cx, tile) if isinstance(tile, Matrix) else tile
    if not isinstance(tile, TileValue):
        cx.fail(f"a tile is needed here, not {describe(tile)}", "make one with `wz.tile.full`")
    if adds and view.dtype.bits < 32:
        cx.fail(f"there is no atomic `add` on {view.dtype}", "use an array of 32-bit elements")
    windows, covered = _windows(cx, view, offset, tile.shape)
    for window, part in zip(
        windows, expect(matrices.converted(cx, tile, view.dtype), TileValue).parts, strict=True
    ):
        cx.b.effect(tiles.store, *window.operands, tiles.reshaped(cx.b, part, covered), adds=adds)


implements(tile.store)(functools.partial(_store, False))
implements(tile.atomic_add)(functools.partial(_store, True))


def _places(cx: Context, view: View, indices: Object, *others: Object) -> tuple[TileValue, ...]:
    """Whether `indices` lie within `view`, and then the address of each real part."""
    b, given = cx.b, _per_axis(cx, view, indices, "an index")
    if not any(isinstance(value, TileValue) for value in (*given, *others)):
        cx.fail("one of the indices must be a tile", "index the array to reach one element")

    def place(*position: Object) -> tuple[Object, ...]:
        element, inside = view, TRUE
        for item in position:
            index = numbers.as_index(cx, item, "an index")
            inside = b(ops.and_, inside, b(ops.within, index, element.shape[0]))
            element = views.row(cx, element, index)
        return tuple(number(v, weak=False) for v in (inside, *views.addresses(cx, element)))

    shape = lifting.common_shape(cx, [*given, *others])
    return expect(lifting.elementwise(cx, place, *given, shape=shape), tuple)


@implements(tile.gather)
def _gather(cx: Context, array: Object, indices: Object, fill: Object = 0) -> Object:
    view, fill = _array(cx, array), views.as_operand(cx, fill)
    inside, *addresses = _places(cx, view, indices, fill)
    fills = expect(
        lifting.splat(cx, matrices.converted(cx, fill, view.dtype), inside.shape), TileValue
    )
    return TileValue(
        tuple(
            cx.b(tiles.gather, view.pointer, *address.parts, *inside.parts, part)
            for address, part in zip(addresses, fills.parts, strict=True)
        )
    )


@implements(tile.scatter)
def _scatter(cx: Context, array: Object, indices: Object, tile: Object) -> None:
    view, tile = _array(cx, array, is_written=True), views.as_operand(cx, tile)
    inside, *addresses = _places(cx, view, indices, tile)
    values = expect(
        lifting.splat(cx, matrices.converted(cx, tile, view.dtype), inside.shape), TileValue
    )
    for address, part in zip(addresses, values.parts, strict=True):
        cx.b.effect(tiles.scatter, view.pointer, *address.parts, *inside.parts, part, adds=False)
