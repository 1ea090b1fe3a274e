"""Vectors and matrices. They exist only here: the IR sees their components."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeGuard

import numpy as np
from numpy.typing import NDArray

from wootz import dtypes
from wootz.frontend.context import Context
from wootz.frontend.operations import arithmetic, lifting, numbers
from wootz.frontend.operations.overflow import checks
from wootz.frontend.values import (
    Matrix,
    Object,
    TileValue,
    View,
    describe,
    expect,
    is_list,
    is_number,
    is_static,
)
from wootz.ir.core import literal
from wootz.language import tile
from wootz.language.matrices import has_matrix_shape, load

MAX_COMPONENTS = 1024
"""What is computed from vectors and matrices may outgrow them, up to this."""


def make(cx: Context, shape: tuple[int, ...], items: Sequence[Object]) -> Object:
    """Numbers, brought to one type, in `shape`; with no axes, the one number."""
    return _build(cx, shape, items) if shape else items[0]


def can_hold(shape: Sequence[int]) -> bool:
    return min(shape, default=1) >= 1 and math.prod(shape) <= MAX_COMPONENTS


def checked_shape(cx: Context, shape: tuple[int, ...]) -> tuple[int, ...]:
    if not can_hold(shape):
        cx.fail(
            f"a thread's value has 1 to {MAX_COMPONENTS:,} components, and not the shape {shape}"
        )
    return shape


def _build(cx: Context, shape: tuple[int, ...], items: Sequence[Object]) -> Matrix:
    checked_shape(cx, shape)
    type = numbers.common_type(cx, *items)
    return Matrix(shape, tuple(as_mask(cx, numbers.as_type(cx, item, type)) for item in items))


def as_mask(cx: Context, value: Object) -> Object:
    """`value`, but NumPy's boolean for Python's, which `~` would take for an integer."""
    is_weak_bool = is_number(value) and numbers.type_of(cx, value) == numbers.BOOL
    return numbers.cast(cx, value, dtypes.bool_) if is_weak_bool else value


def is_matrix(value: Object) -> TypeGuard[Matrix | NDArray[np.generic]]:
    return isinstance(value, Matrix) or (
        isinstance(value, np.ndarray) and has_matrix_shape(value.shape)
    )


def fixed_shape(value: Object) -> tuple[int, ...] | None:
    """The shape of a view that is known to be small, such as a row of a captured table."""
    shape = tuple(map(literal, value.shape)) if isinstance(value, View) else ()
    return shape if None not in shape and has_matrix_shape(shape) else None


def require_room(cx: Context, *operands: Object) -> None:
    """An array function may compute with a kernel's array only if that can be read as a matrix."""
    for x in operands:
        if cx.array_function and not cx.host and is_unbounded(x):
            cx.fail(
                f"`{cx.array_function}` computes a new array from {describe(x)}, and a thread has "
                "no memory for one",
                "loop over it, or read a few elements with `wz.load`",
            )


def is_unbounded(x: Object) -> TypeGuard[View]:
    return isinstance(x, View) and bool(x.shape) and not fixed_shape(x)


def as_matrix(cx: Context, value: Object) -> Matrix:
    """A vector or matrix from one, from an array known to be small, or from nested sequences."""
    require_room(cx, value)
    if shape := fixed_shape(value):
        value = cx.call(load, value, shape)
    if isinstance(value, Matrix):
        return value
    if isinstance(value, np.ndarray) and has_matrix_shape(value.shape):
        return Matrix(value.shape, tuple(value.flat))
    if is_list(value):
        value = tuple(cx.state[value, key] for key in value.fields)
    if not isinstance(value, tuple):
        cx.fail(
            f"a number, vector or matrix is needed here, not {describe(value)}",
            "index it, or read a few elements with `wz.load`" if hasattr(value, "shape") else None,
        )
    if all(map(is_number, value)):
        return _build(cx, (len(value),), value)
    rows = [as_matrix(cx, row) for row in value]
    if len({row.shape for row in rows}) > 1:
        cx.fail("the rows of a matrix must have one length")
    return _build(cx, (len(rows), *rows[0].shape), [item for row in rows for item in row.items])


def as_grid(cx: Context, value: Object) -> NDArray[np.object_]:
    """The components in an array of objects, so that NumPy can do the index arithmetic."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    shaped = Matrix((), (value,)) if is_number(value) else as_matrix(cx, value)
    grid = np.empty(len(shaped.items), object)
    for position, item in enumerate(shaped.items):
        grid[position] = item
    return grid.reshape(shaped.shape)


def from_grid(cx: Context, grid: Object) -> Object:
    return make(cx, grid.shape, list(grid.flat)) if isinstance(grid, np.ndarray) else grid


def elementwise(cx: Context, function: arithmetic.OnNumbers, *operands: Object) -> Object:
    """`function` of numbers, or of the matching components of vectors and matrices."""
    if all(map(is_number, operands)):
        return function(*operands)
    if any(isinstance(operand, TileValue) for operand in operands):
        lifted = (x if is_number(x) else as_tile(cx, x) for x in operands)
        return lifting.elementwise(cx, function, *map(checks.fixed_width, lifted))
    if host := cx.host_for(*operands):
        return host.elementwise(function, *map(checks.fixed_width, operands))
    grids = [as_grid(cx, operand) for operand in operands]
    checked_shape(cx, lifting.broadcast(cx, [grid.shape for grid in grids]))
    spread = np.broadcast(*grids)
    results = [function(*items) for items in spread]
    if isinstance(results[0], tuple):
        return tuple(make(cx, spread.shape, column) for column in zip(*results, strict=True))
    return make(cx, spread.shape, results)


def apply(cx: Context, name: str, *operands: Object) -> Object:
    """The ufunc `name`."""
    return elementwise(cx, functools.partial(arithmetic.apply, cx, name), *operands)


def converted(cx: Context, value: Object, dtype: dtypes.DType) -> Object:
    """`value` as it would be stored in an array of `dtype`."""
    return elementwise(
        cx, lambda item: numbers.from_parts(numbers.parts(cx, item, dtype), weak=False), value
    )


def as_tile(cx: Context, value: Object) -> TileValue:
    """A tile from one, from a captured array, or from a vector or matrix that all threads have."""
    if isinstance(value, TileValue):
        return value
    if isinstance(value, View):
        cx.fail(f"a tile cannot be combined with {describe(value)}", "read it with `wz.tile.load`")
    if isinstance(value, np.ndarray):
        return expect(cx.call(tile.load, value, (0,) * value.ndim, value.shape), TileValue)
    components = as_matrix(cx, value)
    items, (dtype, weak) = components.items, numbers.type_of(cx, components.items[0])
    if is_static(items):
        table = np.array([numbers.cast(cx, item, dtype) for item in items])
        return replace(as_tile(cx, table.reshape(components.shape)), weak=weak)
    places, found = cx.call(tile.arange, len(items)), items[0]
    for k, item in enumerate(items):
        found = apply(cx, "where", apply(cx, "equal", places, k), item, found)
    return expect(lifting.in_shape(cx, expect(found, TileValue), components.shape), TileValue)
