"""Sums of products."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence

from wootz.dtypes import DType
from wootz.numpy import primitives, reductions
from wootz.numpy.axes import broadcast_shapes, other_axes, read_axes, sizes_of
from wootz.numpy.dispatch import Axes, DTypeLike, Takes, array_function, compile_time
from wootz.numpy.elements import cast, stored
from wootz.numpy.joining import stack
from wootz.numpy.primitives import as_array, as_arrays, common_type, is_known
from wootz.numpy.reducers import widened
from wootz.numpy.shapes import diagonal, moveaxis, permuted, ravel
from wootz.operands import ArrayLike, Output, Tensor

__all__ = ["cross", "dot", "matmul", "outer", "tensordot", "trace", "vecdot"]


@array_function(takes=Takes.ARRAYS)
def matmul(x1: ArrayLike, x2: ArrayLike, /, out: Output = None) -> Tensor:
    """The product of matrices, or of stacks of them that broadcast. One axis makes a vector."""
    a, b = as_arrays(x1, x2)
    if a.ndim == 0 or b.ndim == 0 or a.shape[-1] != b.shape[-1 if b.ndim == 1 else -2]:
        raise ValueError(f"matmul: arrays of shapes {a.shape} and {b.shape} cannot be multiplied")
    shape = a.shape[-2:-1] + b.shape[1:][-1:]
    if a.ndim > 2 or b.ndim > 2:
        shape = broadcast_shapes(a.shape[:-2], b.shape[:-2]) + shape
    product = primitives.matmul(a, b, shape, common_type(a, b))
    return product if out is None else stored(product, out)


@array_function(takes=Takes.ARRAYS)
def dot(a: ArrayLike, b: ArrayLike, /, out: Output = None) -> Tensor:
    """NumPy's `dot`: over the last axis of `a`, and the last but one of `b`."""
    a, b = as_arrays(a, b)
    if a.ndim == 0 or b.ndim == 0:
        return stored(a * b, out)
    return matmul(a, b, out) if b.ndim <= 2 else stored(tensordot(a, b, (-1, -2)), out)


@array_function
def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Tensor:
    """The dot products of the vectors along `axis`, with those of `x1` conjugated."""
    x1, x2 = as_arrays(x1, x2)
    a, b = moveaxis(x1, axis, -1), moveaxis(x2, axis, -1)
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"vecdot: the shapes {x1.shape} and {x2.shape} differ along axis {axis}")
    return inner(a, b, -1, common_type(a, b), a.dtype.kind == "c")


@array_function
def inner(a: Tensor, b: Tensor, axis: int, dtype: DType, conjugates: bool, /) -> Tensor:
    """The sums along `axis` of the products of arrays that broadcast."""
    wide = widened(dtype)
    terms = cast(a.conj() if conjugates else a, wide) * cast(b, wide)
    return cast(reductions.sum(terms, axis, None if wide.kind in "fc" else wide), dtype)


@array_function
def tensordot(x1: ArrayLike, x2: ArrayLike, /, axes: int | Sequence[Axes] = 2) -> Tensor:
    """The products summed over the last `axes` axes of `x1` and the first of `x2`.

    `axes` may instead be a pair of sequences, which name those of each.
    """
    a, b = as_arrays(x1, x2)
    ours, theirs = _paired(axes, a.ndim, b.ndim)
    if sizes_of(a.shape, ours) != sizes_of(b.shape, theirs):
        raise ValueError(
            f"shape-mismatch for sum: axes {ours} of {a.shape} and axes {theirs} of {b.shape}"
        )
    left = permuted(a, other_axes(ours, a.ndim) + ours)
    right = permuted(b, theirs + other_axes(theirs, b.ndim))
    return contracted(left, right, 0, len(ours))


@compile_time("an axis")
def _paired(axes: int | Sequence[Axes], first: int, second: int) -> tuple[tuple[int, ...], ...]:
    if not isinstance(axes, Sequence):
        if (count := operator.index(axes)) < 0:
            raise ValueError(f"`axes` cannot be negative, but it is {count}")
        axes = range(-count, 0), range(count)
    return tuple([read_axes(own, ndim) for own, ndim in zip(axes, (first, second), strict=True)])


def contracted(a: Tensor, b: Tensor, batched: int, summed: int) -> Tensor:
    """One product of matrices. The arrays share their first `batched` axes, and the last `summed`
    of `a` are the next ones of `b`.
    """
    a, b = as_arrays(a, b)
    batch, rows = a.shape[:batched], a.shape[batched : a.ndim - summed]
    depth, columns = math.prod(a.shape[a.ndim - summed :]), b.shape[batched + summed :]
    count, dtype = (math.prod(batch),) * min(batched, 1), common_type(a, b)
    left = primitives.reshape(a, (*count, math.prod(rows), depth), True)
    right = primitives.reshape(b, (*count, depth, math.prod(columns)), True)
    if rows and columns and summed:
        product = cast(matmul(left, right), dtype)
    elif not summed:
        product = left * right
    elif rows:
        product = inner(left, moveaxis(right, -1, -2), -1, dtype, False)
    else:
        product = inner(moveaxis(left, -1, -2), right, -2, dtype, False)
    return primitives.reshape(product, batch + rows + columns, True)


@array_function
def outer(a: ArrayLike, b: ArrayLike, /, out: Output = None) -> Tensor:
    """The product of each element of `a` with each of `b`, as a matrix."""
    a, b = as_arrays(a, b)
    return stored(ravel(a)[:, None] * ravel(b), out)


@array_function(takes=Takes.ARRAYS)
def cross(a: ArrayLike, b: ArrayLike, /, *, axis: int = -1) -> Tensor:
    """The cross products of the vectors of 3 along `axis`; of vectors of 2, their one component."""
    a, b = as_arrays(a, b)
    u, v = moveaxis(a, axis, -1), moveaxis(b, axis, -1)
    sizes = u.shape[-1], v.shape[-1]
    if is_known(sizes) and sizes == (2, 2):
        return _minor(u, v, 0, 1)
    if sizes != (3, 3):
        raise ValueError(
            f"cross: the shapes {a.shape} and {b.shape} must both have 3 along axis {axis}"
        )
    return moveaxis(cross_product(u, v), -1, axis)


@array_function
def cross_product(u: Tensor, v: Tensor, /) -> Tensor:
    return stack((_minor(u, v, 1, 2), _minor(u, v, 2, 0), _minor(u, v, 0, 1)), -1)


def _minor(u: Tensor, v: Tensor, j: int, k: int) -> Tensor:
    return u[..., j] * v[..., k] - u[..., k] * v[..., j]


@array_function
def trace(
    x: ArrayLike,
    /,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike = None,
    out: Output = None,
) -> Tensor:
    """The sum of `diagonal`."""
    return reductions.sum(diagonal(as_array(x), offset, axis1, axis2), -1, dtype, out)
