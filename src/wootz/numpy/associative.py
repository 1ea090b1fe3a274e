"""Reductions and scans by the user's own function, which is associative but need not commute.

An accumulator may be a tuple or dataclass, so the work is done on its `leaves`: a flat tuple of
arrays, with a `combine` that takes the leaves of two accumulators and gives those of one.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from wootz.dtypes import as_dtype
from wootz.numpy import primitives
from wootz.numpy.axes import along_axis, has_items, other_axes, read_axes, sizes_of
from wootz.numpy.dispatch import Axes, array_function
from wootz.numpy.elements import cast
from wootz.numpy.joining import concat
from wootz.numpy.primitives import as_array, common_type, is_known, leaves, rebuilt, steps
from wootz.numpy.shapes import broadcast_arrays, flat_unless, permuted, placed
from wootz.operands import Result, ScalarFunction, Tensor

__all__ = ["mapreduce", "reduce", "scan"]

Leaves = tuple[Tensor, ...]
Combine = Callable[..., Leaves]


@array_function
def reduce(
    op: ScalarFunction,
    x: object,
    /,
    axis: Axes | None = None,
    *,
    initial: object = None,
    keepdims: bool = False,
) -> Tensor:
    """The elements along `axis`, which may be several axes, combined by `op` in row-major order.

    `op` is an associative scalar function; it need not commute or have an identity. `initial` comes
    before the first element, and is the result where there is none. If `x` is a tuple or dataclass
    of arrays, `op` takes and gives one of numbers, and the result is like `x`.
    """
    model, parts, combine = _taken_apart(op, x)
    shape = parts[0].shape
    axes = read_axes(axis, len(shape))
    kept = other_axes(axes, len(shape))
    order, sizes = kept + other_axes(kept, len(shape)), sizes_of(shape, kept)
    count = math.prod(sizes_of(shape, axes))
    lines = [primitives.reshape(permuted(part, order), (*sizes, count), True) for part in parts]
    if initial is not None:
        lines = [_after(first, line) for first, line in zip(leaves(initial), lines, strict=True)]
    elif count == 0:
        raise ValueError(f"a reduction of no elements needs `initial`; the shape is {shape}")
    run = reduce_in_pairs if is_known(count) else _reduce_in_place
    totals = run(_widened(tuple(lines), combine), combine, len(kept))
    totals = tuple([total[..., 0] if kept else total[0] for total in totals])
    return rebuilt(model, [placed(t, kept, len(shape)) if keepdims else t for t in totals])


@array_function
def mapreduce(
    f: ScalarFunction,
    op: ScalarFunction,
    /,
    *args: object,
    axis: Axes | None = None,
    initial: object = None,
    keepdims: bool = False,
) -> Tensor:
    """`reduce` of `wz.map(f, *args)`, which for a `wz.Array` is never stored.

    `f` may give a tuple or dataclass for `op` to combine, and beside a `wz.Array` a vector. The
    result is then as `wz.map`'s.
    """
    return reduce(op, primitives.map(f, *args), axis, initial=initial, keepdims=keepdims)


@array_function
def scan(op: ScalarFunction, x: object, /, axis: int | None = None) -> Tensor:
    """The running results of `op` along `axis`, or by default along the flattened array.

    `op` is an associative scalar function, and is given its operands in their order. If `x` is a
    tuple or dataclass of arrays, `op` takes and gives one of numbers, and the result is like `x`.
    """
    model, parts, combine = _taken_apart(op, x)
    along = flat_unless(axis, parts[0])[1]
    lines = _widened(tuple([flat_unless(axis, part)[0] for part in parts]), combine)
    run = scan_by_doubling if is_known(lines[0].shape[along]) else scan_in_turn
    return rebuilt(model, run(lines, combine, along))


def _taken_apart(op: ScalarFunction, x: Any) -> tuple[object, Leaves, Combine]:
    """A tuple of numbers is an array itself."""
    model = x if any([has_items(leaf) for leaf in leaves(x)]) else as_array(x)  # noqa: C419
    count = len(leaves(model))

    def combine(*items: Tensor) -> Leaves:
        total = leaves(op(rebuilt(model, items[:count]), rebuilt(model, items[count:])))
        if len(total) != count:
            raise TypeError("`op` must give what it takes")
        return total

    return model, tuple(broadcast_arrays(*leaves(model))), combine


def _after(first: Tensor, line: Tensor) -> Result:
    dtype = common_type(line, as_array(first))
    return concat((primitives.full(line, (*line.shape[:-1], 1), first, dtype), line), -1)


def _widened(parts: Leaves, combine: Combine) -> Leaves:
    """`parts` in the types of an accumulator, which can hold all that `combine` gives."""
    firsts = [x[(slice(1),) * x.ndim] for x in parts]
    pairs = zip(parts, primitives.map(combine, *firsts, *firsts), strict=True)
    wide = tuple([cast(x, common_type(x, total)) for x, total in pairs])
    is_same = tuple([x.dtype for x in wide]) == tuple([x.dtype for x in parts])
    return parts if is_same else _widened(wide, combine)


def _combined(parts: Leaves, combine: Combine, axis: int, left: slice, right: slice) -> Leaves:
    items = [along_axis(x, axis, side) for side in (left, right) for x in parts]
    totals = zip(primitives.map(combine, *items), parts, strict=True)
    return tuple([cast(total, as_dtype(x.dtype)) for total, x in totals])


def _joined(first: Leaves, second: Leaves, axis: int) -> Leaves:
    return tuple([concat(pair, axis) for pair in zip(first, second, strict=True)])


def _cut(parts: Leaves, axis: int, key: slice) -> Leaves:
    return tuple([along_axis(x, axis, key) for x in parts])


def reduce_in_pairs(parts: Leaves, combine: Combine, axis: int) -> Leaves:
    """The totals along `axis`, which is left with size 1. Neighbours meet, so the order holds."""
    for _ in steps((parts[0].shape[axis] - 1).bit_length()):
        size = parts[0].shape[axis]
        pairs = _combined(parts, combine, axis, slice(0, size - 1, 2), slice(1, size, 2))
        parts = _joined(pairs, _cut(parts, axis, slice(-1, None)), axis) if size % 2 else pairs
    return tuple([x.copy() for x in parts])


def _reduce_in_place(parts: Leaves, combine: Combine, axis: int) -> Leaves:
    """The same pairs for memory, along its last axis, by loops that take less time to compile."""
    totals = _stored(parts)
    for outer in np.ndindex(parts[0].shape[:axis]):
        lines, size = [total[(*outer, ...)] for total in totals], parts[0].shape[axis]
        while size > 1:
            for k in range(size // 2):
                items = [line[j] for j in (2 * k, 2 * k + 1) for line in lines]
                for line, item in zip(lines, combine(*items), strict=True):
                    line[k] = item
            for line in lines:
                line[size // 2] = line[size - 1]
            size -= size // 2
    return tuple([x.copy() for x in _cut(totals, axis, slice(1))])


def _stored(parts: Leaves) -> Leaves:
    return tuple([primitives.full(x, None, x, None) for x in parts])


def scan_by_doubling(parts: Leaves, combine: Combine, axis: int) -> Leaves:
    """Hillis and Steele's scan, for a size that is known."""
    for k in steps(max(parts[0].shape[axis] - 1, 0).bit_length()):
        later = _combined(parts, combine, axis, slice(-1 << k), slice(1 << k, None))
        parts = _joined(_cut(parts, axis, slice(1 << k)), later, axis)
    return tuple([x.copy() for x in parts])


def scan_in_turn(parts: Leaves, combine: Combine, axis: int) -> Leaves:
    """For memory. Each step takes all that lies after `axis` at once."""
    shape, totals = parts[0].shape, _stored(parts)
    for outer in np.ndindex(shape[:axis]):
        lines = [total[(*outer, ...)] for total in totals]
        for k in range(1, shape[axis]):
            for inner in np.ndindex(shape[axis + 1 :]):
                items = [line[(j, *inner)] for j in (k - 1, k) for line in lines]
                for line, item in zip(lines, combine(*items), strict=True):
                    line[(k, *inner)] = item
    return totals
