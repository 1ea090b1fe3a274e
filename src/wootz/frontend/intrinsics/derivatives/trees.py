"""Takes the floats out of nested values, and puts others in their places."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from wootz import dtypes
from wootz.frontend.context import Context
from wootz.frontend.operations import lifting, matrices, numbers, objects
from wootz.frontend.values import (
    Instance,
    Matrix,
    NumberType,
    Object,
    TileValue,
    View,
    describe,
    expect,
    is_number,
    resolved,
)
from wootz.ir.core import Value


def children_of(cx: Context, tree: Object) -> dict[Object, Object] | None:
    match tree:
        case tuple():
            return dict(enumerate(tree))
        case dict():
            return {key: resolved(item) for key, item in tree.items()}
        case Instance(_, fields):
            return {key: objects.field(cx, tree, key) for key in fields}
    return None


def mapped(cx: Context, change: Callable[..., Object], tree: Object, *others: Object) -> Object:
    """`tree` with each leaf changed, given the leaves in the same place of the `others`.

    `None` among those stands for `None` at every leaf.
    """
    children = children_of(cx, tree)
    if children is None:
        return change(matrices.as_matrix(cx, tree) if matrices.is_matrix(tree) else tree, *others)
    rows = [dict.fromkeys(children) if v is None else children_of(cx, v) for v in others]
    for other, row in zip(others, rows, strict=True):
        if row is None or row.keys() != children.keys():
            cx.fail(f"{describe(other)} cannot be the derivative of {describe(tree)}")
    new = {
        key: mapped(cx, change, child, *(row[key] for row in rows if row))
        for key, child in children.items()
    }
    if isinstance(tree, Instance):
        return Instance(tree.cls, new)
    return new if isinstance(tree, dict) else tuple.__new__(type(expect(tree, tuple)), new.values())


def items_of(leaf: Object) -> Sequence[Object]:
    return leaf.items if isinstance(leaf, Matrix) else [leaf]


def shape_of(leaf: Object) -> tuple[int, ...]:
    return leaf.shape if isinstance(leaf, Matrix) else ()


def inexact_type(cx: Context, leaf: Object) -> NumberType | None:
    """The type of a leaf that is made of real or complex floats."""
    first = items_of(leaf)[0]
    type = numbers.type_of(cx, first) if is_number(first) else None
    type = leaf.type if isinstance(leaf, TileValue) else type
    return type if type and type.dtype.kind in "fc" else None


def floats(cx: Context, tree: Object, like: Object = None) -> list[Value]:
    """The floats in `tree`; or if that is a derivative, those that stand where `like` has floats,
    in the working types of these.
    """
    found: list[Value] = []

    def collect(model: Object, leaf: Object) -> None:
        if not (type := inexact_type(cx, model)):
            return
        dtype = type.dtype if like is None else type.dtype.computes_in
        if isinstance(model, TileValue):
            if not (leaf is None or (isinstance(leaf, TileValue) and leaf.shape == model.shape)):
                cx.fail(f"{describe(leaf)} cannot be the derivative of {describe(model)}")
            given = lifting.cast(cx, 0 if leaf is None else leaf, dtype)
            found.extend(expect(lifting.splat(cx, given, model.shape), TileValue).parts)
            return
        if leaf is None:
            items: Sequence[Object] = [0] * len(items_of(model))
        else:
            is_value = is_number(leaf) or isinstance(leaf, Matrix | np.ndarray | tuple)
            grid = matrices.as_grid(cx, leaf) if is_value else None
            if grid is None or grid.shape != shape_of(model):
                cx.fail(f"{describe(leaf)} cannot be the derivative of {describe(model)}")
            items = list(grid.flat)
        found.extend(part for item in items for part in numbers.parts(cx, item, dtype))

    mapped(cx, collect, tree if like is None else like, tree)
    return found


def refilled(
    cx: Context,
    tree: Object,
    values: Iterator[Value],
    otherwise: Callable[[Context, Object], Object] = lambda cx, leaf: leaf,
) -> Object:
    """`tree` with the next `values` for its floats, and `otherwise` of its other leaves."""

    def refill(leaf: Object) -> Object:
        if not (type := inexact_type(cx, leaf)):
            return otherwise(cx, leaf)
        count = 1 + (type.dtype is not dtypes.real_part(type.dtype))
        parts = [[next(values) for _ in range(count)] for _ in items_of(leaf)]
        if isinstance(leaf, TileValue):
            return TileValue(tuple(parts[0]), leaf.weak)
        return matrices.make(cx, shape_of(leaf), [numbers.from_parts(p, type.weak) for p in parts])

    return mapped(cx, refill, tree)


def no_derivative(cx: Context, leaf: Object) -> Object:
    """What stands in a derivative for a leaf that is no float: zero for integers, else the leaf."""
    if cx.host and isinstance(leaf, View):
        return cx.host.full(leaf.shape, leaf.dtype, 0)
    return matrices.apply(cx, "multiply", leaf, 0) if is_numeric(leaf) else leaf


def is_numeric(leaf: Object) -> bool:
    return isinstance(leaf, TileValue) or is_number(items_of(leaf)[0])


def leaves(cx: Context, tree: Object) -> list[Object]:
    found: list[Object] = []
    mapped(cx, found.append, tree)
    return found
