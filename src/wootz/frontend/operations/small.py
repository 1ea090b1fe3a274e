"""Vectors and matrices. They exist only here: the IR sees their components."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from wootz import dtypes
from wootz.frontend.context import Context
from wootz.frontend.operations import arithmetic, numbers
from wootz.frontend.overflow import checks
from wootz.frontend.tiles import algebra, lifting
from wootz.frontend.values import (
    Builtin,
    NumberType,
    Object,
    Small,
    Tile,
    View,
    describe,
    is_list,
    is_number,
    is_static,
    number,
)
from wootz.ir import ops
from wootz.ir.core import literal
from wootz.language import iterables
from wootz.language.small import MAX_LANES, has_small_shape, load

_REDUCERS = {
    "sum": ("add", "add"),
    "prod": ("mul", "multiply"),
    "min": ("minimum", "minimum"),
    "max": ("maximum", "maximum"),
    "any": ("or", "logical_or"),
    "all": ("and", "logical_and"),
}
REDUCTIONS = tuple(_REDUCERS)


def make(cx: Context, shape: tuple[int, ...], items: Sequence[Object]) -> Object:
    """Numbers, brought to one type, in `shape`; with no axes, the one number."""
    return _build(cx, shape, items) if shape else items[0]


def _build(cx: Context, shape: tuple[int, ...], items: Sequence[Object]) -> Small:
    if not has_small_shape(shape):
        limit = f"1 to {MAX_LANES} numbers along each of 1 or 2 axes"
        cx.fail(f"a vector or matrix has {limit}, not {shape}")
    type = numbers.common_type(cx, *items)
    return Small(shape, tuple(as_mask(cx, numbers.as_type(cx, item, type)) for item in items))


def as_mask(cx: Context, value: Object) -> Object:
    """`value`, but NumPy's boolean for Python's, which `~` would take for an integer."""
    is_weak_bool = is_number(value) and numbers.type_of(cx, value) == numbers.BOOL
    return numbers.cast(cx, value, dtypes.bool_) if is_weak_bool else value


def is_small(value: Object) -> bool:
    return isinstance(value, Small) or (
        isinstance(value, np.ndarray) and has_small_shape(value.shape)
    )


def fixed_shape(value: Object) -> tuple[int, ...] | None:
    """The shape of a view that is known to be small, such as a row of a captured table."""
    shape = tuple(map(literal, value.shape)) if isinstance(value, View) else ()
    return shape if None not in shape and has_small_shape(shape) else None


def as_small(cx: Context, value: Object) -> Small:
    """A vector or matrix from one, from an array known to be small, or from nested sequences."""
    if shape := fixed_shape(value):
        value = cx.call(load, value, shape)
    if isinstance(value, Small):
        return value
    if is_small(value):
        return Small(value.shape, tuple(value.flat))
    if is_list(value):
        value = tuple(cx.state[value, key] for key in value.fields)
    if not isinstance(value, tuple):
        cx.fail(
            f"a number, vector or matrix is needed here, not {describe(value)}",
            "index it, or read a few elements with `wz.load`" if hasattr(value, "shape") else None,
        )
    if all(map(is_number, value)):
        return _build(cx, (len(value),), value)
    rows = [as_small(cx, row) for row in value]
    if len({row.shape for row in rows}) > 1:
        cx.fail("the rows of a matrix must have one length")
    return _build(cx, (len(rows), *rows[0].shape), [item for row in rows for item in row.items])


def as_grid(cx: Context, value: Object) -> np.ndarray[Any, Any]:
    """The components in an array of objects, so that NumPy can do the index arithmetic."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    shaped = Small((), (value,)) if is_number(value) else as_small(cx, value)
    grid = np.empty(len(shaped.items), object)
    for position, item in enumerate(shaped.items):
        grid[position] = item
    return grid.reshape(shaped.shape)


def from_grid(cx: Context, grid: Any) -> Object:
    return make(cx, grid.shape, list(grid.flat)) if isinstance(grid, np.ndarray) else grid


def elementwise(cx: Context, function: arithmetic.Function, *operands: Object) -> Object:
    """`function` of numbers, or of the matching components of vectors and matrices."""
    if all(map(is_number, operands)):
        return function(*operands)
    if any(isinstance(operand, Tile) for operand in operands):
        return lifting.elementwise(cx, function, *map(checks.fixed_width, operands))
    if host := cx.host_for(*operands):
        return host.elementwise(function, *map(checks.fixed_width, operands))
    grids = [as_grid(cx, operand) for operand in operands]
    try:
        spread = np.broadcast(*grids)
    except ValueError:
        cx.fail(f"{' and '.join(map(describe, operands))} cannot be broadcast together")
    results = [function(*items) for items in spread]
    if isinstance(results[0], tuple):
        return tuple(make(cx, spread.shape, column) for column in zip(*results, strict=True))
    return make(cx, spread.shape, results)


def apply(cx: Context, name: str, *operands: Object) -> Object:
    """The ufunc `name`."""
    return elementwise(cx, functools.partial(arithmetic.apply, cx, name), *operands)


def reduce(
    cx: Context, name: str, x: Object, axis: Object = None, *, keepdims: Object = False
) -> Object:
    if host := cx.host_for(x):
        return host.reduce(name, x, axis, bool(keepdims))
    if _is_in_memory(x):
        return _reduce_in_memory(cx, name, x, axis, keepdims)
    grid = as_grid(cx, x)
    if axis is None:
        shape, rows = (1,) * grid.ndim * bool(keepdims), grid.reshape(1, -1)
    else:
        axis = cx.static_int(axis, "`axis`")
        if not -grid.ndim <= axis < grid.ndim:
            cx.fail(f"{describe(x)} has no axis {axis}")
        shape = np.empty(grid.shape, bool).any(axis, keepdims=bool(keepdims)).shape
        rows = np.moveaxis(grid, axis, -1).reshape(-1, grid.shape[axis])
    type = numbers.common_type(cx, *grid.flat)
    totals = [_combine(cx, name, list(row), numbers.accumulator(type, name)) for row in rows]
    return make(cx, shape, [_rounded(cx, total, type) for total in totals])


def _is_in_memory(value: Object) -> bool:
    """Whether `value` is an array that a thread must loop over."""
    is_array = isinstance(value, View | np.ndarray) and bool(value.shape)
    return is_array and not (is_small(value) or fixed_shape(value))


def _reduce_in_memory(cx: Context, name: str, x: Object, axis: Object, keepdims: Object) -> Object:
    if keepdims or not (axis is None or (len(x.shape) == 1 and axis in (0, -1))):
        cx.fail(
            f"a thread can reduce {describe(x)} only to one number",
            "index it first, or read a few elements with `wz.load`",
        )
    type, ufunc = NumberType(dtypes.as_dtype(x.dtype)), _REDUCERS[name][1]
    combine = Builtin(name, lambda cx, a, b: arithmetic.apply(cx, ufunc, a, b))
    if name in ("min", "max"):
        return cx.call(iterables.extreme_of, combine, x)
    start = numbers.cast(cx, name in ("prod", "all"), numbers.accumulator(type, name).dtype)
    return _rounded(cx, cx.call(iterables.folded, combine, start, x), type)


def _combine(cx: Context, name: str, items: Sequence[Object], wide: NumberType) -> Object:
    """The reduction `name` of `items`, worked in the type `wide`."""
    operator, ufunc = _REDUCERS[name]
    if name in ("any", "all"):
        items = [number(numbers.nonzero(cx, item), weak=False) for item in items]
    operands = [numbers.as_type(cx, item, wide) for item in items]
    is_checked = wide == numbers.INT or any(map(checks.is_narrowed, operands))
    if wide.dtype.kind in "bc" or is_checked or is_static(tuple(operands)):
        return functools.reduce(functools.partial(arithmetic.apply, cx, ufunc), operands)
    values = [numbers.convert(cx, operand, wide.dtype) for operand in operands]
    return number(cx.b(ops.reduce, *values, operator=operator), wide.weak)


def _rounded(cx: Context, total: Object, type: NumberType) -> Object:
    """A total of 16-bit floats, back in their `type`; any other as it is."""
    is_short = type.dtype.is_float and type.dtype.bits == 16
    is_wider = numbers.type_of(cx, total).dtype is dtypes.float32
    return numbers.cast(cx, total, type.dtype) if is_short and is_wider else total


def matmul(cx: Context, a: Object, b: Object) -> Object:
    if isinstance(a, Tile) or isinstance(b, Tile):
        return algebra.matmul(cx, a, b)
    if host := cx.host_for(a, b):
        return host.matmul(a, b)
    if any(map(_is_in_memory, (a, b))):
        return _dot_in_memory(cx, a, b)
    left, right = as_grid(cx, a), as_grid(cx, b)
    if not (left.ndim and right.ndim) or left.shape[-1] != right.shape[0]:
        cx.fail(f"`@` cannot multiply {describe(a)} by {describe(b)}")
    type = numbers.common_type(cx, *left.flat, *right.flat)
    wide = numbers.accumulator(type, "sum") if type.dtype.is_float or type.weak else type

    def product(x: Object, y: Object) -> Object:
        x, y = (numbers.as_type(cx, numbers.as_type(cx, v, type), wide) for v in (x, y))
        return arithmetic.apply(cx, "multiply", x, y)

    def inner(row: Sequence[Object], column: Sequence[Object]) -> Object:
        return _rounded(cx, _combine(cx, "sum", list(map(product, row, column)), wide), type)

    columns = right.reshape(len(right), -1).T
    items = [inner(row, column) for row in left.reshape(-1, len(right)) for column in columns]
    return make(cx, left.shape[:-1] + right.shape[1:], items)


def _dot_in_memory(cx: Context, a: Object, b: Object) -> Object:
    if any(len(getattr(side, "shape", ())) != 1 for side in (a, b)):
        cx.fail(
            f"`@` cannot multiply {describe(a)} by {describe(b)}",
            "index them down to one axis, or read a few elements with `wz.load`",
        )
    samples = [v.items[0] if isinstance(v, Small) else v.dtype.type(0) for v in (a, b)]
    type = numbers.common_type(cx, *samples)
    wide = numbers.accumulator(type, "sum") if type.dtype.is_float else type

    def product(cx: Context, *factors: Object) -> Object:
        return arithmetic.apply(cx, "multiply", *(numbers.cast(cx, v, wide.dtype) for v in factors))

    start = numbers.cast(cx, 0, wide.dtype)
    return _rounded(cx, cx.call(iterables.inner_product, Builtin("@", product), start, a, b), type)
