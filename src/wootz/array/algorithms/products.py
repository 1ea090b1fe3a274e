"""Sums of products."""

from __future__ import annotations

import functools
import math
import operator
from typing import cast

from wootz.array.algorithms.gemm import Multiply, multiplier, suits_thin_tiles
from wootz.array.algorithms.reduction import map_reduce
from wootz.array.core import Array
from wootz.array.deferral import fusions
from wootz.array.mapping import apply
from wootz.array.memo import remember
from wootz.dtypes import DType
from wootz.language.matrices import vec
from wootz.language.tracing import primitive
from wootz.numpy.dispatch import Shape
from wootz.numpy.products import cross
from wootz.numpy.reducers import widened
from wootz.numpy.shapes import broadcast_to
from wootz.operands import Result, ScalarFunction
from wootz.places import moved_from

_multipliers: dict[object, Multiply] = {}


@primitive
def multiply(a: Array, b: Array, shape: Shape, dtype: DType) -> Array:
    if not fusions and (known := _multipliers.get((a._form, b._form, dtype))):
        return known(a, b)
    if not fusions and suits_thin_tiles(a, b, shape, dtype) and (known := _planned(a, b, shape)):
        return known(a, b)
    if b.ndim == 1:
        return inner(a, b, -1, dtype, False)
    if a.ndim == 1:
        return inner(a[:, None], b, -2, dtype, False)
    *batch, rows, columns = shape
    if 1 in (rows, columns):
        return inner(a[..., None], b[..., None, :, :], -2, dtype, False)
    if not (a.dtype is b.dtype is dtype):
        return multiply(a.astype(dtype, copy=False), b.astype(dtype, copy=False), shape, dtype)
    if known := _planned(a, b, shape):
        return known(a, b)
    a, b = (_stacked(x, shape[:-2]) for x in (a, b))
    return multiply(a, b, (math.prod(batch), rows, columns), dtype).reshape(shape)


def _planned(a: Array, b: Array, shape: Shape) -> Multiply | None:
    if known := multiplier(a, b, shape):
        remember(_multipliers, (a._form, b._form, a.dtype), known)
    return known


def _stacked(x: Array, batch: tuple[int, ...]) -> Array:
    """One matrix, or a stack with one axis for all of `batch`."""
    matrix = x.shape[-2:]
    if math.prod(x.shape[:-2]) == 1:
        return x.reshape(matrix)
    return cast(Array, broadcast_to(x, batch + matrix).reshape(math.prod(batch), *matrix))


@primitive
def inner(a: Array, b: Array, axis: int, dtype: DType, conjugates: bool) -> Array:
    """One pass, with no array of products."""
    f, initial = _product(dtype, conjugates), None if a.shape[axis] else widened(dtype)(0)
    return map_reduce(
        f, operator.add, [a, b], axis=axis, initial=initial, finish=dtype, commutative=True
    )


@functools.cache
def _product(dtype: DType, conjugates: bool) -> ScalarFunction:
    wide = widened(dtype)
    return lambda x, y: wide(x.conjugate() if conjugates else x) * wide(y)


@primitive
def cross_product(u: Array, v: Array) -> object:
    return apply(_cross, [x[..., k] for x in (u, v) for k in range(3)])


def _cross(*components: object) -> Result:
    return cross(vec(components[:3]), vec(components[3:]))


__getattr__ = moved_from(__name__)
